import type { InboxReader } from "@dunlin/cluster";
import { createMessage } from "@dunlin/protocol";
import { deferred } from "@dunlin/runtime";
import { deliveryOptions, DONE, Status, type Flow, type Stamp } from "@dunlin/wire";
import { expect, test } from "vitest";
import type { Envelope, FarStatus, Outcome } from "../kinds/kind.ts";
import { Outbound, WINDOW_MESSAGES } from "./outbound.ts";
import { fakeRuntime } from "./rig.testing.ts";

const TAKEN = { kind: "taken" } as const;
const RETRY = { kind: "retry", reason: "down" } as const;

/** An inbox of so many messages, whose payloads are their indexes, fed under credit. */
function setUp(count: number, cost = 200) {
  const { clock, scope, tally } = fakeRuntime();
  const world = {
    outcomeOf: (() => TAKEN) as (index: number) => Outcome,
    status: { state: "connected", lastError: undefined } as FarStatus,
    leased: undefined as Promise<void> | undefined,
    storeStatus: Status.Done as number,
    fedCount: 0,
    tries: [] as { atMs: number; indexes: number[] }[],
    finished: [] as number[],
    setAside: [] as Stamp[],
  };
  let [reader, credit] = [undefined as InboxReader | undefined, 0];
  function feed() {
    for (; credit > 0 && world.fedCount < count; credit -= cost) {
      const index = world.fedCount++;
      const message = createMessage({ topic: "a", payload: `${index}`, qos: 1, retain: false }, 0);
      const stamp = { id: `${index}`, atMs: 0, tenant: "t", clientId: "c", user: undefined };
      const parcel = { message, publisher: 0, stamp };
      const options = deliveryOptions(1, false);
      reader!.onDelivery({ index, options, parcel, assignee: undefined, cost });
    }
    reader!.onFed();
  }
  const partition = {
    addReader: (added: InboxReader) => ((reader = added), 1),
    removeReader() {},
    flow(flow: Flow) {
      if (flow.name !== "detach") credit += flow.credit;
      clock.nextTurn(feed);
    },
    finish: (_: number, index: number) => world.finished.push(index),
    append(...fields: unknown[]) {
      const [waiter, stamp] = fields.slice(-2) as [{ onResult(result: object): void }, Stamp];
      if (world.storeStatus === Status.Done) world.setAside.push(stamp);
      waiter.onResult({ ...DONE, status: world.storeStatus });
    },
  };
  new Outbound({
    scope,
    tally,
    connector: { name: "n", tenant: "t", inbox: 1 },
    lease: { hasLease: () => !world.leased, whenLeased: async () => world.leased },
    partitions: { of: () => partition as never },
    spans: {} as never,
    far: {
      get status() {
        return world.status;
      },
      resume() {},
      async send(envelopes: readonly Envelope[]) {
        const indexes = envelopes.map(({ id }) => Number(id));
        world.tries.push({ atMs: clock.monotonicMs(), indexes });
        await scope.sleep(1);
        return indexes.map(world.outcomeOf);
      },
    },
  });
  return { world, clock };
}

test.each([
  ["small", 200, WINDOW_MESSAGES + 2 ** 20 / 200],
  ["large", 2 ** 20, 9],
])("a dead far side leaves all but a window of %s messages on disk", async (_, cost, most) => {
  const { world, clock } = setUp(50_000, cost);
  world.outcomeOf = () => RETRY;
  await clock.advance(5000);
  expect(world.fedCount).toBeGreaterThan(0);
  expect(world.fedCount).toBeLessThanOrEqual(Math.ceil(most));
  expect(world.finished).toEqual([]);
});

test("P4: what must be retried goes again, in order, before anything new", async () => {
  const { world, clock } = setUp(20_000);
  world.outcomeOf = (index) => (index < 1500 ? TAKEN : RETRY);
  await clock.advance(1000);
  world.outcomeOf = () => TAKEN;
  await clock.advance(20_000);
  expect(world.finished).toEqual(Array.from({ length: 20_000 }, (_, index) => index));
});

test("the back-off grows to ten seconds, and a reconnection ends it", async () => {
  const { world, clock } = setUp(1);
  world.outcomeOf = () => RETRY;
  world.status = { state: "down", lastError: undefined };
  await clock.advance(120_000);
  const gaps = world.tries.slice(1).map(({ atMs }, at) => atMs - world.tries[at]!.atMs);
  expect(gaps[0]).toBeLessThan(150);
  for (const gap of gaps.slice(8)) expect(gap).toSatisfy((ms) => ms > 5000 && ms < 10_100);

  const { length } = world.tries;
  await clock.advance(20_000, () => world.tries.length > length);
  await clock.advance(100);
  world.outcomeOf = () => TAKEN;
  world.status = { state: "connected", lastError: undefined };
  await clock.advance(100);
  expect(world.finished).toEqual([0]);
});

test("a pause that the far side asks for is kept, even beyond the back-off", async () => {
  const { world, clock } = setUp(1);
  world.outcomeOf = () => ({ ...RETRY, afterMs: 60_000 });
  await clock.advance(59_000);
  expect(world.tries).toHaveLength(1);
  await clock.advance(2000);
  expect(world.tries).toHaveLength(2);
});

test("a refused message stays in the inbox until the store has set it aside", async () => {
  const { world, clock } = setUp(3);
  world.outcomeOf = (index) => (index === 1 ? { kind: "refused", reason: "bad" } : TAKEN);
  world.storeStatus = Status.Refused;
  await clock.advance(5000);
  expect(world.finished).toEqual([0, 2]);
  world.storeStatus = Status.Done;
  await clock.advance(5000);
  expect(world.finished).toEqual([0, 2, 1]);
  expect(world.setAside).toMatchObject([{ id: "1", refusal: { reason: "bad" } }]);
});

test("nothing is sent without a lease", async () => {
  const { world, clock } = setUp(1);
  const renewed = deferred();
  world.leased = renewed.promise;
  await clock.advance(1000);
  expect(world.tries).toEqual([]);
  world.leased = undefined;
  renewed.resolve();
  await clock.advance(1000);
  expect(world.finished).toEqual([0]);
});
