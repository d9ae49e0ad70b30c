import { StoreRefusal } from "@dunlin/store";
import { codes, isRefusal, JetStreamError } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";

/** Room for NATS headers within the server's `max_payload`. */
const HEADER_BYTES = 256;

const ID_BYTES = 10;

/** The last revision of the whole stream, or that of the key, which is 0 if it must be absent. */
export type Expectation = { readonly ofStream: number } | { readonly ofKey: number };

/**
 * One write, over all its attempts. An unanswered attempt can lie in a frozen server or a stalled
 * link until after newer writes, and must then fail. One that names a revision does, since none is
 * used twice. One that creates a key shares an id with its retries, and the server stores each id once.
 */
export class Write {
  private id: string | undefined;

  constructor(
    private readonly jetStream: JetStream,
    private readonly subject: string,
    readonly value: Buffer,
  ) {}

  /** Resolves with the new revision, or undefined if things are not as expected. */
  async attempt(expected: Expectation): Promise<number | undefined> {
    const { jetStream, subject, value, id: idInDoubt } = this;
    if (value.length + HEADER_BYTES > jetStream.nats.payloadBytesMax) {
      throw new StoreRefusal(`${value.length} bytes are more than NATS's max_payload allows`);
    }
    const headers: Record<string, string> = {};
    if ("ofStream" in expected) headers["Nats-Expected-Last-Sequence"] = `${expected.ofStream}`;
    else {
      headers["Nats-Expected-Last-Subject-Sequence"] = `${expected.ofKey}`;
      if (expected.ofKey === 0) this.id ??= jetStream.scope.random.hex(ID_BYTES);
    }
    if (this.id !== undefined) headers["Nats-Msg-Id"] = this.id;

    const { seq, error } = await jetStream.ask<{ seq: number }>(subject, value, headers);
    if (error === undefined) {
      if (seq > 0) return seq;
      // A replicated 2.10 server calls the retry of a rejected write a duplicate, and stores nothing.
      this.id = jetStream.scope.random.hex(ID_BYTES);
      throw new Error("the write was not stored");
    }
    if (codes.conflict.includes(error.err_code)) return void (this.id = idInDoubt);
    const cause = new JetStreamError(error);
    throw isRefusal(cause) ? new StoreRefusal(cause.message, { cause }) : cause;
  }
}
