import { EntryWriter } from "./entries.ts";
import type { Inbox } from "./inbox.ts";
import type { PartitionState, StoredSession } from "./state.ts";

const PART_BYTES = 256 * 1024;
const ITEMS_EACH_ENTRY = 16_384;
const NOTHING = Buffer.alloc(0);

/** Entries that make this state from an empty one. Messages stay where they lie in the journal. */
export function snapshotOf(state: PartitionState): Buffer[] {
  const snapshot = new Snapshot();
  const { table, retained, unwritten } = state;
  snapshot.next.change({ kind: "revision", revision: state.revision });
  table.forEach((slot) =>
    snapshot.next.location(slot, table.recordOf(slot), table.offsetOf(slot), table.sizeOf(slot)),
  );
  for (const [key, session] of state.sessions) snapshot.addSession(key, session);
  for (const [key, { revision, record, inbox }] of state.groups) {
    snapshot.next.change({ kind: "group", key, revision, record });
    snapshot.addInbox(inbox!);
    if (!unwritten.groups.values.has(key))
      snapshot.next.change({ kind: "written", bucket: "groups", keys: [[key, revision]] });
  }
  // A group that has ended, and may still be in the bucket.
  for (const [key, { revision }] of unwritten.groups.values) {
    if (!state.groups.has(key))
      snapshot.next.change({ kind: "group", key, revision, record: null });
  }
  for (const [key, topic] of retained.byKey) {
    if (!unwritten.retained.values.has(key))
      snapshot.next.change({ kind: "retainedTopic", key, topic });
  }
  for (const [key, { revision, value }] of unwritten.retained.values) {
    snapshot.next.retain(key, revision, value);
  }
  for (const route of state.unannounced.values())
    snapshot.next.change({ kind: "unannounced", route });
  for (const [edge, { highest, results }] of state.edges) {
    for (const [number, bytes] of results) snapshot.next.batch(edge, number, 0, bytes);
    snapshot.next.batch(edge, highest, 0, NOTHING);
  }
  return snapshot.finish();
}

class Snapshot {
  private readonly parts: Buffer[] = [];
  private readonly entries = new EntryWriter();

  /** Where the next entry goes. */
  get next(): EntryWriter {
    if (this.entries.bytes.size >= PART_BYTES) this.parts.push(this.entries.bytes.take());
    return this.entries;
  }

  addSession(key: string, session: StoredSession): void {
    this.next.change({ kind: "session", key, revision: session.revision, record: session.record });
    if (session.inbox === undefined) return;
    const inbox = session.inbox.number;
    for (const [text, record] of session.subscriptions ?? []) {
      this.next.change({ kind: "subscription", inbox, revision: 0, text, record });
    }
    for (const [packetId, slot] of session.copies ?? []) {
      this.next.change({ kind: "copy", inbox, packetId, slot });
    }
    this.addInbox(session.inbox);
  }

  addInbox(source: Inbox): void {
    const { number: inbox, queuedCount, nextIndex, seen } = source;
    let end = 0;
    for (const { index, slot, options, assignee } of source.open) {
      if (index > end) this.next.skip(inbox, end, index);
      this.next.items(inbox, 1);
      this.entries.item(slot, options);
      if (assignee !== undefined) this.next.change({ kind: "assignee", inbox, index, assignee });
      end = index + 1;
    }
    if (nextIndex > end) this.next.skip(inbox, end, nextIndex);
    for (let at = 0; at < queuedCount; at++) {
      if (at % ITEMS_EACH_ENTRY === 0)
        this.next.items(inbox, Math.min(ITEMS_EACH_ENTRY, queuedCount - at));
      this.entries.item(source.queuedSlot(at), source.queuedOptions(at));
    }
    if (seen !== undefined) this.next.change({ kind: "origins", inbox, origins: seen.toStored() });
  }

  finish(): Buffer[] {
    return [...this.parts, this.entries.bytes.take()];
  }
}
