import { describe, expect, test } from "vitest";
import { DELIVERY_BYTES, Priority, Status, type SessionRecord } from "@dunlin/wire";
import { Deposed } from "../log/journal.ts";
import { INBOX_PACKET_IDS } from "../state/inbox.ts";
import { groupOf, messageOf, sessionOf, subscriptionOf, textOf } from "./edge.testing.ts";
import { never, startRig, type Operation, type Rig } from "./rig.testing.ts";

const range = (length: number, from = 0) => Array.from({ length }, (_, at) => from + at);

async function startLamp(options?: Parameters<typeof startRig>[0]) {
  const rig = await startRig(options);
  return { rig, edge: rig.edge, lamp: await rig.addSession("lamp") };
}

/** Keeps the next append back, unanswered. */
async function holdAppend(rig: Rig): Promise<Operation> {
  const { intercept } = rig;
  let held: Operation | undefined;
  rig.intercept = (each) => (each.method === "append" ? ((held = each), never()) : each.run());
  await rig.until(() => held !== undefined);
  rig.intercept = intercept;
  return held!;
}

describe("group commit", () => {
  test("a lone message costs one record, and its acknowledgement rides in the next", async () => {
    const { rig, edge, lamp } = await startLamp();
    const feed = edge.attach(lamp);
    const before = rig.log.lastRevision;

    for (const index of range(10)) {
      await rig.answer(edge.append("m", [lamp]));
      expect(feed.deliveries).toHaveLength(index + 1);
      edge.finish(lamp, index);
      await rig.clock.advance(100);
      expect(rig.log.lastRevision - before).toBe(index + 1);
    }

    await rig.clock.advance(60_000);
    expect([rig.log.lastRevision - before, edge.unanswered]).toEqual([11, []]);
  });

  test("all that comes while a record is in flight shares the next", async () => {
    const { rig, edge, lamp } = await startLamp();
    const before = rig.log.lastRevision;
    edge.append("first", [lamp]);
    await rig.clock.advance(0.5);

    await rig.answer(
      range(500)
        .map(() => edge.append("m", [lamp]))
        .at(-1)!,
    );

    expect(rig.log.lastRevision - before).toBe(2);
  });

  test("P2 neither the answer nor the delivery leaves before its record is stored", async () => {
    const { rig, edge, lamp } = await startLamp();
    const feed = edge.attach(lamp);
    const sent = edge.append("m", [lamp]);

    await holdAppend(rig);
    await rig.clock.advance(10_000);

    expect([sent.result, feed.deliveries]).toEqual([undefined, []]);
  });

  test("a broadcast is stored once, and goes to an edge once", async () => {
    const rig = await startRig();
    const inboxes = [];
    for (const at of range(100)) inboxes.push(await rig.addSession(`lamp${at}`));
    const feeds = inboxes.map((inbox) => rig.edge.attach(inbox));
    await rig.clock.advance(0);
    const [stored, received, text] = [rig.log.bytes, rig.edge.receivedBytes, "x".repeat(10_000)];

    await rig.answer(rig.edge.append(text, inboxes));

    expect(feeds.map(({ deliveries }) => deliveries.map(textOf))).toEqual(
      inboxes.map(() => [text]),
    );
    expect(rig.log.bytes - stored).toBeLessThan(11_000);
    expect(rig.edge.receivedBytes - received).toBeLessThan(11_000);
  });
});

describe("a new owner", () => {
  test("fences out one that does not know of it", async () => {
    const { rig, edge, lamp } = await startLamp();
    const deposed = rig.partition;
    await rig.takeOver();
    const { partition } = rig;

    rig.partition = deposed;
    const sent = edge.append("m", [lamp]);
    await rig.clock.advance(100);

    expect([rig.errors.splice(0), sent.result]).toEqual([[expect.any(Deposed)], undefined]);
    expect(rig.log.lastRevision).toBe(partition.journal.storedThrough);
  });

  test.for(["before", "after"])(
    "has a message once whose late copy lands %s its fence",
    async (when) => {
      const { rig, edge, lamp } = await startLamp();
      const sent = edge.append("m", [lamp]);
      const late = await holdAppend(rig);
      const landed: unknown[] = [];
      rig.intercept = async (each) => {
        if (when === "before" && each.method === "append") landed.push(await late.run());
        return each.run();
      };

      await rig.replaceOwner();
      if (when === "after") landed.push(await late.run());

      expect((await rig.answer(sent)).status).toBe(Status.Done);
      expect([landed[0], await rig.read(lamp)]).toEqual([when === "before", ["m"]]);
    },
  );

  test("gives a stored batch its first result, with no wait for another edge's acknowledgement", async () => {
    const { rig, edge, lamp } = await startLamp();
    await rig.answer(edge.append("m", [lamp]));
    const other = rig.addEdge("other");
    const sent = other.command({
      name: "saveSession",
      key: "k",
      revision: 0,
      record: sessionOf("k"),
    });
    await (await holdAppend(rig)).run();
    edge.finish(lamp, 0);

    await rig.replaceOwner();
    await rig.clock.advance(10);

    const { revision } = rig.partition.state.sessions.get("k")!;
    expect(sent.result).toEqual({ status: Status.Done, revision, count: 0 });
  });

  test("P5 forgets an edge that has left, and ignores what it still sends", async () => {
    const { rig, edge, lamp } = await startLamp();
    rig.edges.delete("edge");
    await rig.replaceOwner();

    edge.append("late", [lamp]);

    const { edges, table } = rig.partition.state;
    expect([edges.size, table.count]).toEqual([0, 0]);
  });
});

