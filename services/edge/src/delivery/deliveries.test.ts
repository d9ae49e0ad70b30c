import { Outcome } from "@dunlin/cluster";
import { ReasonCode, type ProtocolVersion, type QoS } from "@dunlin/protocol";
import { deferred } from "@dunlin/runtime";
import { INBOX_PACKET_IDS } from "@dunlin/store";
import { describe, expect, test } from "vitest";
import {
  fakeAccess,
  fakeDenials,
  fakeDrops,
  fakeRuntime,
  FakeSink,
  messageOf,
  TENANT,
} from "../fakes.testing.ts";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import { Rights } from "../tenants/rights.ts";
import { Budget } from "./budget.ts";
import { Deliveries } from "./deliveries.ts";
import { GroupDelivery } from "./group-delivery.ts";
import { Window } from "./window.ts";

const QUEUED_BYTES_MAX = 40_000;

function setUp({ receiveMaximum = 2, inbox = undefined as string | undefined } = {}) {
  const { clock, settle } = fakeRuntime();
  const [sink, drops, budget] = [new FakeSink(), fakeDrops(), new Budget(2 ** 30)];
  const failures: unknown[] = [];
  let isAllowed = true;
  const rights = new Rights(
    fakeAccess(() => isAllowed),
    { tenant: TENANT },
    "c",
  );
  const owner = {
    tenant: TENANT,
    clientId: "c",
    sessionKey: "c",
    inbox,
    rights,
    forbiddenFilterFor: () => undefined,
    fail: (cause: unknown) => failures.push(cause),
  };
  const deps = { clock, queuedBytesMax: QUEUED_BYTES_MAX, budget, drops, denials: fakeDenials };
  const window = new Window({ version: 5, receiveMaximum }, 1024);
  const deliveries = new Deliveries(deps, owner, sink, window);
  const offer = (text: string, qos: QoS = 1, observer?: DeliveryObserver) =>
    deliveries.offer(messageOf(text, qos), qos, false, [], observer, 0);
  const forbid = () => ((isAllowed = false), rights.reload());
  return { deliveries, sink, drops, budget, failures, offer, forbid, settle };
}

describe("the window", () => {
  test("[MQTT5-3.3.4-9] holds messages past Receive Maximum, and QoS 0 behind them", () => {
    const { deliveries, sink, budget, offer } = setUp();
    for (const text of "abc") offer(text);
    offer("d", 0);
    expect(sink.take()).toEqual(["PUBLISH a id=1", "PUBLISH b id=2"]);

    deliveries.onPuback(2);
    deliveries.pump();
    expect(sink.take()).toEqual(["PUBLISH c id=3", "PUBLISH d"]);
    expect(budget.bytes).toBe(0);
  });

  test.each([
    // Version, Receive Maximum, acknowledgements in each tick, and the size after them.
    ["is an MQTT 5 client's own", 5, 50, [], 50],
    ["is at most max-inflight", 5, 65_535, [], 100],
    ["starts at 20 before MQTT 5", 4, 65_535, [], 20],
    ["doubles when all of it is acknowledged in one tick", 4, 65_535, [20], 40],
    ["stays when that takes two ticks", 4, 65_535, [19, 19], 20],
    ["needs the whole new window to double again", 4, 65_535, [20, 39], 40],
    ["stops growing at max-inflight", 4, 65_535, [20, 40, 80], 100],
  ])("%s", (_rule, version, receiveMaximum, ticks, size) => {
    const window = new Window({ version: version as ProtocolVersion, receiveMaximum }, 100);
    for (const count of ticks) {
      for (let n = 0; n < count; n++) window.onAcknowledged();
      window.onTick();
    }
    expect(window.size).toBe(size);
  });
});

describe("messages wait for SUBACK", () => {
  test.each<[string, (rig: ReturnType<typeof setUp>) => void]>([
    ["the last one is sent", ({ deliveries }) => deliveries.onSuback()],
    ["two seconds have passed", ({ deliveries }) => deliveries.onTick(1)],
    ["a quarter of the queue is used", ({ offer }) => offer("x".repeat(QUEUED_BYTES_MAX / 4), 0)],
  ])("until %s", (_name, end) => {
    const rig = setUp();
    const { deliveries, sink, offer } = rig;
    deliveries.holdForSuback();
    deliveries.holdForSuback();
    offer("a", 0);
    deliveries.onSuback();
    deliveries.onTick(1999);
    expect(sink.take()).toEqual([]);

    end(rig);
    expect(sink.take()[0]).toBe("PUBLISH a");
  });
});

