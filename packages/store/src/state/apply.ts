import type { ByteReader } from "@dunlin/protocol";
import { expiryOfParcel, FormatError, readJson, readOptions, readOrigin } from "@dunlin/wire";
import { EntryKind, type Change } from "./entries.ts";
import type { PartitionState } from "./state.ts";

/** Applies the rest of a record's entries. The reader's offsets must be those within the record. */
export function applyEntries(state: PartitionState, reader: ByteReader, record: number): void {
  while (reader.remaining > 0) applyEntry(state, reader, record);
}

function applyEntry(state: PartitionState, reader: ByteReader, record: number): void {
  const kind = reader.u8();
  if (kind === EntryKind.Change) {
    const start = reader.at;
    return applyChange(state, readJson(reader) as Change, reader.at - start);
  }
  const subject = reader.uint();
  switch (kind) {
    case EntryKind.Message: {
      const size = reader.uint();
      const offset = reader.skip(size);
      const expiry = Math.ceil(expiryOfParcel(reader.bytes, offset, offset + size) / 1000);
      return state.table.locate(subject, record, offset, size, expiry < 2 ** 32 ? expiry : 0);
    }
    case EntryKind.Enqueue: {
      const origin = readOrigin(reader);
      const expiry = state.table.expiryOf(subject);
      for (let left = reader.uint(); left > 0; left--) {
        const inbox = state.inboxes.get(reader.uint())!;
        inbox.push(subject, readOptions(reader));
        if (expiry > 0) state.noteExpiry(inbox, expiry);
        if (origin !== undefined) state.noteOrigin(inbox, origin);
      }
      return;
    }
    case EntryKind.Finish:
      return state.inboxes.get(subject)!.finish(reader.uint());
    case EntryKind.Release:
      return state.inboxes.get(subject)!.release(reader.uint());
    case EntryKind.Skip:
      return state.inboxes.get(subject)!.skip(reader.uint(), reader.uint());
    case EntryKind.Miss: {
      const [inbox, count] = [state.inboxes.get(subject)!, reader.uint()];
      inbox.missedCount += count;
      return state.addDrops(inbox, [{ reason: "inbox_full", count, lastAtMs: reader.uint() }]);
    }
    case EntryKind.Expire: {
      const [inbox, lastIndex, count] = [state.inboxes.get(subject)!, reader.uint(), reader.uint()];
      inbox.remove(lastIndex + 1 - count, lastIndex + 1);
      return state.addDrops(inbox, [{ reason: "expired", count, lastAtMs: reader.uint() }]);
    }
    case EntryKind.Retain:
      return state.retain(reader.text(), subject, ownCopy(reader.sized()));
    case EntryKind.Batch: {
      const floor = reader.uint();
      return state.noteBatch(reader.text(), subject, floor, ownCopy(reader.sized()));
    }
    case EntryKind.Location:
    case EntryKind.ExpiringLocation: {
      const [at, offset, size] = [reader.uint(), reader.uint(), reader.uint()];
      const expiry = kind === EntryKind.Location ? 0 : reader.uint();
      return state.table.locate(subject, at, offset, size, expiry);
    }
    case EntryKind.Items: {
      const inbox = state.inboxes.get(subject)!;
      for (let left = reader.uint(); left > 0; left--) {
        const slot = reader.uint();
        inbox.push(slot, readOptions(reader));
        const expiry = state.table.expiryOf(slot);
        if (expiry > 0) state.noteExpiry(inbox, expiry);
      }
      return;
    }
    default:
      throw new FormatError(`record ${record} has an entry of unknown kind ${kind}`);
  }
}

function applyChange(state: PartitionState, change: Change, bytes: number): void {
  if ("revision" in change) state.revision = Math.max(state.revision, change.revision);
  switch (change.kind) {
    case "session":
      return state.saveSession(change.key, change.revision, change.record, bytes);
    case "group":
      return state.saveGroup(change.key, change.revision, change.record, bytes);
    case "subscription":
      return state.saveSubscription(change.inbox, change.revision, change.text, change.record);
    case "copy":
      return state.keepCopy(change.inbox, change.packetId, change.slot);
    case "assignee":
      return void (state.inboxes.get(change.inbox)!.find(change.index)!.assignee = change.assignee);
    case "missed":
      return void (state.inboxes.get(change.inbox)!.missedCount = change.count);
    case "drops":
      return state.addDrops(state.inboxes.get(change.inbox)!, change.added);
    case "announced":
      return state.markAnnounced(change.throughRevision);
    case "written":
      return change.keys.forEach((each) => state.unwritten[change.bucket].onWritten(...each));
    case "edgeLeft":
      return void state.edges.delete(change.edge);
    case "revision":
      return;
    case "origins":
      return state.restoreOrigins(state.inboxes.get(change.inbox)!, change.origins);
    case "retainedTopic":
      return state.retained.list(change.key, change.topic);
    case "unannounced":
      return state.markUnannounced(change.route);
    default:
      throw new FormatError(`the journal has a change of unknown kind ${(change as Change).kind}`);
  }
}

/** A view would keep its whole record in memory. */
function ownCopy(view: Buffer): Buffer {
  return Buffer.from(view);
}