describe("a feed", () => {
  test("stops at its credit, and goes on with more", async () => {
    const { rig, edge, lamp } = await startLamp();
    const feed = edge.attach(lamp, 1);
    for (const text of "abc") await rig.answer(edge.append(text, [lamp]));
    expect(feed.deliveries.map(textOf)).toEqual(["a"]);

    edge.giveCredit(feed, 10 * DELIVERY_BYTES);
    await rig.clock.advance(10);

    expect(feed.deliveries.map(textOf)).toEqual(["a", "b", "c"]);
  });

  test.for([2 ** 24, 0])("reads a backlog back with a cache of %i bytes", async (cacheBytes) => {
    const { rig, edge, lamp } = await startLamp({ cacheBytes });
    const texts = range(50).map(String);
    for (const text of texts) await rig.answer(edge.append(text, [lamp]));
    await rig.replaceOwner();
    // Answers that come in one read from a socket are handled in one turn.
    let turn: Promise<void> | undefined;
    let readCount = 0;
    rig.intercept = async (each) => {
      if (each.method === "at") readCount++;
      await (turn ??= new Promise((resolve) =>
        rig.clock.after(1, () => resolve((turn = undefined))),
      ));
      return each.run();
    };

    expect(await rig.read(lamp)).toEqual(texts);
    expect(readCount).toBeLessThanOrEqual(cacheBytes > 0 ? 50 : 50 * 9);
  });
});

describe("packet ids", () => {
  const idOf = (index: number) => (index % INBOX_PACKET_IDS) + 1;

  /** Passes messages through an inbox. All are acknowledged but that with index 0. */
  async function startStuck(count: number) {
    const { rig, edge, lamp } = await startLamp();
    const feed = edge.attach(lamp);
    const [message, ids] = [messageOf("m"), [] as number[]];
    const recipients = [
      { inbox: lamp, options: { qos: 1, flag: false, subscriptionIds: [] } } as const,
    ];
    async function pass(count: number) {
      for (; count > 0; count -= 1000) {
        await rig.answer(
          edge.send((to) =>
            range(Math.min(count, 1000)).forEach(() =>
              to.append(message, 0, undefined, 0, recipients),
            ),
          ),
        );
        const indexes = feed.deliveries.splice(0).map(({ index }) => index);
        ids.push(...indexes.map(idOf));
        edge.finish(lamp, ...indexes.filter((index) => index > 0));
      }
    }
    await pass(count);
    return { rig, lamp, ids, pass };
  }

  test.for([
    ["no", 0],
    ["an earlier", INBOX_PACKET_IDS - 5],
    ["a later", INBOX_PACKET_IDS + 5],
  ] as const)(
    "wrap, and skip one that is never acknowledged, with %s change of owner",
    async ([, count]) => {
      const { rig, ids, pass } = await startStuck(count);
      if (count > 0) await rig.replaceOwner();

      await pass(INBOX_PACKET_IDS + 10 - count);

      expect(ids.slice(INBOX_PACKET_IDS - 2)).toEqual([32_767, 32_768, ...range(10, 2)]);
    },
  );

  test("are the same when the next owner sends a message again", async () => {
    const { rig, lamp } = await startStuck(INBOX_PACKET_IDS);
    await rig.answer(rig.edge.append("wrapped", [lamp]));
    await rig.replaceOwner();

    const { deliveries } = rig.edge.attach(lamp);
    await rig.clock.advance(100);

    expect(deliveries.map((each) => `${textOf(each)} ${idOf(each.index)}`)).toEqual([
      "m 1",
      "wrapped 2",
    ]);
  });
});

