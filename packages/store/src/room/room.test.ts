import { describe, expect, test } from "vitest";
import { isOverTenantLimit, Priority, Status, type StoreLimits } from "@dunlin/wire";
import { startRig, type Rig, type RigOptions } from "../owner/rig.testing.ts";

const [KIB, MIB] = [1024, 1024 * 1024];
const text = (bytes: number) => "x".repeat(bytes);

async function startWith(limits: Partial<StoreLimits>, options?: RigOptions) {
  const rig = await startRig(options);
  rig.room.setLimits({ bytesMax: null, tenants: [], otherTenants: null, ...limits });
  return rig;
}

const statusOf = async (rig: Rig, ...append: Parameters<Rig["edge"]["append"]>) =>
  (await rig.answer(rig.edge.append(...append))).status;

/** Sends to each list of inboxes in turn, until none takes any more. */
async function saturate(rig: Rig, lists: number[][], bytes: number) {
  for (let isTaken = true; isTaken;) {
    const sent = lists.map((inboxes) => rig.edge.append(text(bytes), inboxes));
    await rig.answer(sent.at(-1)!);
    expect(sent.map(({ result }) => result!.status)).not.toContain(Status.Refused);
    isTaken = sent.some(({ result }) => result!.status === Status.Done);
  }
}

async function addSessions(rig: Rig, count: number) {
  const inboxes = [];
  for (let at = 0; at < count; at++) inboxes.push(await rig.addSession(`sleeper${at}`));
  return inboxes;
}

describe("P9 forgotten sessions leave room for healthy ones", () => {
  const cases = [
    ["one, in the store", { bytesMax: 8 * MIB }, 1, false, 16 * KIB],
    ["a thousand with messages of their own", { bytesMax: 16 * MIB }, 1000, false, KIB],
    ["a thousand that share theirs", { bytesMax: 8 * MIB }, 1000, true, 10],
    ["a hundred, in their tenant's limit", { otherTenants: 4 * MIB }, 100, false, KIB],
    ["a thousand, in the matcher's memory", {}, 1000, true, 10],
  ] as const;

  test.for(cases)("%s", async ([, limits, count, isShared, bytes]) => {
    const isMemory = Object.keys(limits).length === 0;
    const rig = await startWith(limits, isMemory ? { memoryBytesMax: 2 * MIB } : {});
    const sleepers = await addSessions(rig, count);

    await saturate(rig, isShared ? [sleepers] : sleepers.map((each) => [each]), bytes);

    expect(rig.room.fullness).toBeLessThan(0.97);
    const [reader, napper] = [await rig.addSession("reader"), await rig.addSession("napper")];
    rig.edge.attach(reader);
    expect(await statusOf(rig, text(100 * KIB), [reader, ...sleepers])).toBe(Status.Done);
    expect(await statusOf(rig, text(100), [napper])).toBe(Status.Done);
    expect((await rig.answer(rig.edge.retain("state", text(KIB)))).status).toBe(Status.Done);
    expect(await rig.read(napper)).toHaveLength(1);
    expect(rig.partition.state.inboxes.get(reader)!.count).toBe(1);
  });

  test.for([
    ["twenty sleepers", 20, false],
    ["five readers that acknowledge nothing", 5, true],
  ] as const)("%s, which fill up one after the other", async ([, count, isRead]) => {
    const rig = await startWith({ bytesMax: 64 * MIB });
    for (const inbox of await addSessions(rig, count)) {
      if (isRead) rig.edge.attach(inbox, 0);
      await saturate(rig, [[inbox]], 32 * KIB);
    }

    const [reader, napper] = [await rig.addSession("reader"), await rig.addSession("napper")];
    rig.edge.attach(reader);
    expect(await statusOf(rig, text(200 * KIB), [reader])).toBe(Status.Done);
    expect(await statusOf(rig, text(KIB), [napper])).toBe(Status.Done);
  });

  test("a reader that keeps up takes a burst of an eighth of the store beside one", async () => {
    const rig = await startWith({ bytesMax: 16 * MIB });
    const [sleeper, reader] = [await rig.addSession("sleeper"), await rig.addSession("reader")];
    await saturate(rig, [[sleeper]], 32 * KIB);
    rig.edge.attach(reader);
    await statusOf(rig, "first", [reader]);
    rig.edge.finish(reader, 0);

    const sent = Array.from({ length: 64 }, () => rig.edge.append(text(32 * KIB), [reader]));

    await rig.answer(sent.at(-1)!);
    expect(new Set(sent.map(({ result }) => result!.status))).toEqual(new Set([Status.Done]));
  });

  test("a lone one gets about a quarter of the limit", async () => {
    const rig = await startWith({ bytesMax: 128 * MIB });
    const inbox = await rig.addSession("sleeper");
    await saturate(rig, [[inbox]], 256 * KIB);
    expect(rig.partition.state.table.bytes / (128 * MIB)).toBeGreaterThan(0.2);
    expect(rig.partition.state.table.bytes / (128 * MIB)).toBeLessThan(0.27);
  });

  test("a reader that has stopped acknowledging counts as one", async () => {
    const rig = await startWith({ bytesMax: 8 * MIB });
    const inbox = await rig.addSession("stalled");
    await saturate(rig, [[inbox]], 16 * KIB);

    rig.edge.attach(inbox);
    expect(await statusOf(rig, text(16 * KIB), [inbox])).toBe(Status.Done);
    await rig.clock.advance(10_000);
    expect(await rig.answer(rig.edge.append(text(16 * KIB), [inbox]))).toMatchObject({
      status: Status.Dropped,
      count: 1,
    });
  });
});

