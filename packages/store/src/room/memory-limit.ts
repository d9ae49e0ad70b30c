import type { Runtime } from "@dunlin/runtime";
import { indexMemoryBytesOf, memoryBytesOf } from "../state/sizes.ts";
import type { PartitionState } from "../state/state.ts";
import { Pool, type Price } from "./pool.ts";

/** The limit is an estimate, and by default half of the heap, so wills can go well past it. */
const RESERVE_SHARE = 1 / 2;
/** Payloads stay on disk, so only a message's place in each inbox counts. */
const PRICE: Price = { forEachByte: 0, forEachDelivery: 28 };

/** `max-matcher-memory`, set against the state of the partitions that this matcher serves. */
export class MemoryLimit {
  private wasFull = false;

  constructor(
    readonly bytesMax: number,
    private readonly partitions: ReadonlyMap<number, { readonly state: PartitionState }>,
    private readonly log: Runtime["log"],
  ) {}

  get bytes(): number {
    return this.sum(memoryBytesOf);
  }

  /** What is left now. It logs when the memory becomes full, and when it has room again. */
  measure(): { pool: Pool; isFull: boolean } {
    const { bytes, bytesMax, log } = this;
    const isFull = bytes >= bytesMax;
    if (isFull && !this.wasFull)
      log.warn({ bytes }, "this matcher is at max-matcher-memory, so what needs more is refused");
    else if (this.wasFull && !isFull) log.info({ bytes }, "this matcher has memory again");
    this.wasFull = isFull;
    const backlogBytes = this.sum(indexMemoryBytesOf);
    const pool = new Pool(PRICE, bytesMax - bytes, backlogBytes, bytesMax * RESERVE_SHARE);
    return { pool, isFull };
  }

  private sum(bytesOf: (state: PartitionState) => number): number {
    let bytes = 0;
    for (const { state } of this.partitions.values()) bytes += bytesOf(state);
    return bytes;
  }
}
