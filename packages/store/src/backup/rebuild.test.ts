import { expect, test } from "vitest";
import { partitionOf } from "@dunlin/topic";
import { deliveryOptions } from "@dunlin/wire";
import type { ReadableStore } from "../damage/inspect.ts";
import {
  groupOf,
  messageOf,
  retainedKey,
  sessionOf,
  subscriptionOf,
} from "../owner/edge.testing.ts";
import { encodeRetained } from "../retained.ts";
import { parseEntries } from "../state/entry-reader.ts";
import { snapshotOf } from "../state/snapshot.ts";
import {
  bytesIn,
  emptyStore,
  inspectAll,
  newScope,
  openJournal,
  rebuilt,
} from "./memory-store.testing.ts";

const NAMES = Array.from({ length: 12 }, (_, at) => `device ${at}`);
const ENDED = 999;

/** Three partitions, whose inboxes and slots have the same numbers, with something of every kind. */
async function fullStore() {
  const [scope, store] = [newScope(), emptyStore(3)];
  const journals = await Promise.all(store.journals.map((log) => openJournal(scope, log)));
  const journalOf = (key: string) => journals[partitionOf(key, journals.length)]!;
  const inboxOf = (key: string) => journalOf(key).state.sessions.get(key)!.inbox!.number;
  const append = (key: string, text: string, inboxes: number[]) => {
    const { entries, state } = journalOf(key);
    const slot = state.table.freeSlot();
    entries.message(slot, Buffer.from(text));
    const options = deliveryOptions(2, true, [text.length]);
    const origin = { series: text, number: 7, floor: 0 };
    entries.enqueue(
      slot,
      origin,
      inboxes.map((inbox) => ({ inbox, options })),
    );
    journalOf(key).apply();
  };

  for (const key of NAMES) {
    const journal = journalOf(key);
    const inbox = journal.state.revision + 1;
    const replay = { doneThrough: 0, open: [[9, "k", 1, 0, false]] };
    journal.change({
      kind: "session",
      key,
      revision: inbox,
      record: sessionOf(key, { inbox, replay }),
    });
    journal.change({
      kind: "subscription",
      inbox,
      revision: inbox + 1,
      text: key,
      record: subscriptionOf(key),
    });
    for (const text of "abcxd")
      append(key, `${key} ${text}`.padEnd(text === "d" ? 40_000 : 0), [inbox]);
    journal.entries.finish(inbox, 1);
    journal.entries.release(inbox, 0);
    journal.entries.expire(inbox, 3, 1, 1);
    journal.entries.miss(inbox, key.length);
    const slot = journal.state.table.freeSlot();
    journal.entries.message(slot, Buffer.from(`copy for ${key}`));
    journal.change({ kind: "copy", inbox, packetId: 9, slot });
  }
  for (const key of ["crew", "gang", "team"]) {
    const journal = journalOf(key);
    const inbox = journal.state.revision + 1;
    const record = { ...groupOf(key), inbox, fromALaterRelease: key };
    journal.change({ kind: "group", key, revision: inbox, record });
    NAMES.forEach((session, index) => {
      append(key, `${key} job ${index}`, [inbox]);
      const member = index === 0 ? ENDED : inboxOf(session);
      const assignee = { session, inbox: member, subscriptionId: 0, retain: false };
      journal.change({ kind: "assignee", inbox, index, assignee });
    });
  }
  for (const [at, topic] of NAMES.entries()) {
    const [key, value] = [
      retainedKey(topic),
      encodeRetained({ tenant: "acme", message: messageOf(topic, topic) }),
    ];
    const [journal, revision] = [journalOf(key), journalOf(key).state.revision + 1];
    journal.entries.retain(key, revision, value);
    journal.apply();
    if (at % 2 === 0) continue;
    await store.retained.compareAndSet(key, value, 0);
    journal.change({ kind: "written", bucket: "retained", keys: [[key, revision]] });
  }
  for (const journal of journals) {
    const sessions = [...journal.state.sessions];
    append(
      sessions[0]![0],
      "to all",
      sessions.map(([key]) => inboxOf(key)),
    );
    await journal.flushed();
  }
  scope.end();
  return store;
}

/** All that the snapshots hold, with each inbox's number replaced by its key and each slot by its bytes. */
async function contentsOf(store: ReadableStore): Promise<string[]> {
  const all = await inspectAll(store);
  const lines: string[] = [];
  const keyOf = (partition: number, inbox: number) =>
    all[partition]!.state.inboxes.get(inbox)?.key ?? "none";
  for (const found of all) {
    const messages = new Map([[0, "released"]]);
    for (const entry of [...snapshotOf(found.state)].flatMap(parseEntries)) {
      const kind = "change" in entry ? entry.change.kind : entry.kind;
      if (kind === "Location")
        messages.set(entry.slot, (await bytesIn(found, entry.slot)).toString());
      if (["Location", "revision", "unannounced", "written"].includes(kind)) continue;
      const line = JSON.stringify(entry, function (name, value) {
        const partition = this.session ? partitionOf(this.session, all.length) : found.partition;
        if (name === "bytes") return undefined;
        if (name === "inbox") return keyOf(partition, value);
        return name === "slot" ? messages.get(value) : value;
      });
      lines.push(line);
    }
    for (const key of found.state.retained.byKey.keys())
      lines.push(`${key} ${(await store.retained.get(key))?.value.toString("hex")}`);
  }
  return lines.sort();
}

test.for([1, 2, 3, 12])("all that three partitions hold is the same in %i", async (count) => {
  const before = await fullStore();
  const expected = await contentsOf(before);
  for (const kind of [
    "missed",
    "expired",
    "origins",
    "copy",
    "assignee",
    "retainedTopic",
    "fromALaterRelease",
  ])
    expect(expected.join()).toContain(`"${kind}"`);

  const after = await rebuilt(before, count);

  expect(await contentsOf(after)).toEqual(expected);
  const revisionBefore = Math.max(...(await inspectAll(before)).map(({ state }) => state.revision));
  for (const { partition, state, holes, salvage } of await inspectAll(after)) {
    expect([holes, salvage]).toEqual([[], undefined]);
    for (const key of [
      ...state.sessions.keys(),
      ...state.groups.keys(),
      ...state.retained.byKey.keys(),
    ])
      expect(partitionOf(key, count)).toBe(partition);
    // The next inbox is numbered by the next revision.
    expect(state.revision).toBeGreaterThanOrEqual(
      Math.max(revisionBefore, ...state.inboxes.keys()),
    );
  }
});

test("a message for several inboxes of one new partition is stored once there", async () => {
  const split = await rebuilt(await rebuilt(await fullStore(), 1), 2);

  const copies = split.journals.map(
    ({ entries }) =>
      Buffer.concat(entries.map(({ value }) => value))
        .toString("latin1")
        .split("\x06to all").length - 1,
  );

  // Each of the three old partitions had a copy of its own.
  expect(Math.max(...copies)).toBeLessThanOrEqual(3);
  expect(Math.min(...copies)).toBeGreaterThan(0);
});
