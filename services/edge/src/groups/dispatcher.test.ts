import { Outcome, type Link } from "@dunlin/cluster";
import type { Message, QoS } from "@dunlin/protocol";
import { NO_PROGRESS } from "@dunlin/store";
import { keys, type GroupMember } from "@dunlin/wire";
import { describe, expect, test } from "vitest";
import { Budget } from "../delivery/budget.ts";
import { Inboxes } from "../delivery/inboxes.ts";
import {
  fakeAccess,
  FakeCluster,
  fakeDrops,
  fakeRuntime,
  memoryStore,
  messageOf,
  partial,
  TENANT,
  textOf,
} from "../fakes.testing.ts";
import { Dispatcher } from "./dispatcher.ts";

const NAME = { tenant: TENANT, shareName: "workers", filter: "#" };
const GROUP = keys.group(TENANT, NAME.shareName, NAME.filter);
/** Room for two small messages. */
const TINY_QUEUE = { queuedBytesMax: 700 };

/** The rotation goes by session, so members take turns in the order of their ids. */
const member = (id: number, window = 1): GroupMember => ({
  id,
  session: `member0${id}`,
  clientId: `member${id}`,
  identity: { tenant: TENANT },
  qos: 2,
  retainAsPublished: false,
  subscriptionId: 0,
  window,
  inbox: undefined,
});

/** A dispatcher on the edge "here". The members that it finds are on that edge too. */
async function setUp(members: GroupMember[], { queuedBytesMax = 2 ** 20, isStored = false } = {}) {
  const { scope, clock, spans, settle } = fakeRuntime();
  const [network, store, drops] = [new FakeCluster(scope), memoryStore(), fakeDrops()];
  const cluster = network.join("here");
  const events: string[] = [];
  const reports = new Map<string, (outcome: number) => void>();
  const assign = (id: number, message: Message, onOutcome: (outcome: number) => void) => {
    events.push(`${textOf(message)} to ${id}`);
    reports.set(textOf(message), onOutcome);
  };
  cluster.mesh.serve({
    listMembers: () => members,
    forgetDispatcher: () => null,
    evictMember: (id) => (events.push(`evicted ${id}`), null),
  });
  const deps = {
    cluster,
    spans,
    store,
    drops,
    queuedBytesMax,
    inboxes: new Inboxes(cluster, store, () => {}),
    matchers: { isGroupStored: async () => isStored },
    access: fakeAccess((_action, topic, clientId) => topic !== `not/${clientId}`),
    budget: new Budget(2 ** 30),
    shareStrategy: "round-robin" as const,
    assignLocally: assign,
  };
  async function claim() {
    const found = await store.groups.get(GROUP);
    const left = found?.value ?? { ...NAME, cursor: "", series: "s", progress: NO_PROGRESS };
    const record = { ...left, dispatcher: { edge: "here", rosterRevision: 1 } };
    const revision = await store.groups.compareAndSet(GROUP, record, found?.revision ?? 0);
    const dispatcher = new Dispatcher(deps, GROUP, record, revision!, () => events.push("closed"));
    await settle();
    return dispatcher;
  }
  const dispatcher = await claim();
  return {
    dispatcher,
    network,
    drops,
    claim,
    assign,
    budget: deps.budget,
    record: async () => (await store.groups.get(GROUP))?.value,
    /** One message for each letter. Returns what their publishers are told. */
    share: (letters: string, qos: QoS = 1, topic = "a") =>
      [...letters].map((text) => dispatcher.onShare(0, messageOf(text, qos, { topic }))),
    report: (text: string, outcome: keyof typeof Outcome) => reports.get(text)!(Outcome[outcome]),
    /** What has happened since the last call. */
    happened: async (ms = 0) => (await clock.advance(ms), events.splice(0)),
  };
}

describe("assigning", () => {
  test("goes round the members that have room, and the rest waits within the budget", async () => {
    const { share, report, budget, happened } = await setUp([member(1), member(2, 2)]);
    share("abcd");
    expect(await happened()).toEqual(["a to 1", "b to 2", "c to 2"]);
    expect(budget.bytes).toBeGreaterThan(0);

    report("b", "Done");
    expect(await happened()).toEqual(["d to 2"]);
    expect(budget.bytes).toBe(0);
  });

  test("passes over a member that may not read the topic", async () => {
    const { share, happened } = await setUp([member(1, 9), member(2, 9)]);
    share("ab", 1, "not/member1");
    expect(await happened()).toEqual(["a to 2", "b to 2"]);
  });

  test("stops while the edge has no lease", async () => {
    const { share, network, happened } = await setUp([member(1)]);
    network.lease.lose();
    share("a");
    expect(await happened(60_000)).toEqual([]);
    network.lease.regain();
    expect(await happened()).toEqual(["a to 1"]);
  });
});

