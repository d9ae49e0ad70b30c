// The audit log's stream, which is made when it is first needed. Nothing here is tried twice or
// fails the scope: whatever keeps NATS from storing the log must not stop the broker.
import type { StreamConfig } from "@nats-io/jetstream";
import { AUDIT_BATCH_BYTES_MAX, type AuditBatch, type AuditStore } from "@dunlin/store";
import { streams } from "@dunlin/wire";
import { canReserve } from "./capacity.ts";
import { codes, JetStreamError } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";
import { findStream } from "./provision.ts";
import { Denied } from "./requests.ts";
import { maxBytesFor } from "./reservation.ts";

const AUDIT = streams.audit;
const BYTES_MAX = 64 * 2 ** 20;
const BYTES_MIN = 256 * 2 ** 10;
/** Of the room that the store may have. */
const STORE_SHARE = 1 / 32;
/** Of the stream, for each key. */
const KEY_SHARE = 1 / 8;
/** What NATS stores beside a batch: its subject, its id and a header of its own. */
const OVERHEAD_BYTES = 128;

interface GetReply {
  message?: { seq: number; time: string; data?: string };
}

export class AuditStream implements AuditStore {
  private isThere = false;

  constructor(private readonly jetStream: JetStream) {}

  async open(storeBytesMax = Infinity): Promise<void> {
    const { jetStream } = this;
    if (this.isThere) return;
    if ((await findStream(jetStream, AUDIT.name)) === undefined) {
      const { config } = await jetStream.streamInfo(streams.members.name);
      const bytes = await this.chooseBytes(config, storeBytesMax);
      const batchesMax = (bytes * KEY_SHARE) / (AUDIT_BATCH_BYTES_MAX + OVERHEAD_BYTES);
      const wanted: Partial<StreamConfig> = {
        name: AUDIT.name,
        subjects: [`${AUDIT.prefix}>`],
        storage: "file",
        num_replicas: config.num_replicas,
        discard: "old",
        max_bytes: bytes,
        max_msgs_per_subject: Math.max(Math.floor(batchesMax), 1),
      };
      await jetStream.call(`STREAM.CREATE.${AUDIT.name}`, wanted, codes.nameInUse);
    }
    this.isThere = true;
  }

  async append(key: string, value: Buffer, id: string): Promise<void> {
    const sent = this.jetStream.ask(AUDIT.prefix + key, value, { "Nats-Msg-Id": id });
    const { error } = await this.orReopen(sent);
    if (error !== undefined) throw new JetStreamError(error);
  }

  async next(key: string, revision: number): Promise<AuditBatch | undefined> {
    const query = { next_by_subj: AUDIT.prefix + key, seq: Math.max(revision, 1) };
    const { message } = await this.orReopen(
      this.jetStream.call<GetReply>(`STREAM.MSG.GET.${AUDIT.name}`, query, codes.noMessage),
    );
    if (message === undefined) return undefined;
    const { seq, time, data = "" } = message;
    return { revision: seq, storedAtMs: Date.parse(time), value: Buffer.from(data, "base64") };
  }

  async lastRevision(): Promise<number> {
    return (await this.orReopen(this.jetStream.streamInfo(AUDIT.name))).state.last_seq;
  }

  /** The cause of a failure may be that somebody has deleted the stream. */
  private orReopen<T>(attempt: Promise<T>): Promise<T> {
    attempt.catch(() => (this.isThere = false));
    return attempt;
  }

  private async chooseBytes(members: StreamConfig, storeBytesMax: number): Promise<number> {
    const { jetStream } = this;
    const { max_bytes, num_replicas: replicas } = members;
    if (max_bytes > 0) return Math.min(await maxBytesFor(jetStream, AUDIT, replicas, 1), BYTES_MAX);
    const fits = (bytes: number): Promise<boolean> =>
      canReserve(jetStream, replicas, bytes).catch((error: unknown) => {
        if (error instanceof Denied) return true;
        throw error;
      });
    for (let bytes = BYTES_MAX; bytes > BYTES_MIN; bytes /= 2) {
      const storeBytes = bytes / STORE_SHARE;
      if (storeBytes <= storeBytesMax && (await fits(storeBytes))) return bytes;
    }
    return BYTES_MIN;
  }
}
