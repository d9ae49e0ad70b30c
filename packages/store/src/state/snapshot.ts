import type { SubscriptionRecord } from "@dunlin/wire";
import { EntryWriter, type Change } from "./entries.ts";
import type { Inbox } from "./inbox.ts";
import type { MessageTable } from "./message-table.ts";
import type { PartitionState, StoredSession } from "./state.ts";

const PART_BYTES = 256 * 1024;
const ITEMS_EACH_ENTRY = 16_384;
const LOCATIONS_EACH_STEP = 1024;
const NOTHING = Buffer.alloc(0);

/** Writes entries, and yields wherever a part may end. */
type Section = Generator<void, void>;

/** A session or a group, as it was at one moment. */
interface Holder {
  readonly change: Change;
  readonly inbox: Inbox | undefined;
  readonly subscriptions?: [text: string, record: SubscriptionRecord][] | undefined;
  readonly copies?: [packetId: number, slot: number][] | undefined;
}

/**
 * Entries that make the state, as it is now, from an empty one. Messages stay where they lie in the
 * journal. Encoding a large state takes seconds, so this call only copies references, and each part
 * is encoded when it is asked for.
 */
export function snapshotOf(state: PartitionState): Iterable<Buffer> {
  const entries = new EntryWriter();
  const { retained, unwritten } = state;
  const holders = Array.from(state.sessions, ([key, session]) => holderOf(key, session));
  const afterHolders: Change[] = [];
  for (const [key, { revision, record, inbox }] of state.groups) {
    holders.push({ change: { kind: "group", key, revision, record }, inbox: inbox!.copy() });
    if (!unwritten.groups.values.has(key))
      afterHolders.push({ kind: "written", bucket: "groups", keys: [[key, revision]] });
  }
  // A group that has ended, and may still be in the bucket.
  for (const [key, { revision }] of unwritten.groups.values) {
    if (!state.groups.has(key)) afterHolders.push({ kind: "group", key, revision, record: null });
  }
  const [topicKeys, topics] = [[...retained.byKey.keys()], [...retained.byKey.values()]];
  const values = new Map(unwritten.retained.values);
  const batches = [...state.edges].flatMap(([edge, { highest, results }]) =>
    [...results, [highest, NOTHING] as const].map(([number, bytes]) => ({ edge, number, bytes })),
  );

  entries.change({ kind: "revision", revision: state.revision });
  return partsOf(entries, [
    writeLocations(entries, state.table.copy()),
    writeHolders(entries, holders),
    forEach(afterHolders, (change) => entries.change(change)),
    forEach(topicKeys.entries(), ([at, key]) => {
      if (!values.has(key)) entries.change({ kind: "retainedTopic", key, topic: topics[at]! });
    }),
    forEach(values, ([key, { revision, value }]) => entries.retain(key, revision, value)),
    forEach([...state.unannounced.values()], (route) =>
      entries.change({ kind: "unannounced", route }),
    ),
    forEach(batches, ({ edge, number, bytes }) => entries.batch(edge, number, 0, bytes)),
  ]);
}

function holderOf(key: string, session: StoredSession): Holder {
  const { revision, record, inbox, subscriptions, copies } = session;
  return {
    change: { kind: "session", key, revision, record },
    inbox: inbox?.copy(),
    subscriptions: subscriptions && [...subscriptions],
    copies: copies && [...copies],
  };
}

function* partsOf({ bytes }: EntryWriter, sections: Section[]): Generator<Buffer> {
  for (const section of sections) {
    while (!section.next().done) if (bytes.size >= PART_BYTES) yield bytes.take();
  }
  if (bytes.size > 0) yield bytes.take();
}

function* forEach<Item>(items: Iterable<Item>, write: (item: Item) => void): Section {
  for (const item of items) yield write(item);
}

function* writeLocations(entries: EntryWriter, table: MessageTable): Section {
  let count = 0;
  for (const slot of table.slots()) {
    const [record, offset] = [table.recordOf(slot), table.offsetOf(slot)];
    entries.location(slot, record, offset, table.sizeOf(slot), table.expiryOf(slot));
    if (++count % LOCATIONS_EACH_STEP === 0) yield;
  }
}

function* writeHolders(entries: EntryWriter, holders: Holder[]): Section {
  for (const { change, inbox: source, subscriptions = [], copies = [] } of holders) {
    yield entries.change(change);
    if (source === undefined) continue;
    const inbox = source.number;
    for (const [text, record] of subscriptions)
      yield entries.change({ kind: "subscription", inbox, revision: 0, text, record });
    for (const [packetId, slot] of copies)
      yield entries.change({ kind: "copy", inbox, packetId, slot });
    yield* writeInbox(entries, source);
  }
}

function* writeInbox(entries: EntryWriter, source: Inbox): Section {
  const { number: inbox, queuedCount, nextIndex, seen, missedCount, drops } = source;
  let end = 0;
  for (const { index, slot, options, assignee } of source.open) {
    if (index > end) entries.skip(inbox, end, index);
    entries.items(inbox, 1);
    entries.item(slot, options);
    if (assignee !== undefined) entries.change({ kind: "assignee", inbox, index, assignee });
    end = index + 1;
    yield;
  }
  if (nextIndex > end) entries.skip(inbox, end, nextIndex);
  for (let from = 0; from < queuedCount; from += ITEMS_EACH_ENTRY) {
    const to = Math.min(from + ITEMS_EACH_ENTRY, queuedCount);
    entries.items(inbox, to - from);
    for (let at = from; at < to; at++)
      entries.item(source.queuedSlot(at), source.queuedOptions(at));
    yield;
  }
  if (seen !== undefined)
    yield entries.change({ kind: "origins", inbox, origins: seen.toStored() });
  if (missedCount > 0) yield entries.change({ kind: "missed", inbox, count: missedCount });
  if (drops !== undefined) yield entries.change({ kind: "drops", inbox, added: drops });
}
