import { ReasonCode, type ProtocolVersion, type QoS } from "@dunlin/protocol";
import { deferred, KeyedMutex, RateLimiters } from "@dunlin/runtime";
import { deliveryOptions, keys, Priority } from "@dunlin/wire";
import { describe, expect, test } from "vitest";
import { Budget } from "../delivery/budget.ts";
import { Transfers } from "../delivery/transfers.ts";
import {
  fakeAccess,
  FakeCluster,
  fakeDenials as denials,
  fakeDrops,
  fakeHistory,
  fakeRuntime,
  FakeSink,
  messageOf,
  partial,
  TENANT,
} from "../fakes.testing.ts";
import { Origins } from "../publish/origins.ts";
import { fakePipelineDeps } from "../publish/pipeline.testing.ts";
import { Rights } from "../tenants/rights.ts";
import { Tenant } from "../tenants/tenants.ts";
import { Claims } from "./claims.ts";
import { CONNECTION_LOST, type Disconnection } from "./disconnection.ts";
import { SessionStore } from "./session-store.ts";
import { Session, type SessionDeps } from "./session.ts";

const KEY = keys.session(TENANT, "lamp");
const IDENTITY = { tenant: TENANT };
const RECEIVE_MAXIMUM = 2;

async function setUp() {
  const { scope, clock, spans, settle, finish } = fakeRuntime();
  const [network, drops] = [await FakeCluster.start(scope), fakeDrops()];
  const cluster = network.join("here");
  const { journals } = cluster;
  const events: string[] = [];
  const routes = new Set<string>();
  const hooks = { announced: Promise.resolve() };
  const { deps: pipeline, block } = fakePipelineDeps(scope, events);
  const sessionStore = new SessionStore({
    scope,
    journals,
    drops,
    sessionOwner: "user",
    claims: new Claims(cluster, journals, fakeHistory),
    presence: { disconnected: async () => {} },
    publisher: { publishWill: async () => void events.push("will") },
  });
  const deps: SessionDeps = {
    scope,
    sessionStore,
    limits: { inflightMax: 10, sessionExpirySecondsMax: 600 },
    sessions: new Map(),
    presence: { connected: async () => {}, subscriptionsChanged: async () => {} },
    delivery: { clock, drops, denials, queuedBytesMax: 2 ** 20, budget: new Budget(2 ** 30) },
    journals,
    feed: { spans, journals, transfers: new Transfers(2 ** 30) },
    ingress: {
      pipeline,
      drops,
      denials,
      receiveMaximum: RECEIVE_MAXIMUM,
      rateLimiters: new RateLimiters({}),
      origins: new Origins(scope.random),
    },
    subscriptions: {
      journals,
      subscriptionsMax: 2,
      mutex: new KeyedMutex(),
      local: { add() {}, remove() {} },
      members: partial({}),
      announcer: {
        hold: ([, filter]) => (routes.add(filter), hooks.announced),
        release: ([, filter]) => routes.delete(filter),
      },
      onSubscribed() {},
    },
    requests: { denials, retained: { matchedAsOf: async () => undefined } },
    replay: partial({}),
  };
  const tenantState = new Tenant(TENANT);
  tenantState.apply({ hashMatchesParent: true });

  async function connect({ version = 5 as ProtocolVersion, expirySeconds = 60 } = {}) {
    const slot = sessionStore.newConnectSlot();
    const opening = sessionStore.open(KEY, {
      identity: IDENTITY,
      clientId: "lamp",
      cleanStart: false,
      expirySeconds,
      will: { message: "", delaySeconds: 0 },
      address: undefined,
      isWanted: () => true,
      onRelease() {},
      slot,
    });
    const { claim, isResumed } = (await finish(opening))!;
    slot.end();
    const sink = new FakeSink();
    const client = { address: undefined, applyBackPressure() {}, fail: scope.report, giveUp() {} };
    const access = fakeAccess((_action, resource) => resource !== "secret");
    const session = new Session(deps, client, sink, {
      claim,
      tenantState,
      rights: new Rights(access, IDENTITY, "lamp"),
      login: { identity: IDENTITY, problem: () => undefined },
      certificateProblem: undefined,
      connect: { version, receiveMaximum: 10 },
      keepAliveSeconds: 0,
    });
    await Promise.all([session.attach(isResumed), settle()]);
    const { ingress } = session;
    return {
      session,
      /** The packets for the client since the last call. */
      received: async () => (await settle(), sink.take()),
      publish(text: string, qos: QoS, packetId: number, topic = "a") {
        ingress.onPublish(messageOf(text, qos, { topic }), packetId);
        ingress.pipeline.resume();
      },
      subscribe(packetId: number, ...texts: string[]) {
        const requests = texts.map((text) => ({ ...SUBSCRIPTION, text, filter: text }));
        session.subscribe({ packetId, subscriptionId: 0, requests });
        ingress.pipeline.resume();
      },
      async leave(more: Partial<Disconnection> = {}) {
        scope.spawn(
          session.detach({ reason: CONNECTION_LOST, cause: "", keepsWill: false, ...more }),
        );
        await settle();
      },
    };
  }

  const record = () => finish(journals.session(KEY));
  async function append(text: string, qos: QoS) {
    const recipients = [
      { inbox: (await record())!.state!.inbox, options: deliveryOptions(qos, false) },
    ];
    journals
      .of(KEY)
      .append(messageOf(text, qos), 0, undefined, Priority.Ordinary, recipients, { onResult() {} });
    await settle();
  }
  return {
    network,
    connect,
    block,
    events,
    routes,
    hooks,
    drops,
    record,
    append,
    settle,
    sessions: deps.sessions,
    sessionStore,
    tenantState,
  };
}

