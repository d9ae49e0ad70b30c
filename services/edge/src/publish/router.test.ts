import type { Link, Receipt, PartitionLink, ResultWaiter } from "@dunlin/cluster";
import { ReasonCode, type QoS } from "@dunlin/protocol";
import { DONE, Status, type GroupTarget } from "@dunlin/wire";
import { describe, expect, test } from "vitest";
import { fakeRuntime, messageOf, partial, TENANT } from "../fakes.testing.ts";
import { Stats } from "../observe/stats.ts";
import { Recipient } from "../routing/recipient.ts";
import type { Route } from "../routing/route.ts";
import { CachedTopic } from "../routing/topic-cache.ts";
import { GroupPlaces } from "./group-places.ts";
import { Publication } from "./publication.ts";
import { Router } from "./router.ts";
import { UsedLinks } from "./used-links.ts";

const { Success, QuotaExceeded, NoMatchingSubscribers } = ReasonCode;
const principal = (clientId: string) => ({ clientId, identity: { tenant: TENANT } });

/** By the number of their inbox. */
const NAMES = ["", "lamp", "self", "denied", "fan", "door"];

/** A persistent subscriber. Its session is named after it. */
function inbox(name: string, qos: QoS = 1, noLocal = false, partition = 0) {
  const options = { qos, noLocal, retainAsPublished: false, subscriptionId: 0 };
  const target = { partition, inbox: NAMES.indexOf(name), principal: principal(name) };
  return new Recipient(target, name, [options]);
}

const group = (isOnline: boolean, ...stored: string[]): GroupTarget => [
  "g",
  isOnline,
  stored.length > 0 ? 1 : 0,
  stored.map(principal),
];

function setUp(targets: Partial<Route> = {}) {
  const world = {
    hasRoute: true,
    hasCredit: true,
    hasInboxRoom: true,
    hasDispatcher: true,
    hasDispatcherCredit: true,
    isLinkIdle: true,
    isFull: false,
    localCount: 0,
    connectors: [] as string[] | undefined,
    hasConnectorCredit: true,
  };
  const sent: string[] = [];
  const receipts: Receipt[] = [];
  const appends: ResultWaiter[] = [];
  const places: unknown[] = [];
  const link = partial<Link>({
    admits: () => world.hasCredit,
    mark: (receipt) => !world.isLinkIdle && receipts.push(receipt) > 0,
    publish(_tenant, _message, receipt) {
      sent.push("edge");
      if (receipt) receipts.push(receipt);
    },
  });
  const dispatcherLink = partial<Link>({
    admits: () => world.hasDispatcherCredit,
    share(_group, _publisher, after) {
      sent.push("dispatcher");
      places.push(after);
    },
  });
  const partition = partial<PartitionLink>({
    admits: () => world.hasInboxRoom,
    append(_message, _publisher, _origin, _priority, recipients, waiter) {
      const nameOf = (inbox: number | string) =>
        typeof inbox === "string" ? "group's inbox" : NAMES[inbox];
      sent.push(
        recipients.map(({ inbox, options }) => `${nameOf(inbox)} at ${options.qos}`).join(", "),
      );
      appends.push(waiter);
    },
    command: async () => ({ ...DONE, revision: 7, count: appends.length }),
  });
  const route = {
    isLocal: true,
    links: [] as Link[],
    subscribedLinkCount: targets?.links?.length ?? 0,
    inboxes: [],
    groups: [],
    ...targets,
  };
  const dispatchers = new Map<string, { onShare(): void }>();
  const router = new Router({
    connectorRoutes: { of: () => world.connectors?.map((name) => ({ name, key: name })) },
    connectorAppender: {
      admits: () => world.hasConnectorCredit,
      append: (all) => sent.push(...all.map(({ name }) => `to ${name}`)),
      drop: (all) => sent.push(...all.map(({ name }) => `dropped for ${name}`)),
    },
    lookups: { routeOf: () => (world.hasRoute ? route : undefined) },
    local: { deliver: () => (world.localCount > 0 && sent.push("local"), world.localCount) },
    journals: { partitions: [partition, partition], of: () => partition },
    directory: {
      dispatchers,
      dispatcherOf: () => (world.hasDispatcher ? dispatcherLink : undefined),
    },
    readers: {
      mayReceive: ({ clientId }) => !clientId.startsWith("denied"),
      countWithheld: (all) => sent.push(...all.map(({ clientId }) => `withheld from ${clientId}`)),
    },
    storeWatch: world,
    spans: fakeRuntime().spans,
    tracedDeliveriesMax: 0,
  });
  const stats = new Stats();
  const publisher = {
    sessionKey: "self",
    sender: { tenant: TENANT, sessionKey: "self", clientId: "", connector: "bringer" },
    hash: 0,
    stats,
    usedLinks: new UsedLinks(),
    groupPlaces: new GroupPlaces(),
    resume() {},
  };
  const owner = { resumeSoon() {}, onOverQuota() {}, findLiveReader() {} };
  function publish(qos: QoS, isWill = false) {
    const topic = new CachedTopic(TENANT, "a");
    const publication = new Publication(topic, messageOf("m", qos), 1, owner);
    publication.isWill = isWill;
    return Object.assign(publication, { isRouted: router.route(publisher, publication, 0) });
  }
  const addEdge = () => (route.links = [link]);
  return { world, sent, receipts, appends, places, dispatchers, stats, publish, addEdge };
}

