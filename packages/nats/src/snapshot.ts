// JetStream's own snapshots, which are what release 0.1 made of its streams. They keep sequence
// numbers, by which its records refer to each other.
import type { ApiError, StreamConfig, StreamState } from "@nats-io/jetstream";
import { deferred, StartupError } from "@dunlin/runtime";
import { streams, type StreamName } from "@dunlin/wire";
import type { NatsCatalog } from "./catalog.ts";
import type { NatsMessage } from "./client.ts";
import type { JetStream } from "./jetstream.ts";
import { ensure } from "./provision.ts";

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
  constructor(
    private readonly jetStream: JetStream,
    private readonly catalog: NatsCatalog,
    private readonly replicas: number | undefined,
  ) {}

  get natsVersion(): string {
    return this.jetStream.nats.client.info.version;
  }

  /** Text that changes with every write or removal. Undefined if the stream was never written. */
  async fingerprint(stream: string): Promise<string | undefined> {
    const state = (await this.catalog.info(stream))?.state;
    return state?.last_seq ? `${state.last_seq} ${state.messages} ${state.bytes}` : undefined;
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
      ? await this.growingLimits(names)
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

  private async growingLimits(stream: StreamName): Promise<Limits> {
    const empty = await ensure(this.jetStream, stream, this.replicas);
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
