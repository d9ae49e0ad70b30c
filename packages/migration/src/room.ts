import type { Catalog } from "@dunlin/cluster";
import { StartupError } from "@dunlin/runtime";
import type { Storage } from "@dunlin/store";
import type { OldStore } from "./old-store.ts";

/** Messages gain an index, and the leases must still have room when all is written. */
const MESSAGES_FACTOR = 1.25;
/** Each record is written once as an entry, and once in the snapshot. */
const RECORDS_FACTOR = 2;
const RETAINED_TOPIC_BYTES = 256;

/** The journals must fit beside the old streams, which go only when the journals are verified. */
export async function checkRoom(
  old: OldStore,
  storage: Storage,
  catalog: Catalog,
  diskFreeBytes = Infinity,
): Promise<void> {
  const usages = await Promise.all(storage.journals.map((journal) => journal.usage()));
  // What an earlier attempt has left is removed first.
  const junkBytes = sum(usages.map(({ bytes }) => bytes));
  const oldBytes = sum(Object.values(old).map((stream) => stream?.bytes ?? 0));
  const neededBytes = neededBytesOf(old);
  const [usedBytes, moreBytes] = [oldBytes + junkBytes, neededBytes - junkBytes];
  if (moreBytes <= 0) return;
  if (moreBytes > diskFreeBytes) throw noRoom(old, "free some space on the data folder's disk");

  const reservedBytes = Math.min(...usages.map(({ bytesMax }) => bytesMax)) * usages.length;
  if (reservedBytes < neededBytes) throw noRoom(old, "raise the max_bytes of the journals");
  if (reservedBytes < Infinity) return;
  if (
    moreBytes > (await catalog.accountFreeBytes(usages[0]!.replicas, usedBytes)) ||
    (await storage.capacity.hasSpaceFor(usedBytes, usedBytes + moreBytes)) === false
  )
    throw noRoom(old);
}

export function noRoom(
  old: OldStore,
  advice = "free some storage, or raise the limits of the account or its servers",
): StartupError {
  const mebibytes = Math.ceil(neededBytesOf(old) / 2 ** 20);
  return new StartupError(
    `There is no room to migrate the store of release 0.1, which needs about ${mebibytes} MiB more for a while: ${advice}.`,
  );
}

function neededBytesOf({ sessions, subscriptions, groups, retained, inboxes }: OldStore): number {
  const recordBytes =
    sum([sessions, subscriptions, groups].map((stream) => stream?.bytes ?? 0)) +
    (retained?.count ?? 0) * RETAINED_TOPIC_BYTES;
  return Math.ceil(recordBytes * RECORDS_FACTOR + (inboxes?.bytes ?? 0) * MESSAGES_FACTOR);
}

function sum(numbers: number[]): number {
  return numbers.reduce((a, b) => a + b, 0);
}
