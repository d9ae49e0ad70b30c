// What an inbox holds that its reader has not finished. Only a batch's bytes tell how many messages
// it has, so counting means reading.
import type { views } from "@dunlin/admin";
import type { InboxPlace } from "@dunlin/wire";
import { decodeStoredBatch, type InboxEntry } from "./inbox-batch.ts";
import type { Entry, Log } from "./ports.ts";

/** Stops, with a count that is not exact, once `hasEnough` says so of what it has read. */
export async function measureBacklog(
  stream: Log,
  place: InboxPlace,
  hasEnough: (read: { bytes: number; batches: number }) => boolean,
): Promise<views.Backlog> {
  const unfinishedIn = unfinished(place);
  const read = { bytes: 0, batches: 0 };
  let [messages, bytes] = [0, 0];
  const isExact = await stream.scan({
    key: place.inbox,
    from: floorOf(place),
    hasEnough: () => hasEnough(read),
    onEntry: (batch) => {
      read.bytes += batch.value.length;
      read.batches++;
      for (const { message } of unfinishedIn(batch)) {
        messages++;
        bytes += message.size;
      }
    },
  });
  return { messages, bytes, isExact };
}

/** Removes the batches before a revision. Resolves with how many unfinished messages that cost. */
export async function dropBefore(stream: Log, place: InboxPlace, before: number): Promise<number> {
  const unfinishedIn = unfinished(place);
  const counts: number[] = [];
  await stream.scan({
    key: place.inbox,
    from: floorOf(place),
    hasEnough: (revision) => revision + 1 >= before,
    onEntry: (batch) => batch.revision < before && counts.push(unfinishedIn(batch).length),
  });
  const purged = (await stream.purge(place.inbox, before)) ?? counts.length;
  // Another edge may have dropped the oldest of them meanwhile, and counts those itself.
  return counts.slice(Math.max(counts.length - purged, 0)).reduce((a, b) => a + b, 0);
}

function floorOf({ open, revision }: InboxPlace): number {
  return open[0]?.[1] ?? revision;
}

function unfinished(place: InboxPlace): (batch: Entry) => InboxEntry[] {
  const open = new Set(place.open.map(([, revision, offset]) => `${revision} ${offset}`));
  return (batch) =>
    decodeStoredBatch(batch, place.inbox).filter(
      (_, offset) =>
        batch.revision > place.revision ||
        (batch.revision === place.revision && offset >= place.offset) ||
        open.has(`${batch.revision} ${offset}`),
    );
}
