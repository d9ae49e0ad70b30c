import { jetstream, jetstreamManager, type JetStreamManager } from "@nats-io/jetstream";
import { connect, headers, type NatsConnection } from "@nats-io/transport-node";
import { Loader, type Log, type PartitionState } from "@dunlin/store";
import { journalStream } from "@dunlin/wire";
import { until } from "./until.ts";

export const STREAMS = {
  members: "KV_dunlin_members",
  retained: "KV_dunlin_retained",
  groups: "KV_dunlin_groups",
  /** The first partition's, which every store has. */
  journal: "dunlin_journal_0",
} as const;

export type StreamName = keyof typeof STREAMS;

export interface StoredRecord {
  readonly subject: string;
  readonly sequence: number;
  readonly data: Buffer;
}

/** A request as it was sent to NATS. */
export interface Overheard {
  readonly subject: string;
  readonly data: Buffer;
  readonly fields: Record<string, string>;
}

/** What the journals hold between them. A message counts once for each recipient that it waits for. */
export type Holdings = Record<
  "sessions" | "subscriptions" | "groups" | "messages" | "retained",
  number
>;

/** A cluster's JetStream, as an operator with NATS's own tools would see it. */
export class Store {
  readonly #url: string;
  #connection: Promise<NatsConnection> | undefined;

  constructor(url: string) {
    this.#url = url;
  }

  /** How many messages a stream holds, deletion markers included. */
  async count(stream: StreamName): Promise<number> {
    return (await (await this.manager()).streams.info(STREAMS[stream])).state.messages;
  }

  /** Every message of a small stream. */
  records(stream: StreamName): Promise<StoredRecord[]> {
    return this.#read(STREAMS[stream]);
  }

  /** Every message of every journal. */
  async journalRecords(): Promise<StoredRecord[]> {
    const journals = await this.#journals();
    return (await Promise.all(journals.map(({ name }) => this.#read(name)))).flat();
  }

  /** What the journals take on disk. */
  async journalBytes(): Promise<number> {
    const { streams } = await this.manager();
    const infos = await Promise.all((await this.#journals()).map(({ name }) => streams.info(name)));
    return infos.reduce((sum, { state }) => sum + state.bytes, 0);
  }

  /** Each partition as a new owner would find it. Acknowledgements may take a second to show. */
  async partitions(): Promise<PartitionState[]> {
    const loaded = (await this.#journals()).map(async ({ name, prefix }) => {
      const loader = new Loader(this.#readOnlyLog(name, prefix));
      await loader.catchUp();
      return loader.state;
    });
    return Promise.all(loaded);
  }

  async holdings(): Promise<Holdings> {
    const states = await this.partitions();
    const sum = (of: (state: PartitionState) => number) =>
      states.reduce((all, state) => all + of(state), 0);
    return {
      sessions: sum(({ sessions }) => sessions.size),
      subscriptions: sum(({ sessions }) =>
        [...sessions.values()].reduce((all, each) => all + (each.subscriptions?.size ?? 0), 0),
      ),
      groups: sum(({ groups }) => groups.size),
      messages: sum(({ table }) => table.userCount),
      retained: sum(({ retained }) => retained.byKey.size),
    };
  }

  async write(
    subject: string,
    data: Uint8Array,
    fields: Record<string, string> = {},
  ): Promise<StoredRecord> {
    const given = headers();
    for (const [name, value] of Object.entries(fields)) given.set(name, value);
    const { seq } = await jetstream(await this.#connect()).publish(subject, data, {
      headers: given,
    });
    return { subject, sequence: seq, data: Buffer.from(data) };
  }

  /** From now on, adds all that is sent to these subjects to the list that it gives. */
  async overhear(subjects: string): Promise<Overheard[]> {
    const connection = await this.#connect();
    const heard: Overheard[] = [];
    connection.subscribe(subjects, {
      callback: (_, { subject, data, headers }) => {
        const fields = (headers?.keys() ?? []).map((name) => [name, headers!.get(name)]);
        heard.push({ subject, data: Buffer.from(data), fields: Object.fromEntries(fields) });
      },
    });
    await connection.flush();
    return heard;
  }

  /** Waits until a bucket, which is written behind, has a value with this text in it. */
  untilWritten(bucket: "retained" | "groups", text: string): Promise<StoredRecord> {
    return until(`${text} in ${STREAMS[bucket]}`, async () =>
      (await this.records(bucket)).find(({ data }) => data.includes(text)),
    );
  }

  async untilEmpty(bucket: "retained" | "groups"): Promise<void> {
    await until(`${STREAMS[bucket]} to be empty`, async () => (await this.count(bucket)) === 0);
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

  /** The next use connects afresh. */
  async close(): Promise<void> {
    const closing = this.#connection;
    this.#connection = undefined;
    await closing?.then(
      (connection) => connection.close(),
      () => {}, // whoever asked for the connection has had the error
    );
  }

  async #journals() {
    const { config } = await (await this.manager()).streams.info(STREAMS.journal);
    const length = Number(config.metadata!.dunlin_partitions);
    return Array.from({ length }, (_, partition) => journalStream(partition));
  }

  async #read(name: string, from = 1): Promise<StoredRecord[]> {
    const { streams } = await this.manager();
    const { first_seq, last_seq } = (await streams.info(name)).state;
    const records = [];
    for (let seq = Math.max(first_seq, from); seq <= last_seq; seq++) {
      const found = await streams.getMessage(name, { seq });
      if (found)
        records.push({ subject: found.subject, sequence: seq, data: Buffer.from(found.data) });
    }
    return records;
  }

  /** As much of a log as a loader uses. */
  #readOnlyLog(name: string, prefix: string): Log {
    const log: Pick<Log, "name" | "get" | "scan"> = {
      name,
      get: async (key) => {
        const { streams } = await this.manager();
        const found = await streams.getMessage(name, { last_by_subj: prefix + key });
        return found ? { key, revision: found.seq, value: Buffer.from(found.data) } : undefined;
      },
      scan: async ({ from, onEntry }) => {
        for (const { subject, sequence, data } of await this.#read(name, from))
          onEntry({ key: subject.slice(prefix.length), revision: sequence, value: data });
      },
    };
    return log as Log;
  }

  #connect(): Promise<NatsConnection> {
    return (this.#connection ??= connect({
      servers: this.#url,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 100,
    }));
  }
}
