import { partitionOf } from "@dunlin/topic";
import { Loader, type ReadableLog } from "../log/loader.ts";
import type { Entry } from "../ports.ts";
import type { Inbox } from "../state/inbox.ts";
import type { PartitionState } from "../state/state.ts";
import { readRetained, revisionInBucket } from "./lost-retained.ts";
import { Salvage } from "./salvage.ts";
import { Survey, type Hole } from "./survey.ts";

/** A store, which may be in use, or a backup's copy of one. */
export interface ReadableStore {
  readonly journals: readonly ReadableLog[];
  /** For each journal, a sequence that it is known to have reached. */
  readonly ends: readonly number[];
  readonly retained: ReadableLog;
}

/** One partition: all of it that can be read, and what cannot. */
export interface Inspection {
  readonly partition: number;
  readonly log: ReadableLog;
  readonly state: PartitionState;
  /** Every hole in the journal, whether or not anything needs it. */
  readonly holes: readonly Hole[];
  /** Set if no owner could load the journal. */
  readonly salvage: Salvage | undefined;
  /** The slots of the waiting messages that cannot be read. */
  readonly lostSlots: ReadonlySet<number>;
  /** The keys of the retained topics whose values cannot be read. */
  readonly lostRetained: readonly string[];
}

type ValueState = "whole" | "damaged" | "removed";

/** Whether anything that a client could miss is lost. */
export function hasLoss({ salvage, lostSlots, lostRetained }: Inspection): boolean {
  return salvage !== undefined || lostSlots.size > 0 || lostRetained.length > 0;
}

/** The slots of an inbox's messages, and of the retained ones on their way to its session. */
export function* slotsHeldBy(state: PartitionState, inbox: Inbox): Generator<number> {
  for (const { slot } of inbox.open) yield slot;
  for (let at = 0; at < inbox.queuedCount; at++) yield inbox.queuedSlot(at);
  yield* state.sessionOf(inbox.number)?.copies?.values() ?? [];
}

/** Reads every record and every retained value. It holds one partition's state at a time, and no payloads. */
export async function* inspect(
  store: ReadableStore,
  onBytes: (bytes: number) => void,
): AsyncGenerator<Inspection> {
  const values = new Map<string, ValueState>();
  await store.retained.scan({
    onEntry(entry) {
      onBytes(entry.value.length);
      values.set(entry.key, stateOf(entry));
    },
    onRemoval: (key) => values.set(key, "removed"),
  });
  for (const [partition, log] of store.journals.entries()) {
    const end = Math.max(store.ends[partition]!, (await log.usage()).lastRevision);
    const survey = await Survey.of(log, end, onBytes);
    // After the survey, so that it needs nothing which an owner trimmed before we came to it.
    const loaded = await Loader.ifWhole(log, end);
    const source = loaded instanceof Loader ? loaded : await Salvage.of(log, survey);
    const salvage = source instanceof Salvage ? source : undefined;
    if (salvage !== undefined) await relistRetained(store, partition, salvage.state, values);
    const lostRetained = await findLostRetained(store, source, values);
    const { state } = source;
    const { table } = state;
    const lostSlots = new Set<number>();
    for (const slot of table.slots())
      if (!survey.canRead(table.recordOf(slot))) lostSlots.add(slot);
    // What lies before the first record has been trimmed, unless something needs it.
    const trimmed = survey.holes.filter(({ through }) => through < survey.first);
    const inner = survey.holes.filter((hole) => !trimmed.includes(hole));
    const holes = merged([...inner, ...(salvage?.holes ?? []), ...holesOf(state, lostSlots)]);
    yield { partition, log, state, holes, salvage, lostSlots, lostRetained };
  }
}

function stateOf(entry: Entry | undefined): ValueState {
  return readRetained(entry) === undefined ? "damaged" : "whole";
}

/** In a store that is in use, a value may have been written or cleared since the bucket was read. */
async function findLostRetained(
  { retained: bucket }: ReadableStore,
  source: Loader | Salvage,
  values: ReadonlyMap<string, ValueState>,
): Promise<string[]> {
  const inBucket = (key: string): number | undefined =>
    revisionInBucket(source.state.retained, key);
  const suspects = new Map<string, number>();
  for (const key of source.state.retained.byKey.keys()) {
    const revision = inBucket(key);
    if (revision === undefined || (values.get(key) ?? "damaged") !== "damaged") continue;
    if (stateOf(await bucket.get(key)) === "damaged") suspects.set(key, revision);
  }
  if (suspects.size > 0 && source instanceof Loader) await source.catchUp();
  return [...suspects.keys()].filter((key) => inBucket(key) === suspects.get(key));
}

/** A value names its own topic, so one whose listing was in a lost record can be listed again. */
async function relistRetained(
  { retained: bucket, journals }: ReadableStore,
  partition: number,
  state: PartitionState,
  values: ReadonlyMap<string, ValueState>,
): Promise<void> {
  const { byKey, unwritten } = state.retained;
  for (const [key, found] of values) {
    if (found !== "whole" || byKey.has(key) || unwritten.values.has(key)) continue;
    const entry = partitionOf(key, journals.length) === partition && (await bucket.get(key));
    if (!entry) continue;
    state.retain(key, state.revision + 1, entry.value);
    unwritten.onWritten(key, state.revision);
  }
}

function holesOf({ table }: PartitionState, slots: ReadonlySet<number>): Hole[] {
  const records = new Set([...slots].map((slot) => table.recordOf(slot)));
  records.delete(0);
  return [...records].map((record) => ({ from: record, through: record, cause: "missing" }));
}

function merged(holes: Hole[]): Hole[] {
  const all: Hole[] = [];
  for (const hole of holes.sort((a, b) => a.from - b.from)) {
    const last = all.at(-1);
    if (last === undefined || hole.from > last.through + (last.cause === hole.cause ? 1 : 0))
      all.push(hole);
    else all[all.length - 1] = { ...last, through: Math.max(last.through, hole.through) };
  }
  return all;
}
