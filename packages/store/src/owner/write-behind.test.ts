import { expect, test } from "vitest";
import { deferred } from "@dunlin/runtime";
import { Status } from "@dunlin/wire";
import { StoreRefusal } from "../ports.ts";
import { decodeRetained } from "../retained.ts";
import { groupOf, retainedKey } from "./edge.testing.ts";
import { never, startRig, type Rig } from "./rig.testing.ts";

const valuesIn = ({ buckets }: Rig) =>
  buckets.retained.entries.map(({ key, value }) =>
    decodeRetained(key, value).message.payload.toString(),
  );

const written = (rig: Rig) =>
  rig.until(() =>
    Object.values(rig.partition.state.unwritten).every(({ values }) => values.size === 0),
  );

test("a value is answered from the journal, and only the newest reaches the bucket", async () => {
  const rig = await startRig();

  for (let count = 1; count <= 100; count++) await rig.answer(rig.edge.retain("lamp", `${count}`));
  expect(valuesIn(rig)).toEqual([]);
  await written(rig);

  expect([valuesIn(rig), rig.buckets.retained.lastRevision]).toEqual([["100"], 1]);
});

test("P11 every older revision is erased, oldest first, and a cleared topic leaves none", async () => {
  const rig = await startRig();
  for (const revision of [0, 1, 2])
    await rig.buckets.retained.compareAndSet(retainedKey("lamp"), Buffer.from("left"), revision);
  const erased: unknown[] = [];
  rig.intercept = (each) => (each.method === "erase" && erased.push(each.args[0]), each.run());

  rig.edge.retain("lamp", "on");
  await written(rig);
  expect(valuesIn(rig)).toEqual(["on"]);
  rig.edge.retain("lamp", "");
  await written(rig);

  expect([valuesIn(rig), erased]).toEqual([[], [1, 2, 3, 4]]);
});

test("the bucket gets nothing that the journal has not stored", async () => {
  const rig = await startRig();
  rig.intercept = (each) => (each.method === "append" ? never() : each.run());

  rig.edge.retain("lamp", "on");
  await rig.clock.advance(10_000);

  expect(valuesIn(rig)).toEqual([]);
});

test("a value that comes while an older one is being written is written too", async () => {
  const rig = await startRig();
  rig.edge.retain("lamp", "old");
  rig.intercept = (each) => {
    if (each.method === "compareAndSet" && each.args[2] === 0) rig.edge.retain("lamp", "new");
    return each.run();
  };

  await written(rig);

  expect(valuesIn(rig)).toEqual(["new"]);
});

test.for(["compareAndSet", "erase"])(
  "the next owner finishes what was stopped at %s, and a late copy undoes nothing",
  async (method) => {
    const rig = await startRig();
    rig.edge.retain("lamp", "first");
    await written(rig);
    let late: (() => Promise<unknown>) | undefined;
    rig.intercept = (each) =>
      each.method === method && !late ? ((late = () => each.run()), never()) : each.run();
    rig.edge.retain("lamp", "second");
    await rig.until(() => late !== undefined);

    await rig.replaceOwner();
    await written(rig);
    expect(valuesIn(rig)).toEqual(["second"]);
    rig.edge.retain("lamp", "third");
    await written(rig);
    await late!();

    expect(valuesIn(rig)).toEqual(["third"]);
  },
);

test("past 8 MiB unwritten, publishers are told to wait until the bucket has taken some", async () => {
  const rig = await startRig();
  const stall = deferred();
  rig.intercept = (each) =>
    each.method === "compareAndSet" ? stall.promise.then(() => each.run()) : each.run();
  const statuses = [];
  for (let count = 0; count < 9; count++)
    statuses.push((await rig.answer(rig.edge.retain(`t${count}`, "x".repeat(1e6)))).status);
  expect(statuses).toEqual([...Array<number>(8).fill(Status.Done), Status.Crowded]);
  let isRoomy = false;
  void rig.partition.retainedWrites.whenRoomy().then(() => (isRoomy = true));
  await rig.clock.advance(3000);
  expect(isRoomy).toBe(false);

  stall.resolve();

  await rig.until(() => isRoomy);
  expect(rig.buckets.retained.entries).toHaveLength(9);
});

test("a group's cursor is in its bucket for as long as the group lasts", async () => {
  const rig = await startRig();
  let revision = 0;
  async function save(record: ReturnType<typeof groupOf> | null) {
    ({ revision } = await rig.answer(
      rig.edge.command({ name: "saveGroup", key: "g", revision, record }),
    ));
    await written(rig);
    return rig.buckets.groups.entries.map(({ value }) => JSON.parse(value.toString()) as unknown);
  }

  expect(await save(groupOf("g", "ann"))).toMatchObject([{ shareName: "g", cursor: "ann" }]);
  expect(await save(groupOf("g", "bob"))).toMatchObject([{ cursor: "bob" }]);
  await save(groupOf("g", "bob"));
  expect(rig.buckets.groups.lastRevision).toBe(2);
  expect(await save(null)).toEqual([]);
});

test("past its bound, a bucket with no room lets waiters go, and has further values refused", async () => {
  const rig = await startRig();
  rig.intercept = (each) =>
    each.method === "compareAndSet" ? Promise.reject(new StoreRefusal("full")) : each.run();
  const large = "x".repeat(3 * 2 ** 20);
  for (const topic of ["a", "b", "c"]) await rig.answer(rig.edge.retain(topic, large));

  await rig.result(rig.partition.retainedWrites.whenRoomy());

  expect((await rig.answer(rig.edge.retain("d", "on"))).status).toBe(Status.Refused);
  expect((await rig.answer(rig.edge.retain("a", ""))).status).toBe(Status.Done);
  expect((await rig.answer(rig.edge.retain("d", "on"))).status).toBe(Status.Done);
});
