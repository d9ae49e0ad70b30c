import { ReasonCode } from "@dunlin/protocol";
import { deferred } from "@dunlin/runtime";
import { deliveryOptions, keys, Priority } from "@dunlin/wire";
import { describe, expect, test } from "vitest";
import {
  FakeCluster,
  fakeDrops,
  fakeHistory,
  fakeRuntime,
  messageOf,
  TENANT,
} from "../fakes.testing.ts";
import { ClaimLost } from "./claim.ts";
import { Claims } from "./claims.ts";
import { SessionStore, type OpenRequest, type SessionStoreDeps } from "./session-store.ts";

const KEY = keys.session(TENANT, "lamp");
const HOUR_MS = 3_600_000;
const will = (delaySeconds: number) => ({ will: { message: "", delaySeconds } });
const as = (username: string | undefined) => ({ identity: { tenant: TENANT, username } });

/** Two edges that share a store. */
async function setUp(sessionOwner: SessionStoreDeps["sessionOwner"] = "user") {
  const { scope, clock, settle, finish } = fakeRuntime();
  const [network, drops] = [await FakeCluster.start(scope), fakeDrops()];
  const events: string[] = [];
  const hooks = { willRouted: Promise.resolve() };

  function edge(id: string) {
    const cluster = network.join(id);
    const { journals } = cluster;
    const sessionStore = new SessionStore({
      scope,
      journals,
      drops,
      sessionOwner,
      claims: new Claims(cluster, journals, fakeHistory),
      presence: { disconnected: async () => void events.push("disconnected") },
      publisher: { publishWill: () => (events.push("will"), hooks.willRouted) },
    });
    /** A client that lets go of its session when it is asked to. */
    async function connect(request: Partial<OpenRequest> = {}) {
      const slot = sessionStore.newConnectSlot();
      const opening = sessionStore.open(KEY, {
        ...as(undefined),
        clientId: "lamp",
        cleanStart: false,
        expirySeconds: 60,
        will: undefined,
        address: undefined,
        isWanted: () => true,
        onRelease: (cause) => (events.push(cause), void letGo()),
        slot,
        ...request,
      });
      const opened = await finish(opening);
      slot.end();
      const letGo = (): Promise<void> => {
        const { claim } = opened!;
        claim.isInUse = false;
        return sessionStore.letGo(claim, { ...claim.record, offlineSinceMs: clock.nowMs() });
      };
      return { ...opened, leave: () => finish(letGo()) };
    }
    return Object.assign(sessionStore, { connect, journals });
  }

  const [one, two] = [edge("one"), edge("two")];
  const record = () => finish(two.journals.session(KEY));
  /** What a matcher asks for, having seen the session offline for this long. */
  async function sweep(offlineForMs: number) {
    const { offlineSinceMs } = (await record())!;
    let isDone = false;
    const handled = two.handleDue({ session: KEY, offlineSinceMs, offlineForMs });
    scope.spawn(handled.then(() => (isDone = true)));
    await clock.advance(1000, () => isDone);
  }
  /** Gives the session a message, whose loss is counted under the reason why the session ends. */
  async function fillInbox() {
    const { inbox } = (await record())!.state!;
    const recipients = [{ inbox, options: deliveryOptions(1, false) }];
    two.journals
      .of(KEY)
      .append(messageOf("m"), 0, undefined, Priority.Ordinary, recipients, { onResult() {} });
    await settle();
    return inbox;
  }
  return {
    one,
    two,
    network,
    clock,
    events,
    hooks,
    record,
    sweep,
    fillInbox,
    lost: drops.counts,
    settle,
    finish,
  };
}

describe("a takeover (P5)", () => {
  test.each(["one", "two"] as const)(
    "on edge %s waits for the old will to be routed",
    async (id) => {
      const rig = await setUp();
      const routed = deferred();
      rig.hooks.willRouted = routed.promise;
      await rig.one.connect(will(0));
      const taking = rig[id].connect().finally(() => rig.events.push("connected"));
      await rig.settle();
      expect(rig.events).toEqual(["takeover", "disconnected", "will"]);

      routed.resolve();
      await rig.settle();
      expect((await taking).isResumed).toBe(true);
      expect((await rig.record())!.owner!.edge).toBe(id);
    },
  );

  test("from a dead edge does what that edge left undone, and fences it out", async () => {
    const { one, two, network, events, record, settle } = await setUp();
    const { claim } = await one.connect(will(0));
    network.kill("one");
    expect((await two.connect()).isResumed).toBe(true);
    expect(events).toEqual(["disconnected", "will"]);
    const before = await record();
    void claim!.write(claim!.record);
    await settle();
    expect(await record()).toEqual(before);
  });

  test("leaves a claim that somebody has overwritten unable to write", async () => {
    const { one, two, record, finish } = await setUp();
    const { claim } = await one.connect();
    const { revision } = claim!;
    await finish(
      two.journals
        .of(KEY)
        .command({ name: "saveSession", key: KEY, revision, record: (await record())! }),
    );
    await expect(finish(claim!.write(claim!.record))).rejects.toThrow(ClaimLost);
  });

  test("by a client that has given up disturbs nobody", async () => {
    const { one, two, events } = await setUp();
    await one.connect();
    expect((await two.connect({ isWanted: () => false })).claim).toBeUndefined();
    expect(events).toEqual([]);
  });

  test("a matcher's request leaves a connected session alone", async () => {
    const { one, sweep, events, record } = await setUp();
    await one.connect(will(0));
    await sweep(HOUR_MS);
    expect(events).toEqual([]);
    expect((await record())!.owner!.edge).toBe("one");
  });
});

