import { expect, test } from "vitest";
import { backlogsOf, inspectAll, rebuilt } from "../backup/memory-store.testing.ts";
import { decodePiece, RecordKind } from "../log/record.ts";
import { MemoryStream } from "../memory-stream.testing.ts";
import { retainedKey, subscriptionOf } from "../owner/edge.testing.ts";
import { startRig, type Rig } from "../owner/rig.testing.ts";
import type { Entry } from "../ports.ts";
import { hasLoss } from "./inspect.ts";

type Harm = (entry: Entry) => Entry[];

const remove: Harm = () => [];
const flip: Harm = (entry) => {
  const value = Buffer.from(entry.value);
  value[value.length - 1]! ^= 1;
  return [{ ...entry, value }];
};

function copyOf(stream: MemoryStream, harm: Harm = (entry) => [entry]) {
  const { name, lastRevision, entries } = stream;
  return Object.assign(new MemoryStream(name), { lastRevision, entries: entries.flatMap(harm) });
}

function harmed({ log, buckets }: Rig, harm: Harm, ...revisions: number[]) {
  const journal = copyOf(log, (entry) =>
    revisions.includes(entry.revision) ? harm(entry) : [entry],
  );
  return { journals: [journal], retained: buckets.retained, ends: [0] };
}

const revisionsOf = ({ log }: Rig, kind: number) =>
  log.entries
    .filter((entry) => decodePiece(entry, "").kind === kind)
    .map(({ revision }) => revision);

const holding = ({ log }: Rig, text: string) =>
  log.entries.find(({ value }) => value.includes(text))!.revision;

async function snapshot(rig: Rig) {
  await rig.result(rig.partition.journal.writeSnapshot().then((each) => each.complete()));
}

/** Each new owner hands out the lowest free slots, so the two sessions keep taking each other's. */
async function busyHistory() {
  const rig = await startRig();
  const inboxes = { lamp: await rig.addSession("lamp"), door: await rig.addSession("door") };
  const sent = { lamp: [] as string[], door: [] as string[] };
  const finishedCount = { lamp: 0, door: 0 };
  for (let round = 0; round < 6; round++) {
    for (const key of round % 2 ? (["lamp", "door"] as const) : (["door", "lamp"] as const)) {
      for (const part of "ab") {
        sent[key].push(`<${key} ${round}${part}>`);
        await rig.answer(rig.edge.append(sent[key].at(-1)!, [inboxes[key]]));
      }
      await rig.answer(rig.edge.finish(inboxes[key], finishedCount[key]++));
    }
    if (round === 2) await snapshot(rig);
    await rig.replaceOwner();
  }
  const waiting = { lamp: sent.lamp.slice(6), door: sent.door.slice(6) };
  return { rig, sent, waiting };
}

test.for([
  ["missing", remove],
  ["damaged", flip],
] as const)(
  "whichever record is %s, it is named, and no other message is lost or misdelivered",
  async ([cause, harm]) => {
    const { rig, sent, waiting } = await busyHistory();
    expect(await backlogsOf(harmed(rig, harm))).toEqual(waiting);

    // Without its first record, a journal looks trimmed.
    for (const { revision, value } of rig.log.entries.slice(1)) {
      const store = harmed(rig, harm, revision);
      const [found] = await inspectAll(store);
      const backlogs = await backlogsOf(await rebuilt(store, 2));

      expect(found!.holes).toEqual([{ from: revision, through: revision, cause }]);
      for (const key of ["lamp", "door"] as const) {
        const backlog = backlogs[key]!;
        expect(backlog).toEqual(sent[key].filter((text) => backlog.includes(text)));
        const lost = waiting[key].filter((text) => !backlog.includes(text));
        expect(lost).toEqual(waiting[key].filter((text) => value.includes(text)));
        if (lost.length > 0) expect(hasLoss(found!)).toBe(true);
      }
    }
  },
);

test("a journal that NATS has cut short is told from a whole one by its mark", async () => {
  const { rig } = await busyHistory();
  const end = rig.log.lastRevision;
  const store = harmed(rig, remove, end - 1, end);
  store.journals[0]!.lastRevision = end - 2;

  const [found] = await inspectAll({ ...store, ends: [end] });

  expect(found!.holes).toEqual([{ from: end - 1, through: end, cause: "missing" }]);
  expect(found!.salvage!.sureBefore.size).toBe(2);
});

