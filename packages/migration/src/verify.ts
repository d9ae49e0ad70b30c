import { StartupError, type Clock } from "@dunlin/runtime";
import {
  Loader,
  MessageReader,
  NO_SLOT,
  RecordCache,
  slotsByRecord,
  type Inbox,
  type PartitionState,
} from "@dunlin/store";
import { FormatError } from "@dunlin/wire";
import type { Draft } from "./draft.ts";
import { checksumOf, Tally } from "./tally.ts";

const RECORDS_EACH_STEP = 8;

/** Loads a draft from NATS as its owner will, reads every message back, and compares. */
export async function verify(clock: Clock, draft: Draft, coveredThrough: number): Promise<void> {
  let fault: string;
  try {
    const state = await Loader.ofUnfinished(draft.log, coveredThrough);
    const found = tallyOf(state, await readChecksums(clock, draft, state));
    const kind = found.findDifference(draft.expected);
    if (kind === undefined) return;
    fault = `its ${kind} differ`;
  } catch (error) {
    if (!(error instanceof FormatError)) throw error;
    fault = error.message;
  }
  throw new StartupError(
    `The migration stopped with nothing removed, since ${draft.log.name} does not hold what release 0.1 stored: ${fault}.`,
  );
}

/** By slot. */
async function readChecksums(
  clock: Clock,
  { log, journal }: Draft,
  { table }: PartitionState,
): Promise<Uint32Array> {
  const due = await slotsByRecord(clock, table);
  const lastSlot = due.reduce((last, [, slots]) => Math.max(last, slots.at(-1)!), NO_SLOT);
  const checksums = new Uint32Array(lastSlot + 1);
  const reader = new MessageReader(log, journal, new RecordCache(0));
  const read = async ([record, slots]: [number, number[]]): Promise<void> => {
    const bytes = await reader.load(record);
    if (bytes === undefined) throw new FormatError(`it lacks record ${record}`);
    for (const slot of slots) {
      const offset = table.offsetOf(slot);
      checksums[slot] = checksumOf(bytes.subarray(offset, offset + table.sizeOf(slot)));
    }
  };
  for (let at = 0; at < due.length; at += RECORDS_EACH_STEP)
    await Promise.all(due.slice(at, at + RECORDS_EACH_STEP).map(read));
  return checksums;
}

function tallyOf(state: PartitionState, checksums: Uint32Array): Tally {
  const tally = new Tally();
  for (const [key, { revision, record, inbox, subscriptions, copies }] of state.sessions) {
    tally.session(key, revision, record);
    for (const each of subscriptions?.values() ?? []) tally.subscription(inbox!.number, each);
    for (const [packetId, slot] of copies ?? [])
      tally.copy(inbox!.number, packetId, checksums[slot]!);
  }
  for (const [key, { record }] of state.groups) tally.group(key, record);
  for (const inbox of state.inboxes.values()) tallyInbox(tally, inbox, checksums);
  for (const [key, topic] of state.retained.byKey) tally.retainedTopic(key, topic);
  return tally;
}

function tallyInbox(tally: Tally, inbox: Inbox, checksums: Uint32Array): void {
  const { number, nextIndex } = inbox;
  tally.inbox(number, inbox.endIndex, inbox.seen);
  for (const { index, options, assignee, slot } of inbox.open)
    tally.message(number, index, options, assignee, checksums[slot]!);
  for (let at = 0; at < inbox.queuedCount; at++) {
    const checksum = checksums[inbox.queuedSlot(at)]!;
    tally.message(number, nextIndex + at, inbox.queuedOptions(at), undefined, checksum);
  }
}