test("the journal never passes the limit, however fast garbage is made beside a sleeper", async () => {
  const rig = await startWith({ bytesMax: 4 * MIB });
  const [sleeper, busy] = [await rig.addSession("sleeper"), await rig.addSession("busy")];
  rig.edge.attach(busy);
  let bytesMax = 0;
  rig.intercept = (operation) =>
    operation.run().finally(() => (bytesMax = Math.max(bytesMax, rig.log.bytes)));

  for (let round = 0; round < 150; round++) {
    rig.edge.append(text(16 * KIB), [sleeper]);
    const indexes = Array.from({ length: 4 }, (_, at) => 4 * round + at);
    const sent = indexes.map(() => rig.edge.append(text(64 * KIB), [busy]));
    await rig.answer(sent.at(-1)!);
    expect(sent.map(({ result }) => result!.status)).toEqual(indexes.map(() => Status.Done));
    rig.edge.finish(busy, ...indexes);
  }

  // A quarter is left for what NATS's files hold besides.
  expect(bytesMax).toBeLessThan(3 * MIB);
  expect(bytesMax).toBeGreaterThan(MIB);
});

test.for([
  ["the store", { bytesMax: 4 * MIB }],
  ["a tenant", { tenants: [["acme", 2 * MIB]] }],
] as [string, Partial<StoreLimits>][])(
  "P2 once retained values fill %s, messages are refused and not dropped, and clearing makes room",
  async ([, limits]) => {
    const rig = await startWith(limits);
    const inbox = await rig.addSession("sleeper");
    const retain = async (topic: string, value: string) =>
      (await rig.answer(rig.edge.retain(topic, value))).status;
    let count = 0;
    for (; (await retain(`t${count}`, text(16 * KIB))) !== Status.Refused; count++)
      await rig.clock.advance(2000);

    expect(count).toBeGreaterThan(60);
    expect(await statusOf(rig, "x", [inbox])).toBe(Status.Refused);
    for (const sent of [
      rig.edge.append("x", [inbox]),
      rig.edge.append("y", [inbox]),
      rig.edge.retain("z", "z"),
    ])
      expect(isOverTenantLimit(await rig.answer(sent))).toBe("tenants" in limits);
    expect(await statusOf(rig, "will", [inbox], { priority: Priority.Reserve })).toBe(Status.Done);
    expect(await retain("t0", text(16 * KIB))).not.toBe(Status.Refused);
    expect(await rig.addSession("new")).toBeGreaterThan(0);

    for (let at = 0; at < 8; at++) await retain(`t${at}`, "");
    expect(await statusOf(rig, "x", [inbox])).toBe(Status.Done);
    expect(rig.dropped).toEqual([]);
  },
);