const SUBSCRIPTION = {
  shareName: undefined,
  qos: 1,
  noLocal: false,
  retainAsPublished: false,
  retainHandling: 0,
  refusal: undefined,
} as const;

describe("SUBSCRIBE", () => {
  test("is answered once the cluster routes by it (P1), and before its first message", async () => {
    const { connect, hooks } = await setUp();
    const { session, subscribe, received } = await connect();
    const announced = deferred();
    hooks.announced = announced.promise;
    subscribe(1, "a");
    subscribe(2, "secret");
    session.deliveries.offer(messageOf("early", 0), 0, false, [], undefined, 0);
    expect(await received()).toEqual([]);

    announced.resolve();
    expect(await received()).toEqual(["SUBACK 1 0x1", "SUBACK 2 0x87", "PUBLISH early"]);
  });

  test("refuses only the filters that are forbidden, or over the limit", async () => {
    const { connect, routes } = await setUp();
    const { subscribe, received } = await connect();
    subscribe(1, "a", "secret", "b", "c");
    expect(await received()).toEqual(["SUBACK 1 0x1 0x87 0x1 0x97"]);
    expect([...routes]).toEqual(["a", "b"]);
  });
});

describe("PUBLISH", () => {
  test.each([
    [5, 1, ["PUBACK 1 0x87"], {}],
    [5, 0, [], { not_authorized: 1 }],
    [4, 1, ["PUBACK 1 0x87"], { not_authorized: 1 }], // the encoder leaves the code out
  ] as const)("that is forbidden goes nowhere (version %i, QoS %i)", async (...row) => {
    const [version, qos, packets, counts] = row;
    const { connect, events, drops } = await setUp();
    const { publish, received } = await connect({ version });
    publish("m", qos, 1, "secret");
    expect(await received()).toEqual(packets);
    expect([events, drops.counts]).toEqual([[], counts]);
  });

  test.each([5, 4] as const)(
    "past Receive Maximum is refused or paused (version %i)",
    async (version) => {
      const { connect, block } = await setUp();
      const { session, publish } = await connect({ version });
      block("route", "m");
      for (let id = 1; id <= RECEIVE_MAXIMUM; id++) publish("m", 1, id);
      expect(session.ingress.isFull).toBe(version < 5);
      if (version === 5) expect(() => publish("m", 1, 9)).toThrow("more than 2 messages");
    },
  );
});

