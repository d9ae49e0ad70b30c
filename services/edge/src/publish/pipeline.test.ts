import { ReasonCode, type QoS } from "@dunlin/protocol";
import { deferred, RateLimiter } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { keys } from "@dunlin/wire";
import { describe, expect, test } from "vitest";
import { fakeRuntime, messageOf, partial, TENANT, textOf } from "../fakes.testing.ts";
import { Stats } from "../observe/stats.ts";
import { fakePipelineDeps } from "./pipeline.testing.ts";
import { Pipeline, type PipelineOwner } from "./pipeline.ts";

const KIB = 1024;

function setUp() {
  const { scope, clock, settle } = fakeRuntime();
  const events: string[] = [];
  const behind = fakePipelineDeps(scope, events);

  function connect(limiters: { client?: RateLimiter; tenant?: RateLimiter } = {}) {
    let last = "";
    const owner: PipelineOwner = {
      saveOrigin: () => behind.gate("origin", last),
      onSettled: ({ message, reason }) =>
        events.push(
          `${reason === ReasonCode.QuotaExceeded ? "refused" : "acked"} ${textOf(message)}`,
        ),
      onError: (error) => events.push(String(error)),
    };
    const sender = { tenant: TENANT, clientId: "c", sessionKey: keys.session(TENANT, "c") };
    const tenant = { stats: new Stats(), rateLimiter: limiters.tenant };
    const pipeline = new Pipeline(behind.deps, owner, sender, tenant, limiters.client);
    function publish(text: string, qos: QoS = 1, retain = false, marks = {}) {
      const publication = pipeline.createPublication(messageOf(text, qos, { retain }), 1);
      if (qos === 2) publication.origin = { series: "s", number: 0, floor: 0 };
      last = text;
      pipeline.add(Object.assign(publication, marks));
      pipeline.resume();
    }
    function request(name: string, work: Promise<void> = Promise.resolve()) {
      pipeline.addRequest({ bytes: 1, run: () => (events.push(`ran ${name}`), work) });
      pipeline.resume();
    }
    return { pipeline, publish, request };
  }

  /** What has happened since the last call. */
  const happened = async (ms = 0) => (await clock.advance(ms), events.splice(0));
  return { ...behind, connect, happened, settle };
}

describe("order (P4)", () => {
  const waits = [
    // What the first message waits for, its QoS, whether it is retained, and what passes meanwhile.
    ["route", 1, false, []],
    ["retain", 1, true, []],
    ["origin", 2, false, []],
    ["receipt", 1, false, ["routed first", "routed second"]],
  ] as const;

  test.each(waits)("nothing overtakes a message that waits for its %s", async (...row) => {
    const [stage, qos, retain, meanwhile] = row;
    const { connect, block, happened } = setUp();
    const { publish } = connect();
    const unblock = block(stage, "first");
    publish("first", qos, retain);
    publish("second");
    expect(await happened()).toEqual(meanwhile);

    unblock();
    const all = ["routed first", "routed second", "acked first", "acked second"];
    expect(await happened()).toEqual(all.slice(meanwhile.length));
  });

  test("another client does not wait", async () => {
    const { connect, block, happened } = setUp();
    block("route", "stuck");
    connect().publish("stuck");
    connect().publish("free");
    expect(await happened()).toEqual(["routed free", "acked free"]);
  });

  test.each([
    ["a repeat", { isRepeat: true }, "acked second"],
    ["a refused message", { reason: ReasonCode.QuotaExceeded }, "refused second"],
  ])("%s is not routed, and is answered in its place", async (_name, marks, answer) => {
    const { connect, block, happened } = setUp();
    const { publish } = connect();
    const unblock = block("receipt", "first");
    publish("first");
    publish("second", 1, false, marks);
    expect(await happened()).toEqual(["routed first"]);
    unblock();
    expect(await happened()).toEqual(["acked first", answer]);
  });

  test.each([
    ["a full store", new StoreRefusal("full"), []],
    ["any other failure", new Error("broken"), ["Error: broken"]],
  ])("%s refuses a retained message alone", async (_name, error, reported) => {
    const { connect, block, happened } = setUp();
    const { publish } = connect();
    const fail = block("retain", "first");
    publish("first", 1, true);
    publish("second");
    fail(error);
    expect(await happened()).toEqual([
      ...reported,
      "routed second",
      "refused first",
      "acked second",
    ]);
  });
});