describe("a session", () => {
  const save = (rig: Rig, revision: number, record: SessionRecord | null) =>
    rig.answer(rig.edge.command({ name: "saveSession", key: "lamp", revision, record }));

  test("P11 that has ended takes no late write, and its inbox's number is not used again", async () => {
    const { rig, edge, lamp } = await startLamp();
    edge.append("m", [lamp]);
    expect(await save(rig, lamp, null)).toMatchObject({ status: Status.Done, count: 1 });
    await rig.replaceOwner();

    const results = [
      await save(rig, lamp, sessionOf("lamp", { inbox: lamp })),
      await save(rig, 0, sessionOf("lamp", { inbox: lamp })),
      await rig.answer(edge.append("late", [lamp])),
      await rig.answer(
        edge.command({
          name: "saveSubscription",
          inbox: lamp,
          text: "a",
          record: subscriptionOf("a"),
        }),
      ),
    ];

    expect(results.map(({ status }) => status)).toEqual(Array(4).fill(Status.Stale));
    expect(await rig.addSession("lamp")).toBeGreaterThan(lamp);
  });

  test("keeps a replayed message, through a cleaning, while its record lists the packet id", async () => {
    const { rig, edge, lamp } = await startLamp();
    const listing = (...open: unknown[]) =>
      sessionOf("lamp", { inbox: lamp, replay: { doneThrough: 0, open } });
    edge.command({ name: "keepCopy", inbox: lamp, packetId: 40_000, message: btoa("copy") });
    const { revision } = await save(rig, lamp, listing([40_000, "key", 2, 0, false]));
    await rig.answer(edge.append("x".repeat(50_000), [lamp]));
    edge.finish(lamp, 0);
    await rig.until(() => rig.log.bytes < 5000);
    await rig.replaceOwner();

    const { state, reader } = rig.partition;
    const slot = state.sessionOf(lamp)!.copies!.get(40_000)!;
    expect(String(await rig.result(reader.read(slot, state.table.recordOf(slot))))).toBe("copy");
    await save(rig, revision, listing());
    expect(state.table.count).toBe(0);
  });
});

test("P3 a group's choice of member outlasts its owner", async () => {
  const rig = await startRig();
  const { edge } = rig;
  const { revision: inbox } = await rig.answer(
    edge.command({ name: "saveGroup", key: "g", revision: 0, record: groupOf("g") }),
  );
  const assignee = { session: "lamp", inbox: 7, subscriptionId: 0, retain: false };
  for (const text of "ab") edge.append(text, ["g"], { qos: 2 });
  await rig.answer(edge.command({ name: "assign", inbox, index: 1, assignee }));
  await rig.replaceOwner();

  const { deliveries } = edge.attach(inbox);
  await rig.clock.advance(100);

  expect(deliveries.map((each) => each.assignee)).toEqual([undefined, assignee]);
});

test("past its memory limit, an owner refuses only what is new and can be refused", async () => {
  const memoryBytesMax = 2 ** 20;
  const rig = await startRig({ memoryBytesMax });
  const [edge, lamp] = [rig.edge, await rig.addSession("lamp")];
  const subscribe = (text: string) =>
    edge.command({ name: "saveSubscription", inbox: lamp, text, record: subscriptionOf(text) });
  const save = (key: string, revision: number, record: SessionRecord) =>
    edge.command({ name: "saveSession", key, revision, record });
  subscribe("old");
  edge.retain("old", "x");
  for (let count = 0; rig.room.memoryBytes < memoryBytesMax; count++) subscribe(`more/${count}`);

  const refused = [
    edge.append("new", [lamp]),
    edge.retain("new", "x"),
    subscribe("new"),
    save("new", 0, sessionOf("new")),
  ];
  const taken = [
    edge.append("will", [lamp], { priority: Priority.Reserve }),
    edge.append("owed", [lamp], { priority: Priority.Owed }),
    edge.retain("will", "x", Priority.Reserve),
    edge.retain("old", "y"),
    edge.retain("old", ""),
    subscribe("old"),
    save("lamp", lamp, sessionOf("lamp", { inbox: lamp })),
    save("clean", 0, { ...sessionOf("clean"), state: undefined }),
  ];

  expect(await rig.read(lamp)).toEqual(["will", "owed"]);
  expect(refused.map(({ result }) => result?.status)).toEqual(refused.map(() => Status.Refused));
  expect(taken.map(({ result }) => result?.status)).toEqual(taken.map(() => Status.Done));
});

test("an invalid command is refused and reported, and the partition goes on", async () => {
  const rig = await startRig();
  const record = { ...sessionOf("a"), identity: { tenant: "acme", expiresAtMs: Infinity } };

  const sent = rig.edge.command({ name: "saveSession", key: "a", revision: 0, record });

  expect((await rig.answer(sent)).status).toBe(Status.Refused);
  expect(rig.errors.splice(0)).toHaveLength(1);
  expect(await rig.addSession("a")).toBeGreaterThan(0);
});
