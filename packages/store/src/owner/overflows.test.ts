import { expect, test } from "vitest";
import { INBOX_OVERFLOWS, Priority, type InboxLimits, type InboxName } from "@dunlin/wire";
import { groupOf, textOf } from "./edge.testing.ts";
import { startRig } from "./rig.testing.ts";

const KIB = 1024;

/** An inbox that is within its limit with two of `append`'s messages, and over it with three. */
async function setUp(inboxOverflow: InboxLimits["inboxOverflow"], state: object = {}) {
  const rig = await startRig();
  const { edge } = rig;
  edge.limits = { inboxBytesMax: 2.5 * KIB, inboxOverflow };
  const lamp = await rig.addSession("lamp", state);
  return {
    rig,
    edge,
    lamp,
    async append(letters: string, inbox: InboxName = lamp, more = {}) {
      for (const letter of letters)
        await rig.answer(edge.append(letter.padEnd(KIB), [inbox], more));
    },
    read: async (inbox = lamp) => (await rig.read(inbox)).map((text) => text.trim()).join(" "),
    droppedCount: () => rig.dropped.reduce((sum, { count }) => sum + count, 0),
  };
}

test.for([
  ["drop-newest", "a b c", 2, []],
  ["drop-oldest", "d e", 3, []],
  ["end-session", "a b c d e", 0, ["lamp"]],
] as const)("%s leaves an absent session %s", async ([policy, kept, count, ended]) => {
  const { rig, append, read, droppedCount } = await setUp(policy);

  await append("abcde");
  await rig.replaceOwner();

  expect([await read(), droppedCount(), [...new Set(rig.fullSessions)]]).toEqual([
    kept,
    count,
    ended,
  ]);
  for (const { owner } of rig.dropped) expect(owner).toEqual({ tenant: "acme", clientId: "lamp" });
});

test.for([
  ["drop-newest", "a b c"],
  ["drop-oldest", "d e"],
  ["end-session", "d e"],
] as const)("%s leaves a group %s", async ([policy, kept]) => {
  const { rig, edge, append, read } = await setUp(policy);
  const { revision } = await rig.answer(
    edge.command({ name: "saveGroup", key: "g", revision: 0, record: groupOf("g") }),
  );

  await append("abcde", "g");

  expect([await read(revision), rig.fullSessions]).toEqual([kept, []]);
  expect(rig.dropped[0]!.owner).toEqual({ tenant: "acme", shareName: "g", filter: "#" });
});

test("a full inbox takes what is owed, and keeps a message from no other inbox", async () => {
  const { rig, edge, lamp, append, read } = await setUp("drop-newest");
  const other = await rig.addSession("other");
  await append("abc");

  edge.append("both", [lamp, other]);
  await append("d", lamp, { priority: Priority.Owed });

  expect([await read(), await read(other)]).toEqual(["a b c d", "both"]);
});

test("drop-oldest spares what the reader has, and the newest however large", async () => {
  const { rig, edge, lamp, append, read } = await setUp("drop-oldest");
  edge.attach(lamp, 1);
  await append("a");
  await rig.clock.advance(2000);

  await append("bc");
  await rig.answer(edge.append("large".padEnd(10 * KIB), [lamp]));

  expect(await read()).toBe("a large");
});

test("drop-oldest keeps the PUBREL of a QoS 2 message that the client may have", async () => {
  const { lamp, append, read } = await setUp("drop-oldest", { sentBefore: 1 });

  await append("abcd", lamp, { qos: 2 });

  expect(await read()).toBe("released c d");
});

test.for(INBOX_OVERFLOWS)(
  "%s leaves alone a reader that acknowledges bursts larger than its limit",
  async (policy) => {
    const { rig, edge, lamp, append, droppedCount } = await setUp(policy);
    const { deliveries } = edge.attach(lamp);

    for (let burst = 0; burst < 10; burst++) {
      await append("abcdef");
      await rig.clock.advance(300);
      expect(deliveries.map((each) => textOf(each)[0]).join("")).toBe("abcdef");
      edge.finish(lamp, ...deliveries.splice(0).map(({ index }) => index));
    }

    expect([droppedCount(), rig.fullSessions]).toEqual([0, []]);
  },
);

test("that grace ends when the reader stops, with no further message", async () => {
  const { rig, edge, lamp, append } = await setUp("end-session");
  edge.attach(lamp);
  await append("abcdef");
  expect(rig.fullSessions).toEqual([]);

  await rig.clock.advance(2000);

  expect(rig.fullSessions).toEqual(["lamp"]);
});

test("that grace is 4 MiB", async () => {
  const { rig, edge, lamp, droppedCount } = await setUp("drop-newest");
  edge.attach(lamp);

  for (let count = 0; count < 20; count++)
    await rig.answer(edge.append("x".repeat(500 * KIB), [lamp]));

  expect([rig.partition.state.inboxes.get(lamp)!.count, droppedCount()]).toEqual([9, 11]);
});

test("what is dropped when that grace ends stays dropped, once the reader has passed it", async () => {
  const { rig, edge, lamp, append, read, droppedCount } = await setUp("drop-oldest");
  const feed = edge.attach(lamp, 1);
  await append("abcd");
  await rig.until(() => droppedCount() > 0);
  edge.giveCredit(feed, 10 * KIB);
  await rig.until(() => feed.endIndex === 4);

  await rig.replaceOwner();

  expect(await read()).toBe("a d");
});
