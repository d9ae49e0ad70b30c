import type { StreamInfo } from "@nats-io/jetstream";
import type { Bucket, Entry, Follower, Log, ScanOptions, Usage } from "@dunlin/store";
import { writePrefix, type StreamName } from "@dunlin/wire";
import { codes, hasCode } from "./errors.ts";
import { BucketFollower } from "./follower.ts";
import type { JetStream } from "./jetstream.ts";
import { KnownEnd } from "./known-end.ts";
import { isMarker } from "./markers.ts";
import { NoResponders } from "./requests.ts";
import { Scan } from "./scan.ts";
import { SetupError, SETTLING_MS } from "./setup-errors.ts";
import { unlessSilenced } from "./silenced.ts";
import { Write, type Expectation } from "./write.ts";

const IN_FLIGHT_RETRY_MS = 5;
/** About the size of a journal's record. */
const RECORD_BYTES = 128 * 1024;

interface EntryOrMarker extends Entry {
  readonly isMarker?: true;
}

interface GetReply {
  message?: { subject: string; seq: number; data?: string; hdrs?: string };
}

/** A KV bucket or a log. Every read goes to the stream's leader: direct gets can be stale. */
export class NatsStream implements Bucket, Log {
  /** Only a log has one, since a bucket's last entry may be erased. */
  private readonly end: KnownEnd | undefined;

  /** With `recreate`, a missing stream is no loss, and is made again. */
  constructor(
    readonly jetStream: JetStream,
    readonly names: StreamName,
    private readonly recreate?: () => Promise<void>,
  ) {
    if (names.kind === "log") this.end = new KnownEnd(jetStream.scope, () => this.readUsage());
  }

  get name(): string {
    return this.names.name;
  }

  scan(options: ScanOptions): Promise<void> {
    return Scan.once(this, options);
  }

  follow(onEntry: (entry: Entry) => void, onRemoval: (key: string) => void): Follower {
    return new BucketFollower(this, onEntry, onRemoval);
  }

  async get(key: string, expectedBytes = 0): Promise<Entry | undefined> {
    const last = await this.last(key, expectedBytes);
    return last?.isMarker ? undefined : last;
  }

  next(key: string, revision: number): Promise<Entry | undefined> {
    const query = { next_by_subj: this.names.prefix + key, seq: Math.max(revision, 1) };
    const read = (): Promise<Entry | undefined> => this.read(query, 0);
    return key === ">" && this.end ? this.end.firstFrom(revision, read) : read();
  }

  async at(revision: number): Promise<Entry | undefined> {
    const entry = await this.read({ seq: revision }, RECORD_BYTES);
    if (entry !== undefined || this.end === undefined) return entry;
    // A server that has a later entry is not behind, and so is right that this one is gone.
    this.end.reached(revision);
    const next = await this.next(">", revision);
    return next?.revision === revision ? next : undefined;
  }

  async append(key: string, value: Buffer, lastRevision: number): Promise<boolean> {
    const write = this.newWrite(key, value);
    this.end?.reached(lastRevision);
    for (let end = lastRevision; ; end = (await this.usage()).lastRevision) {
      if ((await this.send(write, { ofStream: lastRevision })) !== undefined) return true;
      // The rival may be our own earlier attempt, whose answer was lost, or still be on its way.
      const next = await this.next(">", lastRevision + 1);
      if (next !== undefined) return next.revision === lastRevision + 1 && next.value.equals(value);
      // No rival will ever show if the stream's last entries have been purged or lost.
      if (end !== lastRevision) return false;
      await this.jetStream.scope.sleep(IN_FLIGHT_RETRY_MS);
    }
  }

  async compareAndSet(key: string, value: Buffer, revision: number): Promise<number | undefined> {
    const write = this.newWrite(key, value);
    const triedSinceMs = this.jetStream.scope.clock.monotonicMs();
    for (let expected = revision; ;) {
      const written = await this.send(write, { ofKey: expected });
      if (written !== undefined) return written;
      // The rival may be our own earlier attempt, whose answer was lost, or still be on its way.
      const last = await this.last(key, 0);
      const current = last?.isMarker ? undefined : last;
      if ((current?.revision ?? 0) !== revision) {
        return current?.value.equals(value) ? current.revision : undefined;
      }
      // To the server, a marker is a revision like any other.
      expected = last?.revision ?? 0;
      // A leader that has lost its quorum answers like this until it steps down.
      this.jetStream.onFailure?.(triedSinceMs);
      await this.jetStream.scope.sleep(IN_FLIGHT_RETRY_MS);
    }
  }

