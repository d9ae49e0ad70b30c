// JetStream's own snapshots keep sequence numbers, which a copy record by record would not: a
// journal's records refer to each other by them.
import type { ApiError, StreamConfig, StreamState } from "@nats-io/jetstream";
import { deferred, StartupError, type Scope } from "@dunlin/runtime";
import type { Bucket } from "@dunlin/store";
import { journalStream, streams, type StreamName } from "@dunlin/wire";
import { NatsCatalog } from "./catalog.ts";
import type { NatsMessage } from "./client.ts";
import { connectToNats } from "./connect.ts";
import { dialNats } from "./dial.ts";
import { JetStream } from "./jetstream.ts";
import type { NatsOptions } from "./options.ts";
import { ensure, findJetStream, partitionCountOf } from "./provision.ts";
import { NatsStream } from "./stream.ts";

const CHUNK_BYTES = 128 * 1024;
const TIMEOUT_MS = 30_000;
/** The server unpacks the whole stream before it answers the last chunk. */
const UNPACK_MS_MAX = 3_600_000;
const SPARE_BYTES = 64 * 1024;

type Limits = Pick<StreamConfig, "num_replicas" | "max_bytes">;

/** What a restore needs beside a snapshot's bytes. */
export interface SnapshotHeader {
  readonly config: object;
  readonly state: object;
}

/** Copies whole streams out of NATS and into it. */
export class Snapshots {
  readonly catalog: NatsCatalog;

  private constructor(
    private readonly jetStream: JetStream,
    private readonly replicas: number | undefined,
  ) {
    this.catalog = new NatsCatalog(jetStream);
  }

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
    const state = (await this.catalog.info(stream))?.state;
    return state?.last_seq ? `${state.last_seq} ${state.messages} ${state.bytes}` : undefined;
  }

  /** All that the store should have, by its first. */
  async journals(): Promise<StreamName[]> {
    const first = await this.catalog.info(journalStream(0).name);
    const length = first === undefined ? 0 : partitionCountOf(first.config);
    return Array.from({ length }, (_, partition) => journalStream(partition));
  }

  /** Creates the bucket if it is missing. */
  async members(): Promise<Bucket> {
    await ensure(this.jetStream, streams.members, this.replicas);
    return new NatsStream(this.jetStream, streams.members);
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

  /**
   * Replaces the stream, with the replicas and max_bytes that it should have on this NATS. Unless it
   * `willGrow`, it reserves only what it holds.
   */
  async load(
    names: StreamName,
    { config, state }: SnapshotHeader,
    bytes: AsyncIterable<Uint8Array>,
    willGrow: boolean,
  ): Promise<void> {
    const stream = names.name;
    const { bytes: storedBytes = 0 } = state as Partial<StreamState>;
    const { num_replicas, max_bytes } = willGrow
      ? await this.growingLimits(names, config as StreamConfig)
      : await this.fixedLimits(storedBytes);
    // NATS would drop the oldest entries to make them fit.
    if (max_bytes > 0 && storedBytes > max_bytes) {
      throw failure(stream, `it needs a max_bytes of ${storedBytes}, and has ${max_bytes}`);
    }
    await this.catalog.remove(names);
    const request = JSON.stringify({ config: { ...config, num_replicas, max_bytes }, state });
    const { deliver_subject: subject } = await this.ask<{ deliver_subject: string }>(
      stream,
      `${this.jetStream.api}.STREAM.RESTORE.${stream}`,
      request,
    );
    for await (const chunk of bytes) await this.ask(stream, subject, chunk);
    await this.ask(stream, subject, "", UNPACK_MS_MAX);
  }

  private async growingLimits(stream: StreamName, saved: StreamConfig): Promise<Limits> {
    await this.members(); // the others are sized by it
    const partitionCount = stream.kind === "log" ? partitionCountOf(saved) : undefined;
    const empty = await ensure(this.jetStream, stream, this.replicas, partitionCount);
    return { num_replicas: this.replicas ?? empty.num_replicas, max_bytes: empty.max_bytes };
  }

  private async fixedLimits(storedBytes: number): Promise<Limits> {
    const members = await ensure(this.jetStream, streams.members, this.replicas);
    return {
      num_replicas: this.replicas ?? members.num_replicas,
      max_bytes: members.max_bytes > 0 ? storedBytes + SPARE_BYTES : -1,
    };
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