/** A route with one recipient of each kind. */
function setUpAll() {
  const rig = setUp({ inboxes: [inbox("lamp")], groups: [group(true)] });
  rig.addEdge();
  rig.world.localCount = 1;
  return rig;
}

const EVERYONE = {
  0: ["dispatcher", "edge", "local"],
  1: ["lamp at 1", "group's inbox at 1", "edge", "local"],
};

describe("all at once, or not yet (P4)", () => {
  test.each([
    [1, "hasRoute"],
    [1, "hasCredit"],
    [1, "hasInboxRoom"],
    [0, "hasDispatcher"],
    [0, "hasDispatcherCredit"],
  ] as const)("nobody gets a QoS %i message until %s", (qos, condition) => {
    const { world, sent, publish } = setUpAll();
    world[condition] = false;
    expect(publish(qos)).toMatchObject({ isRouted: false, holds: 0 });
    expect(sent).toEqual([]);

    world[condition] = true;
    expect(publish(qos).isRouted).toBe(true);
    expect(sent).toEqual(EVERYONE[qos]);
  });

  test("a group's QoS 0 message waits to learn where the publisher's stored ones end", async () => {
    const { places, publish } = setUp({ groups: [group(true)] });
    publish(1);
    expect(publish(0).isRouted).toBe(false);
    await Promise.resolve();
    expect([publish(0).isRouted, places]).toEqual([true, [[7, 1]]]);
  });

  test("an inbox waits until the publisher's QoS 0 messages have crossed their links", () => {
    const { world, receipts, publish, addEdge } = setUp({ inboxes: [inbox("lamp")] });
    addEdge();
    publish(0);
    world.isLinkIdle = false;
    expect(publish(1).isRouted).toBe(false);
    receipts.pop()!.release();
    expect(publish(1).isRouted).toBe(true);
  });
});

test("a message is held until the inbox, the group and the edge all have it (P2)", () => {
  const { receipts, appends, publish } = setUpAll();
  const publication = publish(1);
  expect(publication.holds).toBe(3);
  for (const append of appends) append.onResult(DONE);
  receipts[0]!.release();
  expect(publication).toMatchObject({ holds: 0, reason: Success });
});

test("each partition gets a broadcast once, with its recipients", () => {
  const inboxes = [inbox("lamp"), inbox("fan", 2), inbox("door", 1, false, 1)];
  const { sent, publish } = setUp({ inboxes });
  expect([publish(2).holds, sent]).toEqual([2, ["lamp at 1, fan at 2", "door at 1"]]);
});

test("a message that reaches nobody is acknowledged as such, and counted", () => {
  const { stats, publish } = setUp();
  expect(publish(1)).toMatchObject({ isRouted: true, reason: NoMatchingSubscribers });
  expect(stats.messagesWithNoSubscriber).toBe(1);
});

