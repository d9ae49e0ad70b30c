import { expect, test, vi } from "vitest";
import { createMessage } from "@dunlin/protocol";
import { connectorGroup, deliveryOptions, Priority, type InboxName } from "@dunlin/wire";
import { groupOf, textOf } from "./edge.testing.ts";
import { startRig } from "./rig.testing.ts";

async function setUp(state: object = {}) {
  const rig = await startRig();
  const lamp = await rig.addSession("lamp", state);
  const inbox = (number = lamp) => rig.partition.state.inboxes.get(number)!;
  /** A letter in capitals never expires, and any other after `seconds`. */
  async function append(letters: string, { qos = 1, seconds = 5, to = lamp as InboxName } = {}) {
    const recipients = [{ inbox: to, options: deliveryOptions(qos, false) }];
    const sent = rig.edge.send((requests) => {
      for (const payload of letters) {
        const properties = /[A-Z]/.test(payload) ? {} : { messageExpiryInterval: seconds };
        const fields = { topic: "a", payload, qos: 2, retain: false, properties } as const;
        const message = createMessage(fields, rig.clock.nowMs());
        requests.append(message, 0, undefined, Priority.Ordinary, recipients);
      }
    });
    await rig.answer(sent);
  }
  const wait = (seconds: number) => rig.clock.advance(seconds * 1000);
  const expiredCount = (number = lamp) => inbox(number).drops?.[0]?.count ?? 0;
  const snapshot = async () =>
    rig.result((await rig.result(rig.partition.journal.writeSnapshot())).complete());
  return { rig, lamp, inbox, append, wait, expiredCount, snapshot };
}

test.for(["the owner", "a replay", "a snapshot"])(
  "[MQTT5-3.3.2-5] %s lacks what has expired, and the rest keep their indexes",
  async (reader) => {
    const { rig, lamp, inbox, append, wait, expiredCount, snapshot } = await setUp();
    await append("abCdeFg");
    await append("h", { seconds: 60 });
    await wait(4);
    expect(inbox().count).toBe(8);

    await wait(4);
    if (reader === "a snapshot") await snapshot();
    if (reader !== "the owner") await rig.replaceOwner();
    expect([inbox().count, expiredCount(), rig.partition.state.table.count]).toEqual([3, 5, 3]);

    await wait(60);
    expect(inbox().drops).toMatchObject([{ reason: "expired", count: 6 }]);
    const feed = rig.edge.attach(lamp);
    await rig.until(() => feed.endIndex === 8);
    expect(feed.deliveries.map((each) => `${each.index}${textOf(each)}`)).toEqual(["2C", "5F"]);
  },
);

test.for([
  [2, { sentBefore: 2 }, "a b"],
  [2, { unsureBefore: 1 }, "a"],
  [1, { sentBefore: 2 }, ""],
] as const)("[MQTT5-4.3.3-7] at QoS %i, with %o, %j stay", async ([qos, state, kept]) => {
  const { rig, lamp, append, wait } = await setUp(state);
  await append("abc", { qos });
  await wait(8);
  expect((await rig.read(lamp)).join(" ")).toBe(kept);
});

test("what a reader has been given stays until that reader is gone", async () => {
  const { rig, lamp, inbox, append, wait } = await setUp();
  const feed = rig.addEdge("reader").attach(lamp, 1);
  await append("abc");
  await wait(8);
  expect([feed.deliveries.map(textOf), inbox().count]).toEqual([["a"], 1]);

  rig.edges.delete("reader");
  rig.partition.forgetDeadEdges();
  await wait(2);
  expect(inbox().count).toBe(0);
});

test("nothing is removed for a reader that has yet to attach", async () => {
  const { rig, inbox, append, wait } = await setUp();
  const record = { ...groupOf("g"), dispatcher: { edge: "edge", rosterRevision: 1 } };
  const save = (revision: number, record: object) =>
    rig.answer(rig.edge.command({ name: "saveGroup", key: "g", revision, record }));
  const { revision: group } = await save(0, record);
  await append("ab", { to: "g" });
  await wait(8);
  expect(inbox(group).count).toBe(2);

  await save(group, groupOf("g"));
  await wait(2);
  expect(rig.partition.expiry.takeExpired()).toMatchObject([
    { owner: { shareName: "g" }, count: 2 },
  ]);
});

test("gaps do not gather behind a message that stays, and no packet id is used twice", async () => {
  const { rig, lamp, inbox, append, wait, expiredCount } = await setUp();
  await append(`A${"x".repeat(32_767)}B`);
  await wait(8);
  expect([inbox().count, expiredCount(), inbox().queuedCount]).toEqual([2, 32_767, 1]);

  await rig.replaceOwner();
  const feed = rig.edge.attach(lamp);
  await rig.until(() => feed.deliveries.length === 2);
  expect(feed.deliveries.map(({ index }) => index)).toEqual([0, 32_769]);
});

test("an inbox that expires in order is looked at only as far as it has expired", async () => {
  const { rig, inbox, append, wait } = await setUp();
  for (let seconds = 5; seconds < 25; seconds++) await append("x".repeat(100), { seconds });
  const looks = vi.spyOn(rig.partition.state.table, "expiryOf");
  await wait(15);
  const expiredCount = 2000 - inbox().count;
  expect(expiredCount).toBeGreaterThanOrEqual(900);
  expect(looks.mock.calls.length).toBeLessThan(expiredCount + 30);
});

test("a short life behind a long one ends on time", async () => {
  const { inbox, append, wait } = await setUp();
  await append("a");
  await append("b", { seconds: 600 });
  await append("c", { seconds: 20 });
  await wait(10);
  expect(inbox().count).toBe(2);
  await wait(13);
  expect(inbox().count).toBe(1);
});

test("the clock that is furthest behind decides", async () => {
  const { rig, inbox, append, wait } = await setUp();
  rig.slowestClockLagMs = 60_000;
  await append("a");
  await wait(60);
  expect(inbox().count).toBe(1);
  await wait(8);
  expect(inbox().count).toBe(0);
});

test("what a connector has set aside does not expire", async () => {
  const { rig, inbox, append, wait } = await setUp();
  const record = { ...groupOf("g"), ...connectorGroup("hook", "set-aside") };
  const { revision } = await rig.answer(
    rig.edge.command({ name: "saveGroup", key: "g", revision: 0, record }),
  );
  await append("ab", { to: "g" });
  await wait(8);
  expect(inbox(revision).count).toBe(2);
});
