import { jetstream, jetstreamManager, type JetStreamManager } from "@nats-io/jetstream";
import { connect, headers, type NatsConnection } from "@nats-io/transport-node";

export const STREAMS = {
  members: "KV_dunlin_members",
  retained: "KV_dunlin_retained",
  sessions: "KV_dunlin_sessions",
  subscriptions: "KV_dunlin_subscriptions",
  groups: "KV_dunlin_groups",
  inboxes: "dunlin_inboxes",
} as const;

export type StreamName = keyof typeof STREAMS;

export interface StoredRecord {
  readonly subject: string;
  readonly sequence: number;
  readonly data: Buffer;
}

/** A cluster's JetStream, as an operator with NATS's own tools would see it. */
export class Store {
  readonly #url: string;
  #connection: Promise<NatsConnection> | undefined;

  constructor(url: string) {
    this.#url = url;
  }

  /** How many messages a stream holds, deletion markers included. */
  async count(stream: StreamName): Promise<number> {
    return (await this.#state(stream)).messages;
  }

  /** Every message of a small stream. */
  async records(stream: StreamName): Promise<StoredRecord[]> {
    const { streams } = await jetstreamManager(await this.#connect());
    const { first_seq, last_seq } = await this.#state(stream);
    const records = [];
    for (let seq = Math.max(first_seq, 1); seq <= last_seq; seq++) {
      const found = await streams.getMessage(STREAMS[stream], { seq });
      if (found)
        records.push({ subject: found.subject, sequence: seq, data: Buffer.from(found.data) });
    }
    return records;
  }

  async write(subject: string, data: Uint8Array): Promise<StoredRecord> {
    const { seq } = await jetstream(await this.#connect()).publish(subject, data);
    return { subject, sequence: seq, data: Buffer.from(data) };
  }

  /** As `nats kv del` or `nats kv purge` does. */
  async mark(subject: string, operation: "DEL" | "PURGE"): Promise<void> {
    const marker = headers();
    marker.set("KV-Operation", operation);
    if (operation === "PURGE") marker.set("Nats-Rollup", "sub");
    await jetstream(await this.#connect()).publish(subject, "", { headers: marker });
  }

  async manager(): Promise<JetStreamManager> {
    return jetstreamManager(await this.#connect());
  }

  async close(): Promise<void> {
    await this.#connection?.then(
      (connection) => connection.close(),
      () => {}, // whoever asked for the connection has had the error
    );
  }

  async #state(stream: StreamName) {
    const { streams } = await jetstreamManager(await this.#connect());
    return (await streams.info(STREAMS[stream])).state;
  }

  #connect(): Promise<NatsConnection> {
    return (this.#connection ??= connect({
      servers: this.#url,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 100,
    }));
  }
}