describe("a full store", () => {
  const lamp = { inboxes: [inbox("lamp")] };
  const stored = { groups: [group(true, "lamp")] };
  const denied = { inboxes: [inbox("denied")] };

  test.each([
    ["refuses what an inbox needs", lamp, 1, false, QuotaExceeded, []],
    ["refuses what a group's inbox needs", stored, 1, false, QuotaExceeded, []],
    ["takes a will", lamp, 1, true, Success, ["lamp at 1", "local"]],
    ["passes QoS 0", lamp, 0, false, Success, ["local"]],
    [
      "refuses what a group of clean members needs",
      { groups: [group(true)] },
      1,
      false,
      QuotaExceeded,
      [],
    ],
    ["passes what is only live", {}, 1, false, Success, ["local"]],
    ["passes what no inbox may have", denied, 1, false, Success, ["withheld from denied", "local"]],
  ] as const)("%s", (_rule, targets, qos, isWill, reason, recipients) => {
    const { world, sent, publish } = setUp(targets);
    Object.assign(world, { isFull: true, localCount: 1 });
    expect(publish(qos, isWill)).toMatchObject({ isRouted: true, reason });
    expect(sent).toEqual(recipients);
  });

  test("found only by the write refuses a message that others may have", () => {
    const { appends, publish } = setUp(lamp);
    const publication = publish(1);
    appends[0]!.onResult({ ...DONE, status: Status.Refused });
    expect(publication).toMatchObject({ holds: 0, reason: QuotaExceeded, wasRouted: true });
  });
});

test.each([
  ["gets the lower QoS", inbox("lamp", 1), 2, ["lamp at 1"]],
  ["gets no higher a QoS than was published", inbox("lamp", 2), 1, ["lamp at 1"]],
  ["gets nothing at QoS 0", inbox("lamp", 0), 1, []],
  ["[MQTT5-3.8.3-3] skips its own message under No Local", inbox("self", 1, true), 1, []],
  ["gets another's message under No Local", inbox("lamp", 1, true), 1, ["lamp at 1"]],
  ["has a forbidden message withheld", inbox("denied"), 1, ["withheld from denied"]],
  ["counts nothing as withheld that it would not store", inbox("denied", 0), 1, []],
] as const)("an inbox %s", (_rule, recipient, qos, expected) => {
  const { sent, publish } = setUp({ inboxes: [recipient] });
  publish(qos);
  expect(sent).toEqual(expected);
});

describe("a share group", () => {
  test.each([
    ["of clean members goes by its inbox (P8)", group(true), 1, ["group's inbox at 1"]],
    ["with a persistent member goes by its inbox", group(true, "a"), 1, ["group's inbox at 1"]],
    ["gets QoS 0 live all the same", group(true, "a"), 0, ["dispatcher"]],
    ["that is offline keeps QoS 1", group(false, "a"), 1, ["group's inbox at 1"]],
    ["that is offline misses QoS 0", group(false, "a"), 0, []],
    ["stores what any member may read", group(false, "denied", "a"), 1, ["group's inbox at 1"]],
    [
      "stores what only an online member may read",
      group(true, "denied"),
      1,
      ["group's inbox at 1"],
    ],
    [
      "counts one copy as withheld",
      group(false, "denied1", "denied2"),
      1,
      ["withheld from denied1"],
    ],
  ] as const)("%s", (_rule, target, qos, expected) => {
    const { sent, publish } = setUp({ groups: [target] });
    publish(qos);
    expect(sent).toEqual(expected);
  });

  test("whose dispatcher is here gets QoS 0 with no link", () => {
    const { sent, dispatchers, publish } = setUp({ groups: [group(true)] });
    dispatchers.set("g", { onShare: () => void sent.push("our dispatcher") });
    expect([publish(0).holds, sent]).toEqual([0, ["our dispatcher"]]);
  });
});

describe("connectors", () => {
  test.each([
    ["until the edge knows its connectors", { connectors: undefined }, 0, undefined],
    ["until their partitions have credit", { hasConnectorCredit: false }, 0, undefined],
    ["and not back through the one that brought it", {}, 1, ["to other", "local"]],
    ["not at all at QoS 1 if the store is full", { isFull: true }, 1, []],
    [
      "to the rest at QoS 0 if the store is full",
      { isFull: true },
      0,
      ["dropped for other", "local"],
    ],
  ] as const)("a message waits or goes %s", (_, change, qos, expected) => {
    const { world, sent, publish } = setUp();
    Object.assign(world, { connectors: ["bringer", "other"], localCount: 1 }, change);
    const { isRouted, reason } = publish(qos);
    expect(isRouted).toBe(expected !== undefined);
    expect(sent).toEqual(expected ?? []);
    expect(reason).toBe(expected?.length === 0 ? QuotaExceeded : Success);
  });
});
