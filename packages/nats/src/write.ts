import { StoreRefusal, TooLarge } from "@dunlin/store";
import { codes, isRefusal, JetStreamError } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";

/** Room for NATS headers within the server's `max_payload`. */
const HEADER_BYTES = 256;

const ID_BYTES = 10;

export interface Conflict {
  /** The key's revision. Undefined while another write to it is still being replicated. */
  readonly found: number | undefined;
}

/**
 * One write, over all its attempts. An unanswered attempt can lie in a frozen server or a stalled
 * link until after newer writes, and must then fail. One that names a revision does, since none is
 * used twice. Any other shares an id with its retries, and the server stores each id once.
 */
export class Write {
  private id: string | undefined;

  constructor(
    private readonly jetStream: JetStream,
    private readonly subject: string,
    readonly value: Buffer,
  ) {}

  /** Resolves with the new revision. `expected` is the key's revision, or 0 if it must be absent. */
  async attempt(expected?: number): Promise<number | Conflict> {
    const { jetStream, subject, value, id: idInDoubt } = this;
    if (value.length + HEADER_BYTES > jetStream.nats.payloadBytesMax) {
      throw new TooLarge(`${value.length} bytes are more than NATS's max_payload allows`);
    }
    if (!expected) this.id ??= jetStream.scope.random.hex(ID_BYTES);
    const headers: Record<string, string> = {};
    if (this.id !== undefined) headers["Nats-Msg-Id"] = this.id;
    if (expected !== undefined) headers["Nats-Expected-Last-Subject-Sequence"] = `${expected}`;

    const { seq, error } = await jetStream.ask<{ seq: number }>(subject, value, headers);
    if (error === undefined) {
      if (seq > 0) return seq;
      // A replicated 2.10 server calls the retry of a rejected write a duplicate, and stores nothing.
      this.id = jetStream.scope.random.hex(ID_BYTES);
      throw new Error("the write was not stored");
    }
    if (codes.conflict.includes(error.err_code)) {
      this.id = idInDoubt;
      const digits = /wrong last sequence: (\d+)/.exec(error.description)?.[1];
      return { found: digits === undefined ? undefined : Number(digits) };
    }
    const cause = new JetStreamError(error);
    throw isRefusal(cause) ? new StoreRefusal("the store is full", { cause }) : cause;
  }
}
