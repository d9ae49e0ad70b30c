// JetStream's own snapshots keep sequence numbers, which a copy record by record would not: a
// session's place in its inbox, and so its packet ids, are made of them.
import type { ApiError, StreamConfig, StreamInfo, StreamState } from "@nats-io/jetstream";
import { membersOf, readRoster } from "@dunlin/cluster";
import { deferred, StartupError, type Scope } from "@dunlin/runtime";
import { streams } from "@dunlin/wire";
import type { NatsMessage } from "./client.ts";
import { connectToNats } from "./connect.ts";
import { dialNats } from "./dial.ts";
import { JetStream } from "./jetstream.ts";
import type { NatsOptions } from "./options.ts";
import { ensure, findJetStream, findStream } from "./provision.ts";
import { NatsStream } from "./stream.ts";

const CHUNK_BYTES = 128 * 1024;
const TIMEOUT_MS = 30_000;
/** The server unpacks the whole stream before it answers the last chunk. */
const UNPACK_MS_MAX = 3_600_000;

/** Not the members: a restored store belongs to a new cluster. */
export const STORE_STREAMS = Object.values(streams)
  .filter((stream) => stream !== streams.members)
  .map(({ name }) => name);

/** What a restore needs beside a snapshot's bytes. */
export interface SnapshotHeader {
  readonly config: object;
  readonly state: object;
}

/** Copies whole streams out of NATS and into it. */
export class Snapshots {
  private constructor(
    private readonly jetStream: JetStream,
    private readonly replicas: number | undefined,
  ) {}

  static async open(options: NatsOptions, scope: Scope): Promise<Snapshots> {
    const purpose = { name: "dunlin snapshots", pingIntervalMs: TIMEOUT_MS, logsOutages: true };
    const nats = await connectToNats(dialNats, options, purpose, scope);
    return new Snapshots(new JetStream(nats, scope, TIMEOUT_MS), options.storeReplicas);
  }

  /** Call it first. */
  findJetStream(): Promise<void> {
    return findJetStream(this.jetStream);
  }

  get natsVersion(): string {
    return this.jetStream.nats.client.info.version;
  }

  /** Text that changes with every write or removal. Undefined if the stream was never written. */
  async fingerprint(stream: string): Promise<string | undefined> {
    const state = (await this.info(stream))?.state;
    return state?.last_seq ? `${state.last_seq} ${state.messages} ${state.bytes}` : undefined;
  }

  async exists(stream: string): Promise<boolean> {
    return (await this.info(stream)) !== undefined;
  }

  /** Whether any edge or matcher is using this store, or died without leaving it. */
  async hasMembers(): Promise<boolean> {
    if (!(await this.exists(streams.members.name))) return false;
    return (
      membersOf((await readRoster(new NatsStream(this.jetStream, streams.members))).roster).length >
      0
    );
  }

  /** The server sends only a little ahead of what `write` has returned from. */
  async save(stream: string, write: (chunk: Uint8Array) => void): Promise<SnapshotHeader> {
    const done = deferred();
    const { client, requests } = this.jetStream.nats;
    const onChunk = ({ data, reply, status }: NatsMessage): void => {
      try {
        if (status && status.code >= 300) throw failure(stream, status.description);
        if (data.length === 0) return done.resolve();
        write(data);
        if (reply) client.publish(reply);
      } catch (cause) {
        done.reject(cause);
      }
    };
    const onSilence = (): void => done.reject(failure(stream, "NATS fell silent"));
    const { inbox, close } = requests.listen(TIMEOUT_MS, onChunk, onSilence);
    const request = { deliver_subject: inbox, no_consumers: true, chunk_size: CHUNK_BYTES };
    try {
      const [{ config, state }] = await Promise.all([
        this.ask<SnapshotHeader>(
          stream,
          `${this.jetStream.api}.STREAM.SNAPSHOT.${stream}`,
          JSON.stringify(request),
        ),
        done.promise,
      ]);
      return { config, state };
    } finally {
      close();
    }
  }

  /** Replaces the stream, with the replicas and max_bytes that it should have on this NATS. */
  async load(
    stream: string,
    { config, state }: SnapshotHeader,
    bytes: AsyncIterable<Uint8Array>,
  ): Promise<void> {
    const { num_replicas, max_bytes } = await this.emptyStream(stream);
    // NATS would drop the oldest entries to make them fit.
    const { bytes: storedBytes = 0 } = state as Partial<StreamState>;
    if (max_bytes > 0 && storedBytes > max_bytes) {
      throw failure(stream, `it needs a max_bytes of ${storedBytes}, and has ${max_bytes}`);
    }
    await this.jetStream.call(`STREAM.DELETE.${stream}`);
    const request = JSON.stringify({ config: { ...config, num_replicas, max_bytes }, state });
    const { deliver_subject: subject } = await this.ask<{ deliver_subject: string }>(
      stream,
      `${this.jetStream.api}.STREAM.RESTORE.${stream}`,
      request,
    );
    for await (const chunk of bytes) await this.ask(stream, subject, chunk);
    await this.ask(stream, subject, "", UNPACK_MS_MAX);
  }

  private async emptyStream(name: string): Promise<StreamConfig> {
    const stream = Object.values(streams).find((each) => each.name === name)!;
    await ensure(this.jetStream, streams.members, this.replicas); // the others are sized by it
    const config = await ensure(this.jetStream, stream, this.replicas);
    return { ...config, num_replicas: this.replicas ?? config.num_replicas };
  }

  private info(stream: string): Promise<StreamInfo | undefined> {
    return this.jetStream.request(stream, () => findStream(this.jetStream, stream));
  }

  private async ask<Reply>(
    stream: string,
    subject: string,
    body: string | Uint8Array,
    timeoutMs = TIMEOUT_MS,
  ): Promise<Reply> {
    const reply = await this.jetStream.nats.requests
      .send(subject, Buffer.from(body), timeoutMs)
      .catch((error: Error) => {
        throw failure(stream, error.message);
      });
    const text = reply.data.toString() || "{}";
    if (text.startsWith("-ERR")) throw failure(stream, text);
    const answer = JSON.parse(text) as Reply & { error?: ApiError };
    if (answer.error !== undefined) throw failure(stream, answer.error.description);
    return answer;
  }
}

function failure(stream: string, cause: string): StartupError {
  return new StartupError(`NATS could not copy ${stream}: ${cause}.`);
}
