import { Socket } from "node:net";
import { expect, test } from "vitest";
import { VirtualClock } from "../../../../packages/runtime/src/virtual-clock.testing.ts";
import { Balancer, PATIENCE_MS, SLOW_MS, WAIT_MS_MAX } from "./balancer.ts";

type Fitness = "ready" | "unready" | "stopping" | "stuck" | undefined;

function rig(...workers: [Fitness, number][]) {
  const clock = new VirtualClock();
  const takers = workers.map(([fitness, cost]) => ({
    cost,
    given: [] as Socket[],
    busySinceMs: undefined as number | undefined,
    giveBack: () => {},
    fitnessFor: () => fitness,
    give(_: string, socket: Socket, giveBack: () => void) {
      this.given.push(socket);
      this.busySinceMs = clock.monotonicMs();
      this.giveBack = giveBack;
    },
  }));
  const overflows = { count: 0 };
  const balancer = new Balancer<(typeof takers)[number]>({
    clock,
    costOf: ({ cost }) => cost,
    waitingMax: 3,
    onOverflow: () => overflows.count++,
  });
  balancer.open(takers);
  const add = (): Socket => {
    const socket = new Socket();
    balancer.add("port", socket);
    return socket;
  };
  const free = (index: number): void => {
    takers[index]!.busySinceMs = undefined;
    balancer.dispatch();
  };
  const counts = () => takers.map(({ given }) => given.length);
  return { clock, takers, balancer, overflows, add, free, counts };
}

test.for<[string, [Fitness, number], [Fitness, number]]>([
  ["fewer clients", ["ready", 5], ["ready", 4]],
  ["a ready one over one that is joining", ["unready", 0], ["ready", 9]],
  ["one that is joining over one that is draining", ["stopping", 0], ["unready", 9]],
  ["one that is draining over one that is stuck", ["stuck", 0], ["stopping", 9]],
  ["any over one that has closed the port", [undefined, 0], ["stuck", 9]],
])("it prefers %s", ([, worse, better]) => {
  const { add, counts } = rig(worse, better);
  add();
  expect(counts()).toEqual([0, 1]);
});

test("equal workers take turns", () => {
  const { add, free, counts } = rig(["ready", 0], ["ready", 0]);
  for (const index of [0, 1, 0, 1]) {
    add();
    free(index);
  }
  expect(counts()).toEqual([2, 2]);
});

test("a connection waits for the best worker, unless that is slow, and never goes to one less fit", async () => {
  const { clock, add, counts } = rig(["ready", 0], ["ready", 9], ["unready", 0]);
  for (let count = 0; count < 3; count++) add();
  await clock.advance(SLOW_MS - 1);
  expect(counts()).toEqual([1, 0, 0]);
  await clock.advance(10 * PATIENCE_MS);
  expect(counts()).toEqual([1, 1, 0]);
});

test("a queue for the best worker spills over to the others", async () => {
  const { clock, takers, add, counts } = rig(["ready", 0], ["ready", 9]);
  add();
  add();
  // As if it were kept busy by the admin port.
  for (let ms = 0; ms < PATIENCE_MS; ms += 100) {
    expect(counts()).toEqual([1, 0]);
    takers[0]!.busySinceMs = clock.monotonicMs();
    await clock.advance(100);
  }
  expect(counts()).toEqual([1, 1]);
});

test("a connection that is given back keeps its place, unless the port has closed", async () => {
  const { clock, takers, balancer, add, free } = rig(["ready", 0]);
  const first = add();
  await clock.advance(1);
  const second = add();
  takers[0]!.giveBack();
  free(0);
  expect(takers[0]!.given[1]).toBe(first);

  balancer.close();
  takers[0]!.giveBack();
  expect([first.destroyed, second.destroyed]).toEqual([true, true]);
});

test("with no worker, connections are closed past a count and past a time", async () => {
  const { clock, overflows, add } = rig([undefined, 0]);
  const sockets = [add(), add(), add(), add()];
  expect(sockets.map(({ destroyed }) => destroyed)).toEqual([false, false, false, true]);
  await clock.advance(WAIT_MS_MAX);
  expect(sockets.every(({ destroyed }) => destroyed)).toBe(true);
  expect(overflows.count).toBe(4);
});
