import type { views } from "@dunlin/admin";
import { figuresOf, type Partition, type Room } from "@dunlin/store";
import type { Integrity } from "./journal/integrity.ts";
import type { Ownership } from "./journal/ownership.ts";

export interface ReportDeps {
  readonly ownership: Pick<Ownership, "served" | "lackOfRoomIn">;
  readonly integrity: Pick<Integrity, "findings">;
  readonly room: Pick<Room, "fullness" | "memoryBytes" | "memoryBytesMax">;
}

/** Of the partitions that this matcher serves, and of any other in which it has met damage. */
export function reportPartitions(deps: ReportDeps): views.PartitionReport[] {
  const { ownership, integrity, room } = deps;
  const limitCause = limitReachedIn(room);
  const reports = new Map<number, views.PartitionReport>();
  for (const [number, { partition }] of ownership.served) {
    const cause = ownership.lackOfRoomIn(number) ?? limitCause;
    const isStalled = partition.journal.stall !== undefined;
    const state = isStalled ? "stalled" : cause === undefined ? "serving" : "full";
    reports.set(number, { number, state, cause, holds: holdingsOf(partition) });
  }
  // In reverse, so that a partition is left with its first finding, which is its gravest.
  for (const [number, cause] of integrity.findings().reverse())
    reports.set(number, { ...reports.get(number), number, state: "damaged", cause });
  return [...reports.values()];
}

function limitReachedIn(room: ReportDeps["room"]): string | undefined {
  if (room.fullness >= 1) return "the store is at its limit";
  if (room.memoryBytes >= room.memoryBytesMax) return "its matcher is at max-matcher-memory";
  return undefined;
}

function holdingsOf(partition: Partition): views.Partition["holds"] {
  const { footprint, inboxBytes, retainedTopics } = figuresOf(partition, []);
  const journalBytes = Math.round(footprint.journalBytes);
  return { sessions: partition.state.sessions.size, inboxBytes, retainedTopics, journalBytes };
}