describe("packet ids", () => {
  test.each([
    ["a clean session", undefined, 1],
    [
      "a persistent session, which leaves the lower ones to its inbox",
      "inbox",
      INBOX_PACKET_IDS + 1,
    ],
  ])("wrap, and skip those in flight or reserved, in %s", (_name, inbox, first) => {
    const { deliveries, sink, offer } = setUp({ inbox });
    offer("stuck");
    expect(deliveries.reservePacketId()).toBe(first + 1);
    for (let id = first + 2; id <= 65_535; id++)
      deliveries.returnPacketId(deliveries.reservePacketId());
    offer("next");
    expect(sink.take()).toEqual([`PUBLISH stuck id=${first}`, `PUBLISH next id=${first + 2}`]);
  });
});

describe("acknowledgements", () => {
  test.each([
    // What the client answers to a QoS 2 message, what it is sent, and what stays in flight.
    ["PUBREC gets PUBREL", [ReasonCode.Success], ["PUBREL 1"], 1],
    ["a second PUBREC gets it again", [0, 0], ["PUBREL 1", "PUBREL 1"], 1],
    ["a PUBREC that refuses ends the exchange", [ReasonCode.UnspecifiedError], [], 0],
    ["an unknown PUBREC is told so", [ReasonCode.UnspecifiedError, 0], ["PUBREL 1 0x92"], 0],
  ] as const)("%s", (_rule, reasons, packets, inflightCount) => {
    const { deliveries, sink, offer } = setUp();
    offer("a", 2);
    for (const reason of reasons) deliveries.onPubrec(1, reason);
    expect(sink.take().slice(1)).toEqual(packets);
    expect(deliveries.inflightCount).toBe(inflightCount);
  });

  test("PUBREL waits until the PUBREC has been stored", async () => {
    const { deliveries, sink, offer, settle } = setUp();
    const saved = deferred();
    offer("a", 2, Object.assign(new GroupDelivery(() => {}), { onReceived: () => saved.promise }));
    deliveries.onPubrec(1, ReasonCode.Success);
    deliveries.onPubrec(1, ReasonCode.Success);
    await settle();
    expect(sink.take()).toEqual(["PUBLISH a id=1"]);
    saved.resolve();
    await settle();
    expect(sink.take()).toEqual(["PUBREL 1"]);
  });

  test("an unknown id is ignored, and the wrong packet for a known one is an error", () => {
    const { deliveries, offer } = setUp();
    offer("a", 2);
    deliveries.onPuback(7);
    expect(() => deliveries.onPuback(1)).toThrow("PUBACK is the wrong answer to packet 1");
  });
});

describe("no drop is silent (P9)", () => {
  test.each([
    [0, []],
    [1, [{ reason: ReasonCode.QuotaExceeded }]],
  ] as const)("a full queue drops QoS %i, and only above 0 disconnects", (qos, expected) => {
    const { sink, drops, failures, offer } = setUp();
    sink.isWritable = false;
    for (const letter of "ab") offer(letter.repeat(QUEUED_BYTES_MAX / 2), qos);
    expect(drops.counts).toEqual({ queue_full: 1 });
    expect(failures).toMatchObject(expected);
  });

  test.each<[string, (rig: ReturnType<typeof setUp>) => void]>([
    ["not_authorized", ({ forbid }) => forbid()],
    ["too_large", ({ sink }) => (sink.payloadBytesMax = 0)],
    ["disconnected", ({ deliveries }) => deliveries.close()],
  ])("a message that waited is counted as %s", (reason, change) => {
    const rig = setUp();
    rig.deliveries.suspend(true);
    rig.offer("a");
    change(rig);
    rig.deliveries.suspend(false);
    expect(rig.sink.take()).toEqual([]);
    expect(rig.drops.counts).toEqual({ [reason]: 1 });
  });

  test.each([
    [1, "goes back to its group", Outcome.Gone, {}],
    [2, "is lost [MQTT5-4.8.2-5]", Outcome.Done, { disconnected: 1 }],
  ] as const)(
    "on closing, a group's QoS %i message in flight %s",
    (qos, _rule, outcome, counts) => {
      const { deliveries, drops, offer } = setUp();
      const outcomes: number[] = [];
      offer("a", qos, new GroupDelivery((each) => outcomes.push(each)));
      deliveries.close();
      expect(outcomes).toEqual([outcome]);
      expect(drops.counts).toEqual(counts);
    },
  );
});
