// All that the cluster knows of a far side. Every topic here is Dunlin's own: a kind does the mapping.
import type { MessageFields, QoS } from "@dunlin/protocol";
import type { Runtime } from "@dunlin/runtime";

export type MessageProperties = NonNullable<MessageFields["properties"]>;

/** A message on its way out. */
export interface Envelope {
  /** The same each time that it is sent, and no other message's. Letters, digits and `._-`. */
  readonly id: string;
  readonly tenant: string;
  readonly topic: string;
  /** With the tenant, this names the publisher whose order is kept. Empty if it was no client. */
  readonly clientId: string;
  readonly user: string | undefined;
  /** When Dunlin took it, in milliseconds since the epoch. */
  readonly timeMs: number;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly payload: Buffer;
  /** Its Message Expiry Interval is the time that is left. */
  readonly properties: MessageProperties;
  readonly traceparent: string | undefined;
}

export type Outcome =
  | { readonly kind: "taken" }
  /** `afterMs` is set if the far side has asked for a pause. */
  | { readonly kind: "retry"; readonly reason: string; readonly afterMs?: number }
  /** The far side will never take this message, though it takes others. */
  | { readonly kind: "refused"; readonly reason: string };

/** A message on its way in. Its topic matches one of the connector's `in` filters. */
export interface Arrival extends MessageFields {
  readonly tenant: string;
  readonly payload: Buffer;
  readonly traceparent: string | undefined;
}

/** What a far side is handed. */
export interface NearSide extends Runtime {
  /**
   * Publishes in the order of the calls, many of which may be under way, and never out through this
   * same connector. It resolves at PUBACK, or when the message has been counted as one that can never
   * be published; only then is the far side acknowledged. It rejects only if the connector is stopping.
   */
  publish(arrival: Arrival): Promise<void>;
  /** Counts something from the far side that cannot be made into a message. */
  discard(reason: string): void;
}

export interface FarStatus {
  /** "waiting" is connected, but with something missing there, such as a stream. */
  readonly state: "connecting" | "connected" | "waiting" | "down";
  /** It stays after a recovery, and holds no secret. */
  readonly lastError: { readonly message: string; readonly atMs: number } | undefined;
}

/** It connects and reconnects by itself. One process at a time may have a connector's far side open. */
export interface FarSide {
  readonly status: FarStatus;
  /**
   * Gives an outcome for each envelope, within a bounded time, and never rejects. Many calls may be
   * under way; the caller bounds their count and bytes. Each publisher's envelopes arrive in the order
   * in which they were given. So after one "retry", all that has not yet left gets "retry" too, in
   * this call and in later ones, until `resume`.
   */
  send(envelopes: readonly Envelope[]): Promise<Outcome[]>;
  /** Call it once every `send` has settled, and then send what got "retry" again, in its order. */
  resume(): void;
  /** What is still under way gets "retry". */
  close(): Promise<void>;
}