describe("requests", () => {
  test("run after the messages before them, and before those after them", async () => {
    const { connect, block, happened } = setUp();
    const { publish, request } = connect();
    const [unblock, subscribed] = [block("route", "before"), deferred()];
    publish("before", 0);
    request("subscribe", subscribed.promise);
    request("unsubscribe");
    publish("after", 0);
    expect(await happened()).toEqual([]);

    unblock();
    expect(await happened()).toEqual(["routed before", "ran subscribe", "ran unsubscribe"]);
    subscribed.resolve();
    expect(await happened()).toEqual(["routed after"]);
  });

  test("one that fails is reported, and frees the pipeline", async () => {
    const { connect, happened } = setUp();
    const { publish, request } = connect();
    request("subscribe", Promise.reject(new Error("broken")));
    publish("after", 0);
    expect(await happened()).toEqual(["ran subscribe", "Error: broken", "routed after"]);
  });
});

describe("rate limits", () => {
  const perSecond = (messages: number) => new RateLimiter(messages, undefined);

  test.each([
    ["the client's", () => ({ client: perSecond(2) })],
    ["the tenant's", () => ({ tenant: perSecond(2) })],
    ["the lower of the two", () => ({ client: perSecond(100), tenant: perSecond(2) })],
  ])("%s delays messages, and drops none", async (_name, limiters) => {
    const { connect, happened } = setUp();
    const { publish } = connect(limiters());
    for (const text of "1234") publish(text, 0);
    expect(await happened(499)).toEqual(["routed 1", "routed 2"]);
    expect(await happened(1)).toEqual(["routed 3"]);
    expect(await happened(500)).toEqual(["routed 4"]);
  });

  test("a connection that has ended skips them, but not twice running", async () => {
    const { connect, happened } = setUp();
    const client = perSecond(1);
    const first = connect({ client });
    for (const text of "123") first.publish(text, 0);
    void first.pipeline.drained();
    expect(await happened()).toEqual(["routed 1", "routed 2", "routed 3"]);

    const second = connect({ client });
    second.publish("4", 0);
    void second.pipeline.drained();
    expect(await happened(2000)).toEqual([]);
    expect(await happened(2000)).toEqual(["routed 4"]);
  });
});

test("with no lease, nothing is routed or acknowledged", async () => {
  const { connect, block, lease, happened } = setUp();
  const { publish } = connect();
  const unblock = block("receipt", "first");
  publish("first");
  lease.lose();
  unblock();
  publish("second");
  expect(await happened(60_000)).toEqual(["routed first"]);

  lease.regain();
  expect(await happened()).toEqual(["routed second", "acked first", "acked second"]);
});

test.each([
  [1000, "has room", false],
  [1024, "has room", true],
  [15, "is over its budget", false],
  [16, "is over its budget", true],
])("holding %i KiB while the edge %s, full is %s", async (kib, edge, isFull) => {
  const { connect, block, deps, settle } = setUp();
  const othersBytes = edge === "has room" ? 0 : deps.unsettled.bytesMax;
  deps.unsettled.bytes = othersBytes;
  const { pipeline, publish } = connect();
  const text = "x".repeat(kib * KIB);
  const unblock = block("receipt", text);
  publish(text);
  expect(pipeline.isFull).toBe(isFull);

  unblock();
  await settle();
  expect([pipeline.isFull, pipeline.isEmpty]).toEqual([false, true]);
  expect(deps.unsettled.bytes).toBe(othersBytes);
});

test("draining waits for receipts, and then for the links that took QoS 0", async () => {
  const { connect, block, settle } = setUp();
  const { pipeline, publish } = connect();
  const [unblock, received] = [block("receipt", "last"), deferred()];
  let [isAsked, isDrained] = [false, false];
  pipeline.usedLinks.add(partial({ received: () => ((isAsked = true), received.promise) }));
  publish("last");
  void pipeline.drained().then(() => (isDrained = true));

  await settle();
  expect([isAsked, isDrained]).toEqual([false, false]);
  unblock();
  await settle();
  expect([isAsked, isDrained]).toEqual([true, false]);
  received.resolve();
  await settle();
  expect(isDrained).toBe(true);
});
