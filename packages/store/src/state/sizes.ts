// Estimates of what a partition's state takes. `npm run bench -- --scenarios state-100000` shows
// how near the one for memory is.
import type { PartitionState } from "./state.ts";

/** In memory, a record is objects and strings, and has a place in several Maps. */
const MEMORY_FOR_EACH_RECORD_BYTE = 3;
const DELIVERY_MEMORY_BYTES = 12;
const LOCATION_BYTES = 16;
const MESSAGE_ENTRY_BYTES = 8;
const ITEM_BYTES = 5;
/** A retained value's subject, headers and framing. */
const BUCKET_ENTRY_BYTES = 220;

export function memoryBytesOf(state: PartitionState): number {
  const recordBytes = state.recordBytes * MEMORY_FOR_EACH_RECORD_BYTE;
  return recordBytes + indexMemoryBytesOf(state) + state.retained.unwritten.bytes;
}

/** The part of that which is for waiting messages. */
export function indexMemoryBytesOf({ table }: PartitionState): number {
  return table.memoryBytes + table.userCount * DELIVERY_MEMORY_BYTES;
}

export function snapshotBytesOf(state: PartitionState): number {
  return state.recordBytes + indexBytesOf(state) + state.retained.unwritten.bytes;
}

/** The part of that which is for waiting messages. */
export function indexBytesOf({ table }: PartitionState): number {
  return table.count * LOCATION_BYTES + table.userCount * ITEM_BYTES;
}

/** What the waiting messages would take if they were copied forward. */
export function messageBytesOf({ table }: PartitionState): number {
  return table.bytes + table.count * MESSAGE_ENTRY_BYTES;
}

export function bucketBytesOf({ retained }: PartitionState): number {
  return retained.bytes + retained.byKey.size * BUCKET_ENTRY_BYTES;
}
