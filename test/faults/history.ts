// What the clients saw and what was done to the cluster. One process records all of it, so its
// times, in milliseconds since the run began, are from one clock. A time that is absent never came.

export type QoS = 0 | 1 | 2;

export interface Connection {
  /** The client id, "#" and a count. */
  readonly id: string;
  readonly client: string;
  readonly edge: string;
  /** The same for all connections that ask for the same session. */
  readonly session: string;
  readonly isPersistent: boolean;
  readonly openedAtMs: number;
  acceptedAtMs?: number;
  sessionPresent?: boolean;
  /** Once the client has left it for another: when the latest work that it still did was begun. */
  workedAtMs?: number;
  /** QoS 1 and 2 messages that a slow client took and never acknowledged. */
  unacknowledgedCount?: number;
  saidDisconnect?: boolean;
  endedAtMs?: number;
  /** "disconnect" is a DISCONNECT that the edge answered by closing; "drop" is the client's cut. */
  endedBy?: "disconnect" | "drop" | "server";
  reasonCode?: number;
  /** Its edge closed it for a message that a full store refused, as it must before MQTT 5. */
  wasRefused?: boolean;
}

export interface Subscription {
  readonly session: string;
  readonly client: string;
  readonly filter: string;
  readonly group?: string;
  readonly requestedAtMs: number;
  readonly grantedAtMs: number;
}

export interface Message {
  /** Also the payload: the publisher, ":" and the number. */
  readonly id: string;
  readonly publisher: string;
  readonly number: number;
  readonly topic: string;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly sentAtMs: number;
  /** Each connection that it was sent on. */
  readonly sentOn: string[];
  /** By a PUBACK or PUBREC that was no refusal. */
  acknowledgedAtMs?: number;
  isRefused?: boolean;
}

/** What a client handed to its application, after MQTT's own removal of QoS 2 repeats. */
export interface Delivery {
  readonly connection: string;
  /** A message's id or, for a will, that of its connection. */
  readonly payload: string;
  readonly topic: string;
  readonly qos: QoS;
  isReplay: boolean;
  /** Its DUP flag. */
  readonly isResend?: boolean;
  readonly atMs: number;
}

export interface Fault {
  readonly kind: string;
  /** The edges and matchers that it was aimed at. */
  readonly targets: string[];
  readonly struckAtMs: number;
  /** From the strike until traffic flowed around the damage. Absent if nothing could flow. */
  bypassedAfterMs?: number;
  /** From the repair until traffic flowed for every client. */
  restoredAfterMs?: number;
  endedAtMs?: number;
  /** What was still wrong when the run gave up on it. */
  stuck?: string;
}

/** A process lost all that it held in memory, or was told to give it up. */
export interface Death {
  readonly process: string;
  readonly cause: "killed" | "stopped" | "marked dead";
  /** For a process that was marked dead, when it found out. */
  readonly atMs: number;
}

/** A line of an edge's log that reports dropped messages. */
export interface Drop {
  /** A client id or a share name. */
  readonly loser?: string;
  readonly reason?: string;
  readonly count: number;
}

/** A CONNECT that gave another user's client id, whose session is persistent. */
export interface Intrusion {
  readonly client: string;
  readonly edge: string;
  readonly openedAtMs: number;
  acceptedAtMs?: number;
}

export class History {
  readonly connections: Connection[] = [];
  readonly subscriptions: Subscription[] = [];
  readonly messages: Message[] = [];
  readonly deliveries: Delivery[] = [];
  readonly faults: Fault[] = [];
  readonly intrusions: Intrusion[] = [];
  deaths: Death[] = [];
  drops: Drop[] = [];
  /** Errors in the logs, and processes that ended unasked. */
  errors: string[] = [];
  /** What the cluster still held once every session, subscription and value had been removed. */
  leftovers: string[] = [];
  /** Clients that withhold their acknowledgements. */
  readonly slowClients: string[] = [];
  /** What was sent until then met no fault, and no client on the move. */
  calmUntilMs = 0;
}

export type Clock = () => number;