describe("ownership (P12)", () => {
  test.each([
    // The setting, the first user, what becomes of its connection, the second user, and the result.
    ["user", "ann", "connected", "ann", "resumed"],
    ["user", "ann", "connected", "bob", "refused"],
    ["user", "ann", "connected", undefined, "refused"],
    ["user", "ann", "offline", "bob", "refused"],
    ["user", "ann", "on a dead edge", "bob", "refused"],
    ["user", "ann", "expired", "bob", "new"],
    ["user", undefined, "connected", "bob", "resumed"],
    ["client-id", "ann", "connected", "bob", "resumed"],
  ] as const)("by %s: %s is %s, and %s is %s", async (setting, owner, state, user, expected) => {
    const { one, two, network, clock, events, record } = await setUp(setting);
    const { leave } = await one.connect(as(owner));
    if (state === "offline" || state === "expired") await leave();
    if (state === "expired") await clock.advance(60_000);
    if (state === "on a dead edge") network.kill("one");
    const before = { record: await record(), events: [...events] };

    const second = two.connect(as(user));
    if (expected !== "refused")
      return expect((await second).isResumed).toBe(expected === "resumed");
    await expect(second).rejects.toMatchObject({ reason: ReasonCode.NotAuthorized });
    expect({ record: await record(), events }).toEqual(before);
  });
});

describe("a client that comes back", () => {
  test.each([
    // Its will is delayed by 10 s, and its session lasts for 60 s.
    ["[MQTT5-3.1.3-9] before the delay withdraws its will", 9999, false, false, undefined],
    ["after the delay finds its will published", 10_000, false, true, undefined],
    ["with Clean Start ends the session, so the will is due", 0, true, true, "clean_start"],
    ["just before expiry resumes", 59_999, false, true, undefined],
    ["at expiry starts afresh", 60_000, false, true, "session_expired"],
  ])("%s", async (_rule, awayMs, cleanStart, hasWill, ending) => {
    const { one, two, clock, events, record, fillInbox, lost } = await setUp();
    await (await one.connect(will(10))).leave();
    const inbox = await fillInbox();
    await clock.advance(awayMs);

    const { isResumed } = await two.connect({ cleanStart });
    expect(isResumed).toBe(ending === undefined);
    expect((await record())!.state!.inbox === inbox).toBe(isResumed);
    expect(events.includes("will")).toBe(hasWill);
    expect(lost).toEqual(ending ? { [ending]: 1 } : {});
  });
});

describe("a client that stays away", () => {
  test.each([
    // The will's delay, the time away, the step of our clock, wills published, and the session.
    ["keeps its will before the delay", 10, 5000, 0, 0, "stored"],
    ["has its will published after it", 10, 10_000, 0, 1, "stored"],
    ["is waited for if the matcher is a little early", 10, 9500, 0, 1, "stored"],
    ["loses its session at expiry", 10, 60_000, 0, 1, "ended"],
    ["[MQTT5-3.1.2-8] has a later will published at expiry", 600, 60_000, 0, 1, "ended"],
    ["has its will published though the clock stepped back", 10, 10_000, -HOUR_MS, 1, "stored"],
    ["expires though the clock stepped back", 10, 60_000, -HOUR_MS, 1, "ended"],
    ["does not expire early because the clock stepped back", 10, 5000, -HOUR_MS, 0, "stored"],
  ])("%s", async (_rule, delaySeconds, awayMs, stepMs, willCount, state) => {
    const { one, clock, events, record, sweep, fillInbox, lost } = await setUp();
    await (await one.connect(will(delaySeconds))).leave();
    await fillInbox();
    await clock.advance(awayMs);
    clock.stepMs = stepMs;
    await sweep(awayMs);

    expect(events.filter((event) => event === "will")).toHaveLength(willCount);
    expect((await record()) ? "stored" : "ended").toBe(state);
    expect(lost).toEqual(state === "ended" ? { session_expired: 1 } : {});
  });

  test("has its will published only once", async () => {
    const { one, events, sweep } = await setUp();
    await (await one.connect(will(10))).leave();
    await sweep(10_000);
    await sweep(20_000);
    expect(events).toEqual(["disconnected", "will"]);
  });

  test("is not charged with the time of an earlier absence", async () => {
    const { one, two, clock, record, finish } = await setUp();
    await (await one.connect()).leave();
    const { offlineSinceMs } = (await record())!;
    await clock.advance(1000);
    await (await one.connect()).leave();
    await finish(two.handleDue({ session: KEY, offlineSinceMs, offlineForMs: 61_000 }));
    expect((await record())?.state).toBeDefined();
  });
});

test("a clean session leaves no record, and its will does not wait", async () => {
  const { one, events, record } = await setUp();
  await (await one.connect({ expirySeconds: 0, ...will(10) })).leave();
  expect(events).toEqual(["disconnected", "will"]);
  expect(await record()).toBeUndefined();
});

test.each([
  ["removal", "session_deleted"],
  ["inbox-full", "inbox_full"],
])("%s ends a session on another edge, once", async (cause, ending) => {
  const { one, two, events, record, fillInbox, lost, finish } = await setUp();
  await one.connect();
  const inbox = await fillInbox();
  const end = () =>
    finish<unknown>(cause === "removal" ? two.remove(KEY) : two.endOverflowing(KEY, inbox));
  const answers = [await end(), await end()];
  if (cause === "removal") expect(answers).toEqual([true, false]);
  expect(events).toEqual([cause, "disconnected"]);
  expect([await record(), lost]).toEqual([undefined, { [ending]: 1 }]);
});

test("P11 a late report of a full inbox does not end the client's next session", async () => {
  const { one, two, record, fillInbox, finish } = await setUp();
  await one.connect();
  const inbox = await fillInbox();
  await one.connect({ cleanStart: true });
  await finish(two.endOverflowing(KEY, inbox));
  expect((await record())!.owner!.edge).toBe("one");
});
