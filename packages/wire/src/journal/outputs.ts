// What a partition's owner sends to an edge: answers to its batches, and the messages of its feeds.
import { ByteReader, ByteWriter } from "@dunlin/protocol";
import { FormatError } from "../format.ts";
import type { Assignee } from "../stored.ts";
import {
  readJson,
  readOptions,
  readParcel,
  writeJson,
  writeOptions,
  type DeliveryOptions,
  type Parcel,
} from "./fields.ts";

const Kind = {
  Answer: 0,
  /** The message of the deliveries that follow. A broadcast sends it once. */
  Parcel: 1,
  Delivery: 2,
  /** A QoS 2 delivery of which only the PUBREL is left. */
  Released: 3,
  /** For the next delivery. */
  Assignee: 4,
  /** A feed has nothing more below this index. */
  Reached: 5,
} as const;

export const Status = {
  Done: 0,
  /** There is no room for it. */
  Refused: 1,
  /** The record has moved on from that revision, or the inbox is gone. */
  Stale: 2,
  /** Done, but so much waits to be written to the bucket that the caller should wait too. */
  Crowded: 3,
  /** Every inbox was full. The count is of those among them that are being read. */
  Dropped: 4,
} as const;

/** What the two numbers mean depends on the request. Most have none. */
export interface Result {
  readonly status: number;
  readonly revision: number;
  readonly count: number;
}

export const DONE: Result = { status: Status.Done, revision: 0, count: 0 };
/** A refusal for the tenant's own limit, where the store has room. */
export const OVER_TENANT_LIMIT: Result = { status: Status.Refused, revision: 0, count: 1 };

export function isOverTenantLimit({ status, count }: Result): boolean {
  return status === OVER_TENANT_LIMIT.status && count === OVER_TENANT_LIMIT.count;
}

/** Results by their place among a batch's requests that have one. Those that are DONE are left out. */
export function encodeResults(results: ReadonlyMap<number, Result>): Buffer {
  const writer = new ByteWriter();
  for (const [at, { status, revision, count }] of results) {
    for (const field of [at, status, revision, count]) writer.uint(field);
  }
  return writer.take();
}

export function decodeResults(bytes: Buffer): Map<number, Result> {
  const results = new Map<number, Result>();
  for (const reader = new ByteReader(bytes); reader.remaining > 0;) {
    const at = reader.uint();
    results.set(at, { status: reader.uint(), revision: reader.uint(), count: reader.uint() });
  }
  return results;
}

/** A feed's credit is in bytes. A delivery costs this much besides its message. */
export const DELIVERY_BYTES = 128;

export interface Delivery {
  readonly index: number;
  readonly options: DeliveryOptions;
  /** Undefined once it is released. */
  parcel: Parcel | undefined;
  readonly assignee: Assignee | undefined;
  /** What it took of the feed's credit. */
  readonly cost: number;
}

export interface OutputHandler {
  onAnswer(number: number, results: Buffer): void;
  onDelivery(feed: number, delivery: Delivery): void;
  onReached(feed: number, index: number): void;
}

export class OutputWriter {
  private readonly writer = new ByteWriter();
  /** A further delivery of this one costs only a few bytes. */
  lastParcel: Buffer | undefined;

  get size(): number {
    return this.writer.size;
  }

  answer(number: number, results: Buffer): void {
    this.writer.u8(Kind.Answer);
    this.writer.uint(number);
    this.writer.sized(results);
  }

  delivery(
    feed: number,
    { index, options, assignee }: Omit<Delivery, "parcel" | "cost">,
    parcel: Buffer | undefined,
  ): void {
    const { writer } = this;
    if (parcel !== undefined && parcel !== this.lastParcel) {
      writer.u8(Kind.Parcel);
      writer.sized((this.lastParcel = parcel));
    }
    if (assignee !== undefined) {
      writer.u8(Kind.Assignee);
      writeJson(writer, assignee);
    }
    this.about(parcel === undefined ? Kind.Released : Kind.Delivery, feed, index);
    writeOptions(writer, options);
  }

  reached(feed: number, index: number): void {
    this.about(Kind.Reached, feed, index);
  }

  take(): Buffer {
    this.lastParcel = undefined;
    return this.writer.take();
  }

  private about(kind: number, feed: number, index: number): void {
    this.writer.u8(kind);
    this.writer.uint(feed);
    this.writer.uint(index);
  }
}

export function readOutputs(bytes: Buffer, handler: OutputHandler): void {
  let last: Parcel | undefined;
  let lastBytes = 0;
  let assignee: Assignee | undefined;
  for (const reader = new ByteReader(bytes); reader.remaining > 0;) {
    const kind = reader.u8();
    if (kind === Kind.Parcel) {
      lastBytes = reader.uint();
      last = readParcel(reader, lastBytes);
    } else if (kind === Kind.Delivery || kind === Kind.Released) {
      const [feed, index] = [reader.uint(), reader.uint()];
      const parcel = kind === Kind.Delivery ? last : undefined;
      const cost = DELIVERY_BYTES + (parcel === undefined ? 0 : lastBytes);
      handler.onDelivery(feed, { index, options: readOptions(reader), parcel, assignee, cost });
      assignee = undefined;
    } else if (kind === Kind.Answer) handler.onAnswer(reader.uint(), reader.sized());
    else if (kind === Kind.Assignee) assignee = readJson(reader) as Assignee;
    else if (kind === Kind.Reached) handler.onReached(reader.uint(), reader.uint());
    else throw new FormatError(`a partition's owner sent an output of unknown kind ${kind}`);
  }
}
