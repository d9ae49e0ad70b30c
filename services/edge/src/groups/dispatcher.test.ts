import { Outcome, type Link } from "@dunlin/cluster";
import type { Message, QoS } from "@dunlin/protocol";
import { deliveryOptions, keys, Priority, type GroupMember } from "@dunlin/wire";
import { describe, expect, test } from "vitest";
import { Budget } from "../delivery/budget.ts";
import {
  fakeAccess,
  FakeCluster,
  fakeDrops,
  fakeRuntime,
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
  const { scope, clock, spans, settle, finish } = fakeRuntime();
  const [network, drops] = [await FakeCluster.start(scope), fakeDrops()];
  const cluster = network.join("here");
  const { journals } = cluster;
  const events: string[] = [];
  const reports = new Map<string, (outcome: number) => void>();
  const assign = (id: number, message: Message, onOutcome: (outcome: number) => void) => {
    events.push(`${textOf(message)} to ${id}`);
    reports.set(textOf(message), onOutcome);
  };
  cluster.mesh.serve({
    listMembers: () => members,
    forgetDispatcher: () => null,
  });
  const deps = {
    cluster,
    spans,
    journals,
    drops,
    queuedBytesMax,
    matchers: { isGroupStored: async () => isStored },
    access: fakeAccess((_action, topic, clientId) => topic !== `not/${clientId}`),
    budget: new Budget(2 ** 30),
    shareStrategy: "round-robin" as const,
    assignLocally: assign,
  };
  const read = () => finish(journals.ask(GROUP, "readGroup", GROUP));
  async function claim() {
    const found = await read();
    const left = found?.value ?? { ...NAME, cursor: "", series: "s", inbox: 0 };
    const record = { ...left, dispatcher: { edge: "here", rosterRevision: 1 } };
    await finish(
      journals
        .of(GROUP)
        .command({ name: "saveGroup", key: GROUP, revision: found?.revision ?? 0, record }),
    );
    const dispatcher = new Dispatcher(deps, GROUP, (await read())!, () => events.push("closed"));
    await settle();
    return dispatcher;
  }
  const dispatcher = await claim();
  function shareOne(message: Message) {
    if (message.qos === 0) return dispatcher.onShare(0, [0, 0], message);
    const recipients = [{ inbox: GROUP, options: deliveryOptions(message.qos, isStored) }];
    journals
      .of(GROUP)
      .append(message, 0, undefined, Priority.Ordinary, recipients, { onResult() {} });
  }
  return {
    dispatcher,
    network,
    drops,
    claim,
    assign,
    budget: deps.budget,
    record: async () => (await read())?.value,
    /** One message for each letter. */
    share: (letters: string, qos: QoS = 1, topic = "a") =>
      [...letters].forEach((text) => shareOne(messageOf(text, qos, { topic }))),
    report: (text: string, outcome: keyof typeof Outcome) => reports.get(text)!(Outcome[outcome]),
    /** What has happened since the last call. */
    happened: async (ms = 0) => (await clock.advance(ms), events.splice(0)),
  };
}

describe("assigning", () => {
  test.each([
    [0, "within the budget", true],
    [1, "in the group's inbox", false],
  ] as const)(
    "goes round the members that have room, and at QoS %i the rest waits %s",
    async (qos, _where, isCounted) => {
      const { share, report, budget, happened } = await setUp([member(1), member(2, 2)]);
      share("abcd", qos);
      expect(await happened()).toEqual(["a to 1", "b to 2", "c to 2"]);
      expect(budget.bytes > 0).toBe(isCounted);

      report("b", "Done");
      expect(await happened()).toEqual(["d to 2"]);
      expect(budget.bytes).toBe(0);
    },
  );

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
    report("a", outcome);
    share("bc");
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
    [1, "dies", "goes to another member", ["a to 2"]],
    [2, "dies", "goes to another member (P2)", ["a to 2"]],
    [2, "lives", "goes to nobody else [MQTT5-4.8.2-5]", []],
  ] as const)(
    "QoS %i, when its link closes and its member's edge %s, %s",
    async (qos, fate, _rule, expected) => {
      const { dispatcher, network, assign, share, report, drops, happened } = await setUp([
        member(2),
      ]);
      const link = partial<Link>({ assign });
      network.join("there");
      network.links.set("there", link);
      dispatcher.addMember("there", member(1));
      share("a", qos);
      expect(await happened()).toEqual(["a to 1"]);

      if (fate === "dies") network.kill("there");
      link.isClosed = true;
      report("a", "Gone");
      expect([await happened(), drops.counts]).toEqual([expected, {}]);
    },
  );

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
    [0, "drops the message", ["b to 1", "c to 1"], { group_queue_full: 1 }],
    [1, "keeps it, since the inbox has it", ["b to 1", "c to 1", "d to 1"], {}],
  ] as const)("at QoS %i %s", async (qos, _rule, expected, counts) => {
    const { dispatcher, share, drops, happened } = await setUp([member(1)], TINY_QUEUE);
    share("a");
    await happened();
    share("bc", 0);
    share("d", qos);
    expect(await happened()).toEqual([]);

    dispatcher.addMember("here", member(1, 9));
    expect([await happened(), drops.counts]).toEqual([expected, counts]);
  });
});

test("P4 a QoS 0 message waits for the stored one that its publisher sent before it", async () => {
  const { dispatcher, share, happened } = await setUp([member(1, 9)]);
  dispatcher.onShare(0, [dispatcher.reader.inbox, 1], messageOf("b", 0));
  expect(await happened()).toEqual([]);
  share("ac");
  expect(await happened()).toEqual(["a to 1", "b to 1", "c to 1"]);
});

test("P8 what a clean member held under a dispatcher that died goes to another member", async () => {
  const members = [member(1, 9)];
  const { dispatcher, share, report, claim, drops, happened } = await setUp(members);
  share("abc");
  await happened();
  report("b", "Done");
  dispatcher.reader.stop();
  await happened();

  members[0] = member(2, 9);
  await claim();
  expect([await happened(), drops.counts]).toEqual([["a to 2", "c to 2"], {}]);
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
    void dispatcher.handOver();
    expect(await happened()).toEqual(["closed"]);
    await claim();
    share("b");
    expect(await happened()).toEqual(["b to 2"]);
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