  async erase(revision: number): Promise<void> {
    await this.call("MSG.DELETE", { seq: revision, no_erase: true }, codes.nothingToDelete);
  }

  async trim(before: number): Promise<void> {
    // To the server, 1 or less would mean everything.
    if (before > 1) await this.call("PURGE", { seq: before });
  }

  async keys(pattern: string): Promise<string[]> {
    const { prefix } = this.names;
    const keys: string[] = [];
    for (;;) {
      const page = { subjects_filter: prefix + pattern, offset: keys.length };
      const { state, total } = await this.call<StreamInfo>("INFO", page);
      for (const subject in state.subjects) keys.push(subject.slice(prefix.length));
      if (keys.length >= total || state.subjects === undefined) return keys;
    }
  }

  usage(): Promise<Usage> {
    return this.end?.usage() ?? this.readUsage();
  }

  private async readUsage(): Promise<Usage> {
    const { state, config } = await this.call<StreamInfo>("INFO", {});
    return {
      bytes: state.bytes,
      bytesMax: config.max_bytes > 0 ? config.max_bytes : Infinity,
      replicas: config.num_replicas,
      lastRevision: state.last_seq,
    };
  }

  private newWrite(key: string, value: Buffer): Write {
    return new Write(
      this.jetStream,
      writePrefix(this.names, this.jetStream.nats.domain) + key,
      value,
    );
  }

  /** Resolves with the new revision, or undefined after a conflict. */
  private send(write: Write, expected: Expectation): Promise<number | undefined> {
    const attempt = (): Promise<number | undefined> =>
      unlessSilenced(this.jetStream, this.name, write.attempt(expected)).catch(this.explainFailure);
    return this.request(attempt, write.value.length);
  }

  /** A write finds no responder during an election, but also when its stream has been deleted. */
  private readonly explainFailure = async (error: unknown): Promise<never> => {
    if (!(error instanceof NoResponders)) throw error;
    const { cluster } = await this.jetStream.streamInfo(this.name);
    if (cluster !== undefined && !cluster.leader) throw error;
    const { name, prefix } = this.names;
    throw new SetupError(
      `Writes to ${prefix}> do not reach ${name}: check its subjects, and the permissions of any leaf node.`,
      SETTLING_MS,
    );
  };

  private last(key: string, expectedBytes: number): Promise<EntryOrMarker | undefined> {
    return this.read({ last_by_subj: this.names.prefix + key }, expectedBytes);
  }

  private async read(query: object, expectedBytes: number): Promise<EntryOrMarker | undefined> {
    const { message } = await this.call<GetReply>("MSG.GET", query, codes.noMessage, expectedBytes);
    if (message === undefined) return undefined;
    const key = message.subject.slice(this.names.prefix.length);
    const { seq: revision, data = "", hdrs = "" } = message;
    const value = Buffer.from(data, "base64");
    return value.length === 0 && isMarker(Buffer.from(hdrs, "base64").toString())
      ? { key, revision, value, isMarker: true }
      : { key, revision, value };
  }

  private call<Reply>(
    operation: string,
    request: object,
    harmlessCodes: readonly number[] = [],
    expectedBytes = 0,
  ): Promise<Reply> {
    const attempt = (): Promise<Reply> =>
      this.jetStream.call(`STREAM.${operation}.${this.name}`, request, harmlessCodes);
    return this.request(attempt, expectedBytes);
  }

  private request<T>(attempt: () => Promise<T>, bytes: number): Promise<T> {
    const { jetStream, name, recreate } = this;
    if (recreate === undefined) return jetStream.request(name, attempt, bytes);
    const onError = async (error: unknown): Promise<T> => {
      if (!hasCode(error, codes.noStream)) throw error;
      await recreate();
      return attempt();
    };
    return jetStream.request(name, () => attempt().catch(onError), bytes);
  }
}