describe("giving back (P8)", () => {
  test.each([
    ["Done", ["b to 2", "c to 1"]],
    ["Declined", ["a to 2", "b to 1", "c to 2"]],
    ["Gone", ["a to 2", "b to 2"]],
  ] as const)("after its member says %s", async (outcome, expected) => {
    const { share, report, happened } = await setUp([member(1), member(2, 2)]);
    share("a");
    expect(await happened()).toEqual(["a to 1"]);
    share("bc");
    report("a", outcome);
    expect(await happened()).toEqual(expected);
  });

  test("a message that every member declines is dropped, and blocks no other", async () => {
    const { share, report, drops, happened } = await setUp([member(1)]);
    share("ab");
    await happened();
    report("a", "Declined");
    expect(await happened()).toEqual(["b to 1"]);
    expect(drops.counts).toEqual({ no_member_can_take_it: 1 });
  });

  test.each([
    [1, "goes to another member", ["a to 2"], {}],
    [2, "goes to nobody else [MQTT5-4.8.2-5]", [], { disconnected: 1 }],
  ] as const)("when its member's edge dies, QoS %i %s", async (qos, _rule, expected, counts) => {
    const { dispatcher, network, assign, share, report, drops, happened } = await setUp([
      member(2),
    ]);
    const link = partial<Link>({ assign });
    network.join("there");
    network.links.set("there", link);
    dispatcher.addMember("there", member(1));
    share("a", qos);
    expect(await happened()).toEqual(["a to 1"]);

    network.kill("there");
    link.isClosed = true;
    report("a", "Gone");
    expect(await happened()).toEqual(expected);
    expect(drops.counts).toEqual(counts);
  });

  test("when its member's edge dies, a stored QoS 2 message goes to another member (P2)", async () => {
    const first = await setUp([], { isStored: true });
    const { network, assign, report, drops, happened } = first;
    first.dispatcher.addMember("here", member(1, 0));
    first.share("a", 2);
    void first.dispatcher.handOver();
    expect(await happened(5000)).toEqual(["closed"]);
    const [dispatcher, link] = [await first.claim(), partial<Link>({ assign })];
    network.join("there");
    network.links.set("there", link);
    dispatcher.addMember("there", member(1));
    expect(await happened(100)).toEqual(["a to 1"]);

    dispatcher.addMember("here", member(2));
    network.kill("there");
    link.isClosed = true;
    report("a", "Gone");
    expect([await happened(), drops.counts]).toEqual([["a to 2"], {}]);
  });
});

describe("a full queue (P9)", () => {
  test.each([
    [0, "drops the message", Outcome.Declined, [], { group_queue_full: 1 }],
    [
      1,
      "evicts the member that is behind",
      Outcome.Done,
      ["evicted 1"],
      { group_has_no_members: 3 },
    ],
  ] as const)("at QoS %i %s", async (qos, _rule, outcome, expected, counts) => {
    const { share, drops, happened } = await setUp([member(1)], TINY_QUEUE);
    share("a");
    await happened();
    expect(share("bc")).toEqual([Outcome.Done, Outcome.Done]);
    expect(share("d", qos)).toEqual([outcome]);
    expect(await happened()).toEqual(expected);
    expect(drops.counts).toEqual(counts);
  });

  test("refuses the publisher during a handover, when no member is to blame", async () => {
    const { dispatcher, share, happened } = await setUp([member(1)], TINY_QUEUE);
    share("a");
    await happened();
    void dispatcher.handOver();
    expect(share("bcd")).toEqual([Outcome.Done, Outcome.Done, Outcome.Declined]);
    expect(await happened()).toEqual([]);
  });
});

describe("a handover", () => {
  test.each([
    ["finished in time stays finished", true, ["b to 1", "c to 1"]],
    ["still held after two seconds goes first", false, ["a to 1", "b to 1", "c to 1"]],
  ])("leaves the rest to the next dispatcher, and what was %s", async (_rule, isDone, expected) => {
    const members = [member(1)];
    const { dispatcher, share, report, claim, record, drops, happened } = await setUp(members);
    share("abc");
    await happened();
    void dispatcher.handOver();
    expect(dispatcher.addMember("here", member(2))).toBe(false);
    expect(await happened(1900)).toEqual([]);
    if (isDone) report("a", "Done");
    expect(await happened(100)).toEqual(["closed"]);
    expect((await record())!.dispatcher).toBeUndefined();

    members[0] = member(1, 9);
    await claim();
    expect(await happened()).toEqual(expected);
    expect(drops.counts).toEqual({});
  });

  test("keeps the place in the rotation", async () => {
    const { dispatcher, share, report, claim, happened } = await setUp([member(1), member(2)]);
    share("a");
    await happened();
    report("a", "Done");
    await dispatcher.handOver();
    (await claim()).onShare(0, messageOf("b"));
    expect(await happened()).toEqual(["closed", "b to 2"]);
  });
});

describe("a group with no member online", () => {
  test.each([
    ["keeps its record for a persistent member", true],
    ["is otherwise removed", false],
  ])("closes after a second, and %s", async (_rule, isStored) => {
    const { record, happened } = await setUp([], { isStored });
    expect(await happened(999)).toEqual([]);
    expect(await happened(1)).toEqual(["closed"]);
    expect((await record()) !== undefined).toBe(isStored);
  });

  test("stays open if a member joins in time", async () => {
    const { dispatcher, happened } = await setUp([]);
    await happened(999);
    dispatcher.addMember("here", member(1));
    expect(await happened(60_000)).toEqual([]);
  });
});
