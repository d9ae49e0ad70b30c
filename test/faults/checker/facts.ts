import type { Connection, Death, Delivery, History, Message, Subscription } from "../history.ts";

export interface Violation {
  readonly promise: `P${number}`;
  readonly rule: string;
  readonly evidence: string[];
  /** Something is missing, so waiting could still put it right. */
  readonly isOwed?: boolean;
}

export type Violations = Iterable<Violation>;

/** A delivery of a message that was published, as opposed to a will. */
export interface Receipt extends Delivery {
  readonly message: Message;
}

/** A subscription, and all that came of it. A session has at most one. */
export interface Feed extends Subscription {
  readonly isPersistent: boolean;
  /** Its session was still there when the history ended. */
  readonly lasts: boolean;
  readonly deliveries: Delivery[];
  readonly receipts: Receipt[];
}

/** The history, indexed for the questions that the rules ask. */
export class Facts {
  readonly history: History;
  readonly messages: Map<string, Message>;
  readonly connections: Map<string, Connection>;
  readonly connectionsOf: Map<string, Connection[]>;
  readonly feeds: Feed[];

  constructor(history: History) {
    this.history = history;
    this.messages = new Map(history.messages.map((each) => [each.id, each]));
    this.connections = new Map(history.connections.map((each) => [each.id, each]));
    this.connectionsOf = groupBy(history.connections, (each) => each.client);
    const bySession = groupBy(history.deliveries, (each) => this.on(each).session);
    this.feeds = history.subscriptions.map((subscription) => {
      const last = this.connectionsOf.get(subscription.client)!.at(-1)!;
      const deliveries = bySession.get(subscription.session) ?? [];
      const receipts = deliveries.flatMap((delivery) => {
        const message = this.messages.get(delivery.payload);
        return message ? [{ ...delivery, message }] : [];
      });
      const lasts = last.session === subscription.session && last.endedAtMs === undefined;
      return { ...subscription, isPersistent: last.isPersistent, lasts, deliveries, receipts };
    });
  }

  on({ connection }: Delivery): Connection {
    return this.connections.get(connection)!;
  }

  hadFault(fromMs: number, toMs: number): boolean {
    return this.history.faults.some(
      ({ struckAtMs, endedAtMs = Infinity }) => struckAtMs <= toMs && endedAtMs >= fromMs,
    );
  }

  /** When the faults that were under way at that time had passed. */
  calmAfter(atMs: number): number {
    const begun = this.history.faults.filter(({ struckAtMs }) => struckAtMs <= atMs);
    return Math.max(atMs, ...begun.map(({ endedAtMs = Infinity }) => endedAtMs));
  }

  /** The fault that was aimed at a process when it died. */
  causeOf({ process, atMs }: Death) {
    return this.history.faults.find(
      ({ targets, struckAtMs, endedAtMs = Infinity }) =>
        targets.includes(process) && struckAtMs <= atMs && atMs <= endedAtMs,
    );
  }

  /** The deaths that faults brought about, where those faults overlapped this time. */
  deathsBetween(fromMs: number, toMs: number): Death[] {
    return this.history.deaths.filter((death) => {
      const fault = this.causeOf(death);
      return fault && fault.struckAtMs <= toMs && (fault.endedAtMs ?? Infinity) >= fromMs;
    });
  }

  /** Whether a fault ended its edge, at some time from its opening until then. */
  lostEdge({ edge, openedAtMs }: Connection, byMs: number): boolean {
    return this.deathsBetween(openedAtMs, byMs).some(({ process }) => process === edge);
  }

  /** Whether by then another CONNECT with its client id could have reached the cluster after it. */
  hadRival(connection: Connection, byMs: number): boolean {
    return this.connectionsOf
      .get(connection.client)!
      .some(
        (other) =>
          other !== connection &&
          other.openedAtMs <= byMs &&
          (other.acceptedAtMs ?? Infinity) > connection.openedAtMs,
      );
  }
}

/** Written apart from the product's matching, and for the plain filters that the clients use. */
export function matcherOf(filter: string): (topic: string) => boolean {
  const pattern = new RegExp(`^${filter.replaceAll("+", "[^/]*").replace("/#", "(/.*)?")}$`);
  return (topic) => pattern.test(topic);
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.get(key)?.push(item) === undefined) groups.set(key, [item]);
  }
  return groups;
}