/** The sessions began before the journal's front, so only the snapshot knows them. */
async function trimmedHistory() {
  const rig = await startRig();
  const lamp = await rig.addSession("lamp");
  const record = subscriptionOf("a");
  await rig.answer(rig.edge.command({ name: "saveSubscription", inbox: lamp, text: "a", record }));
  await rig.answer(rig.edge.retain("state", "<on>"));
  await rig.until(() => rig.partition.state.unwritten.retained.values.size === 0);
  await rig.answer(rig.edge.append("<before>", [lamp]));
  await snapshot(rig);
  await rig.log.trim(holding(rig, "<before>"));
  await rig.answer(rig.edge.append("<after>", [lamp]));
  await rig.answer(rig.edge.append("<new>", [await rig.addSession("door")]));
  return rig;
}

test("a waiting message's record behind the snapshot costs that message alone", async () => {
  const rig = await trimmedHistory();
  const store = harmed(rig, remove, holding(rig, "<before>"));

  const [found] = await inspectAll(store);
  const [after] = await inspectAll(await rebuilt(store, 1));

  expect([found!.salvage, found!.lostSlots.size, found!.holes.length]).toEqual([undefined, 1, 1]);
  expect(await backlogsOf(await rebuilt(store, 1))).toEqual({ lamp: ["<after>"], door: ["<new>"] });
  // The message after it keeps its index, and so its packet id.
  expect(after!.state.sessions.get("lamp")!.inbox!.endIndex).toBe(2);
});

test("a snapshot that has lost only its manifest is still used", async () => {
  const rig = await trimmedHistory();

  const store = await rebuilt(harmed(rig, flip, ...revisionsOf(rig, RecordKind.Manifest)), 1);

  expect(await backlogsOf(store)).toEqual({ lamp: ["<before>", "<after>"], door: ["<new>"] });
});

test("without the snapshot, later sessions and the bucket's retained values are kept", async () => {
  const rig = await trimmedHistory();
  const store = harmed(rig, flip, ...revisionsOf(rig, RecordKind.Snapshot));

  const [found] = await inspectAll(store);
  const after = await rebuilt(store, 1);

  expect(found!.salvage!.orphanCount).toBe(1);
  expect(await backlogsOf(after)).toEqual({ door: ["<new>"] });
  expect([...(await inspectAll(after))[0]!.state.retained.byKey.keys()]).toEqual([
    retainedKey("state"),
  ]);
  expect(after.retained.entries[0]!.value.includes("<on>")).toBe(true);
});

test.for([
  ["missing", remove],
  [
    "damaged in its payload",
    (entry: Entry) => [
      {
        ...entry,
        value: Buffer.from(entry.value.toString("latin1").replace("<on>", "<no>"), "latin1"),
      },
    ],
  ],
] as const)("a retained value that is %s is named, and left out of a restore", async ([, harm]) => {
  const rig = await trimmedHistory();
  const store = { ...harmed(rig, remove), retained: copyOf(rig.buckets.retained, harm) };

  const [found] = await inspectAll(store);
  const [after] = await inspectAll(await rebuilt(store, 1));

  expect(found!.lostRetained).toEqual([retainedKey("state")]);
  expect([hasLoss(after!), after!.state.retained.byKey.size]).toEqual([false, 0]);
});

test("a store that is cleaned and changed while it is read is not taken for damaged", async () => {
  const rig = await trimmedHistory();
  const lamp = rig.partition.state.sessions.get("lamp")!.inbox!.number;
  const busy = (stream: MemoryStream, meanwhile: () => Promise<void>): MemoryStream => {
    const scan: MemoryStream["scan"] = async (options) => {
      Reflect.deleteProperty(view, "scan");
      await meanwhile();
      await stream.scan(options);
    };
    const view = Object.assign(Object.create(stream), { scan });
    return view;
  };
  const journal = busy(rig.log, async () => {
    await rig.answer(rig.edge.retain("other", "<new value>"));
    await rig.answer(rig.edge.append("x".repeat(100_000), [lamp]));
    const end = rig.log.lastRevision;
    rig.edge.finish(lamp, 2);
    await rig.until(() => rig.log.entries[0]!.revision > end);
    await rig.until(() => rig.partition.state.unwritten.retained.values.size === 0);
    await rig.result(rig.partition.journal.flushed());
  });

  const [found] = await inspectAll({
    journals: [journal],
    retained: rig.buckets.retained,
    ends: [0],
  });

  expect([found!.holes, hasLoss(found!), found!.state.retained.byKey.size]).toEqual([[], false, 2]);
});