test("a tenant's account counts a broadcast once, and is the same for a new owner", async () => {
  const rig = await startRig();
  const inboxes = await addSessions(rig, 3);
  await statusOf(rig, text(KIB), inboxes);
  await rig.answer(rig.edge.retain("state", text(100)));
  const account = () => ({ ...rig.partition.state.accounts.byTenant.get("acme") });
  const before = account();
  expect(before).toMatchObject({ inboxBytes: rig.partition.state.table.bytes, holderCount: 4 });
  expect(before.retainedBytes).toBe(rig.partition.state.retained.bytes);

  await rig.result(rig.partition.journal.writeSnapshot().then((each) => each.complete()));
  await rig.replaceOwner();
  expect(account()).toEqual(before);

  for (const [at, revision] of inboxes.entries())
    rig.edge.command({ name: "saveSession", key: `sleeper${at}`, revision, record: null });
  await rig.answer(rig.edge.retain("state", ""));
  expect(rig.partition.state.accounts.byTenant.size).toBe(0);
});

describe("an inbox that has had its share", () => {
  async function overflow(inboxOverflow: Rig["edge"]["limits"]["inboxOverflow"]) {
    const rig = await startWith({ bytesMax: 4 * MIB });
    const [full, other] = [await rig.addSession("full"), await rig.addSession("other")];
    await saturate(rig, [[full]], 16 * KIB);
    rig.dropped.length = 0;
    rig.edge.limits = { ...rig.edge.limits, inboxOverflow };
    const inbox = () => rig.partition.state.inboxes.get(full)!;
    return { rig, full, other, inbox, count: inbox().count };
  }

  test("counts what it misses, through a crash and a snapshot, until its client is told", async () => {
    const { rig, full, other, inbox } = await overflow("drop-newest");
    expect(await statusOf(rig, text(16 * KIB), [full, other])).toBe(Status.Done);
    await rig.replaceOwner();
    expect(inbox().missedCount).toBe(2);
    await rig.result(rig.partition.journal.writeSnapshot().then((each) => each.complete()));
    await rig.replaceOwner();
    expect(inbox().missedCount).toBe(2);
    await rig.answer(rig.edge.command({ name: "forgetMissed", inbox: full, count: 1 }));
    expect(inbox().missedCount).toBe(1);
  });

  test("with drop-oldest, gives up no more than it takes", async () => {
    const { rig, full, inbox, count } = await overflow("drop-oldest");
    rig.room.setLimits({ bytesMax: 2 * MIB, tenants: [], otherTenants: null });
    expect(await statusOf(rig, "new".padEnd(16 * KIB), [full])).toBe(Status.Done);
    expect(inbox().count).toBe(count);
    expect((await rig.read(full)).at(-1)).toMatch(/^new/);
  });

  test("with end-session, has its session ended", async () => {
    const { rig, full } = await overflow("end-session");
    expect(await statusOf(rig, text(16 * KIB), [full])).toBe(Status.Dropped);
    expect(rig.fullSessions).toEqual(["full"]);
  });

  test("with refuse, has the message refused for all, but drops a will", async () => {
    const { rig, full, other } = await overflow("refuse");
    expect(await statusOf(rig, text(16 * KIB), [other, full])).toBe(Status.Refused);
    expect(rig.dropped).toEqual([]);
    const will = { priority: Priority.Reserve };
    rig.edge.limits = { ...rig.edge.limits, inboxBytesMax: KIB };
    expect(await statusOf(rig, "will", [other, full], will)).toBe(Status.Done);
    expect(await rig.read(other)).toEqual(["will"]);
  });

  test.for([false, true])(
    "P4 with refuse, what was sent before the publisher heard is refused too; new owner: %s",
    async (isNew) => {
      const { rig, full } = await overflow("refuse");
      const first = rig.edge.append(text(16 * KIB), [full]);
      rig.edge.finish(full, 0, 1, 2, 3);
      if (isNew) {
        // The refusal is stored, but its answer is lost with the owner.
        rig.edge.receive = () => {};
        await rig.result(rig.partition.journal.flushed());
        Reflect.deleteProperty(rig.edge, "receive");
        rig.scope.end();
      }
      const second = rig.edge.append(text(16 * KIB), [full]);
      if (isNew) await rig.takeOver();
      await rig.answer(second);
      expect([first.result!.status, second.result!.status]).toEqual([
        Status.Refused,
        Status.Refused,
      ]);
      expect(await statusOf(rig, text(16 * KIB), [full])).toBe(Status.Done);
    },
  );
});
