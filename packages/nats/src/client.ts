// All that this package needs of a NATS client. A simulation hands in its own.
import type { ServerInfo } from "@nats-io/transport-node";
import type { Scope } from "@dunlin/runtime";
import type { NatsOptions } from "./options.ts";

export type NatsHeaders = Readonly<Record<string, string>>;

export interface NatsMessage {
  readonly subject: string;
  readonly reply?: string | undefined;
  readonly data: Buffer;
  readonly headers?: NatsHeaders | undefined;
  /** Set on the server's own notices, such as 503 when nobody listens to a request. */
  readonly status?: { readonly code: number; readonly description: string } | undefined;
}

/** A connection that reconnects by itself, and subscribes again when it does. */
export interface NatsClient {
  readonly info: Pick<
    ServerInfo,
    "version" | "max_payload" | "server_name" | "cluster" | "jetstream"
  > & { readonly domain?: string };
  readonly isUp: boolean;
  /** Dropped while the connection is down. Throws if it is larger than `max_payload`. */
  publish(subject: string, data?: Uint8Array, reply?: string, headers?: NatsHeaders): void;
  /** Returns what unsubscribes. */
  subscribe(subject: string, onMessage: (message: NatsMessage) => void): () => void;
  /** Drops the connection, and tries the next server. */
  reconnect(): void;
}

export interface DialOptions extends NatsOptions {
  readonly name: string;
  /** Two unanswered pings end a stalled connection, so that another server is tried. */
  readonly pingIntervalMs: number;
  readonly onUpOrDown: (isUp: boolean) => void;
  readonly onDenied: (operation: "publish" | "subscribe", subject: string) => void;
}

/** One attempt to connect. The connection closes when the scope ends. */
export type Dial = (options: DialOptions, scope: Scope) => Promise<NatsClient>;