describe("leaving", () => {
  test("lets go only after the last message has arrived, and the will comes last (P5)", async () => {
    const { connect, block, events, record, settle, sessions } = await setUp();
    const { publish, leave } = await connect();
    const unblock = block("route", "last");
    publish("last", 1, 1);
    await leave({ keepsWill: true });
    expect([events, sessions.size]).toEqual([[], 0]);
    expect((await record())!.owner).toBeDefined();

    unblock();
    await settle();
    expect(events).toEqual(["routed last", "will"]);
    expect((await record())!.owner).toBeUndefined();
  });

  test.each(["succeeds", "fails"])("holds the tenant until letting go %s", async (outcome) => {
    const { connect, sessionStore, tenantState, settle } = await setUp();
    const { session } = await connect();
    const stored = deferred();
    sessionStore.letGo = () => stored.promise;
    tenantState.holders = 1;
    const left = session.detach({ reason: CONNECTION_LOST, cause: "", keepsWill: true }).then(
      () => "succeeds",
      () => "fails",
    );
    await settle();
    expect(tenantState.holders).toBe(1);

    if (outcome === "succeeds") stored.resolve();
    else stored.reject(new Error("the store failed"));
    await settle();
    expect([await left, tenantState.holders]).toEqual([outcome, 0]);
  });

  test.each([
    ["keeps the expiry from CONNECT", undefined, 60],
    ["takes a new one from DISCONNECT", 5, 5],
    ["caps that at the limit", 9999, 600],
    ["ends the session at 0", 0, undefined],
  ])("%s", async (_rule, sessionExpirySeconds, stored) => {
    const { connect, record, events } = await setUp();
    await (await connect()).leave({ sessionExpirySeconds });
    expect((await record())?.state!.expirySeconds).toBe(stored);
    expect(events).not.toContain("will");
  });
});

describe("the next connection", () => {
  test.each([
    ["a persistent session has its routes again", 60, ["a"]],
    ["a clean one has none", 0, []],
  ])("of %s", async (_rule, expirySeconds, expected) => {
    const { connect, routes } = await setUp();
    const first = await connect({ expirySeconds });
    first.subscribe(1, "a");
    await first.leave();
    expect([...routes]).toEqual([]);
    await connect();
    expect([...routes]).toEqual(expected);
  });

  test("[MQTT5-4.4.0-1] gets what was unfinished under the same ids, and what came since", async () => {
    const { connect, append, drops } = await setUp();
    const first = await connect();
    await append("acknowledged", 1);
    await append("unanswered", 1);
    await append("received", 2);
    expect(await first.received()).toHaveLength(3);
    first.session.deliveries.onPuback(1);
    first.session.deliveries.onPubrec(3, ReasonCode.Success);
    await first.leave();
    await append("later", 1);

    const { received } = await connect();
    expect(await received()).toEqual([
      "PUBLISH unanswered id=2 dup",
      "PUBLISH later id=4",
      "PUBREL 3", // it waits for a checkpoint
    ]);
    expect(drops.counts).toEqual({});
  });

  test("[MQTT5-4.3.3-10] knows a repeated QoS 2 message until its PUBREL (P3)", async () => {
    const { connect, events } = await setUp();
    const first = await connect();
    first.publish("once", 2, 7);
    await first.leave();

    const { session, publish, received } = await connect();
    publish("once", 2, 7);
    session.ingress.onPubrel(7);
    expect(await received()).toEqual(["PUBREC 7", "PUBCOMP 7"]);
    publish("another", 2, 7);
    await received();
    expect(events).toEqual(["routed once", "routed another"]);
  });
});

test("P3 a connected client gets nothing twice, and misses nothing, when its partition moves", async () => {
  const { network, connect, append, settle } = await setUp();
  const { session, received, leave } = await connect();
  await append("acknowledged", 1);
  await append("unanswered", 1);
  expect(await received()).toHaveLength(2);
  session.deliveries.onPuback(1);
  await settle(); // the owner has the acknowledgement, and has not stored it

  await network.replaceOwner();
  await append("later", 1);

  expect(await received()).toEqual(["PUBLISH later id=3"]);
  await leave();
  expect(await (await connect()).received()).toEqual([
    "PUBLISH unanswered id=2 dup",
    "PUBLISH later id=3 dup",
  ]);
});
