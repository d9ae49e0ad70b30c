import { expect, test } from "vitest";
import { Status } from "@dunlin/wire";
import { StoreRefusal } from "../ports.ts";
import { sessionOf } from "./edge.testing.ts";
import { startRig, type Rig } from "./rig.testing.ts";

const OWNER = { edge: "edge", rosterRevision: 1, claim: 1 };

function fill(rig: Rig): void {
  rig.intercept = (each) =>
    each.method === "append" ? Promise.reject(new StoreRefusal("no space")) : each.run();
}

async function makeRoom(rig: Rig): Promise<void> {
  rig.intercept = (each) => each.run();
  await rig.until(() => rig.partition.journal.stall === undefined);
}

/** A new owner on a full disk, with a connected session that has two messages. */
async function startStalled() {
  const rig = await startRig();
  const save = (key: string, revision: number, record: object | null) =>
    rig.answer(rig.edge.command({ name: "saveSession", key, revision, record }));
  const { revision: lamp } = await save("lamp", 0, { ...sessionOf("lamp"), owner: OWNER });
  for (const text of ["a", "b"]) await rig.answer(rig.edge.append(text, [lamp]));
  fill(rig);
  await rig.replaceOwner();
  const clean = (key: string, more = {}) => ({
    ...sessionOf(key),
    state: undefined,
    owner: OWNER,
    ...more,
  });
  return { rig, lamp, save, clean, record: rig.partition.state.sessions.get("lamp")!.record };
}

test("a refused record stops the owner, which has kept just the unanswered batches", async () => {
  const rig = await startRig();
  const lamp = await rig.addSession("lamp");
  fill(rig);

  const sent = rig.edge.append("m", [lamp]);
  await rig.until(() => rig.errors.length > 0);

  expect(rig.errors.splice(0)).toEqual([expect.any(StoreRefusal)]);
  expect([sent.result, rig.partition.unanswered.length]).toEqual([undefined, 1]);
});

test("a stalled owner refuses whatever must be on disk, and still gives what is", async () => {
  const { rig, lamp, save, clean, record } = await startStalled();
  const { edge } = rig;

  const results = [
    await rig.answer(edge.append("c", [lamp])),
    await rig.answer(
      edge.command({ name: "saveSubscription", inbox: lamp, text: "t", record: null }),
    ),
    await save("new", 0, { ...sessionOf("new"), owner: OWNER }),
    await save("lamp", lamp, record),
    await save("lamp", lamp, clean("lamp")),
  ];

  expect(results.map(({ status }) => status)).toEqual(results.map(() => Status.Refused));
  expect(await rig.read(lamp)).toEqual(["a", "b"]);
});

test("it answers clean sessions and departures at once, and stores them when it can", async () => {
  const { rig, lamp, save, clean, record } = await startStalled();
  const { bytes } = rig.log;

  rig.edge.finish(lamp, 0);
  expect((await save("clean", 0, clean("clean"))).status).toBe(Status.Done);
  expect((await save("lamp", lamp, { ...record, owner: undefined })).status).toBe(Status.Done);
  expect(rig.log.bytes).toBe(bytes);
  await makeRoom(rig);
  await rig.replaceOwner();

  const { sessions } = rig.partition.state;
  expect([sessions.has("clean"), sessions.get("lamp")!.record.owner]).toEqual([true, undefined]);
  expect(await rig.read(lamp)).toEqual(["b"]);
  expect((await rig.answer(rig.edge.append("c", [lamp]))).status).toBe(Status.Done);
});

test("what it keeps in memory is bounded, and clients may leave past the bound", async () => {
  const { rig, lamp, save, clean } = await startStalled();
  const { journal } = rig.partition;
  const before = journal.producedBytes;
  for (let count = 0; count < 100; count++) await rig.answer(rig.edge.append("m", [lamp]));
  expect(journal.producedBytes).toBe(before);

  const will = { message: "x".repeat(2 ** 20), delaySeconds: 0 };
  const results = [];
  for (let at = 0; at < 10; at++) results.push(await save(`c${at}`, 0, clean(`c${at}`, { will })));

  expect(results.filter(({ status }) => status === Status.Done)).toHaveLength(8);
  expect((await save("c0", results[0]!.revision, null)).status).toBe(Status.Done);
});
