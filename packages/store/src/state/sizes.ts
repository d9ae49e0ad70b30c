// Estimates of what a partition's state takes. `npm run bench -- --scenarios state-100000` shows
// how near the one for memory is.
import type { PartitionState } from "./state.ts";

/** In memory, a record is objects and strings, and has a place in several Maps. */
const MEMORY_FOR_EACH_RECORD_BYTE = 3;
const DELIVERY_MEMORY_BYTES = 12;
const LOCATION_BYTES = 16;
const MESSAGE_ENTRY_BYTES = 8;
const ITEM_BYTES = 5;

export function memoryBytesOf(state: PartitionState): number {
  const { recordBytes, table, retained } = state;
  const indexBytes = table.memoryBytes + table.userCount * DELIVERY_MEMORY_BYTES;
  return recordBytes * MEMORY_FOR_EACH_RECORD_BYTE + indexBytes + retained.unwritten.bytes;
}

export function snapshotBytesOf({ recordBytes, table, retained }: PartitionState): number {
  const indexBytes = table.count * LOCATION_BYTES + table.userCount * ITEM_BYTES;
  return recordBytes + indexBytes + retained.unwritten.bytes;
}

/** What the waiting messages would take if they were copied forward. */
export function messageBytesOf({ table }: PartitionState): number {
  return table.bytes + table.count * MESSAGE_ENTRY_BYTES;
}
