// The model's faults, as Dunlin's own NATS code meets them on a virtual clock.
import { describe, expect, test } from "vitest";
import { natsConnector } from "@dunlin/nats";
import { Scope } from "@dunlin/runtime";
import type { Bucket } from "@dunlin/store";
import { createLogger } from "@dunlin/telemetry";
import { journalStream, streams } from "@dunlin/wire";
import { SeededRandom, VirtualClock } from "../../../packages/runtime/src/virtual-clock.testing.ts";
import { NatsModel, type Host, type ModelOptions } from "./model.ts";

const log = createLogger({ level: "error", format: "json" });
const bytes = (text: string) => Buffer.from(text);

const put = async (bucket: Bucket, text: string) =>
  bucket.compareAndSet("key", bytes(text), (await bucket.get("key"))?.revision ?? 0);

async function start(seed: number, options: ModelOptions = {}) {
  const [clock, random] = [new VirtualClock(), new SeededRandom(seed)];
  const model = new NatsModel(clock, random, options);
  async function run<T>(work: Promise<T>): Promise<T> {
    let isDone = false;
    work.finally(() => (isDone = true)).catch(() => {});
    await clock.advance(600_000, () => isDone);
    expect(isDone).toBe(true);
    return work;
  }
  async function connect(name: string) {
    const [host, scope] = [model.host(name), new Scope({ clock, random, log })];
    const nats = { natsUrls: ["model"], natsToken: undefined, storeReplicas: undefined };
    const lease = await run(natsConnector(nats, 8000, host.dial)(name, scope, true));
    const { transport, storage } = await run(lease.connectData(name, () => true));
    return { host, scope, transport, members: lease.members, ...storage };
  }
  const texts = (stream: string) => model.entries(stream).map(({ data }) => data.toString());
  return { clock, random, model, run, texts, a: await connect("a"), b: await connect("b") };
}

type World = Awaited<ReturnType<typeof start>>;

const faults: Record<string, (world: World, host: Host) => void> = {
  cut: ({ clock }, host) => (host.cut(), clock.after(7000, () => host.heal())),
  dropConnections: (_, host) => host.dropConnections(),
  setDelay: ({ clock }, host) => (host.setDelay(1600), clock.after(5000, () => host.setDelay(0))),
  holdRequests: (_, host) => host.holdRequests(9000),
  loseAnswers: (_, host) => host.loseAnswers(4000),
  restart: ({ model }) => model.restart(1000),
  electLeader: ({ model }) => model.electLeader(4000),
  setDiskDelay: ({ clock, model }) => {
    model.setDiskDelay(3500);
    clock.after(4000, () => model.setDiskDelay(0));
  },
};

/** Host a writes, and b follows, while a fault strikes both. */
async function writeThrough(fault: string, seed: number, options: ModelOptions) {
  const world = await start(seed, options);
  const { clock, random, a, b, run, texts } = world;
  const followed: number[] = [];
  b.retained.follow(
    ({ revision }) => followed.push(revision),
    () => {},
  );
  const written = Array.from({ length: 20 }, (_, index) => `${index}`);
  const startedAtMs = clock.monotonicMs();
  clock.after(random.fraction() * 10, () =>
    [a, b].forEach(({ host }) => faults[fault]!(world, host)),
  );
  for (const [lastRevision, text] of written.entries()) {
    expect(await run(a.journals[0]!.append("record", bytes(text), lastRevision))).toBe(true);
    expect(await run(put(a.retained, text))).toBe(lastRevision + 1);
  }
  const tookMs = clock.monotonicMs() - startedAtMs;
  await clock.advance(20_000);

  expect(tookMs).toBeGreaterThan(50);
  expect([texts(journalStream(0).name), texts(streams.retained.name)]).toEqual([written, written]);
  expect(followed).toEqual(written.map((_, at) => at + 1));
  for (const { scope } of [a, b]) scope.end();
  await clock.advance(40_000);
  expect([world.model.consumerCount, clock.pendingCount]).toEqual([0, 0]);
  return world.model.entries(journalStream(0).name);
}

describe.for([
  { version: "2.10", servers: 1 },
  { version: "2.15", servers: 3, replicaLagMsMax: 20 },
  { version: "2.10", servers: 3 },
] as const)("on $servers of $version", (options) => {
  test.for(Object.keys(faults))("writes land in order through %s", async (fault) => {
    for (let seed = 1; seed <= 10; seed++) await writeThrough(fault, seed, options);
  });
});

test("a follower gets the last write, though it was lost on the way and none comes after", async () => {
  const { clock, run, a, b } = await start(1);
  const followed: string[] = [];
  b.retained.follow(
    ({ key }) => followed.push(key),
    () => {},
  );
  await clock.advance(100);

  b.host.loseAnswers(100);
  await run(put(a.retained, "x"));
  await clock.advance(5000);

  expect(followed).toEqual(["key"]);
});

test("a seed fixes the whole history", async () => {
  const historyOf = (seed: number) => writeThrough("restart", seed, { servers: 3 });
  expect(await historyOf(1)).toEqual(await historyOf(1));
  expect(await historyOf(1)).not.toEqual(await historyOf(2));
});

test.for([
  ["a short cut delays", (host: Host) => host.cut(), 1000, ["during", "after"]],
  ["a long cut loses", (host: Host) => host.cut(), 7000, ["after"]],
  ["a drop loses", (host: Host) => host.dropConnections(), 1000, ["after"]],
  [
    "a frozen server lets newer ones pass",
    (host: Host) => host.holdRequests(9000),
    1000,
    ["after", "during"],
  ],
] as const)("%s a message in flight", async ([, strike, healsAfterMs, expected]) => {
  const { clock, a, b } = await start(1);
  const heard: string[] = [];
  b.transport.subscribe("subject", (data) => heard.push(data.toString()));
  await clock.advance(100);

  a.transport.publish("subject", bytes("during"));
  strike(a.host);
  await clock.advance(healsAfterMs);
  a.host.heal();
  await clock.advance(5000);
  a.transport.publish("subject", bytes("after"));
  await clock.advance(5000);

  expect(heard).toEqual(expected);
});

test("after a crash, only the front of what was sent arrives", async () => {
  const counts = new Set<number>();
  for (let seed = 1; seed <= 30; seed++) {
    const { clock, a, b } = await start(seed);
    let heard = "";
    b.transport.subscribe("subject", (data) => (heard += data.toString()));
    await clock.advance(100);
    for (const text of "123") a.transport.publish("subject", bytes(text));
    a.host.crash();
    a.transport.publish("subject", bytes("4"));
    await clock.advance(5000);
    expect(heard).toBe("123".slice(0, heard.length));
    counts.add(heard.length);
  }
  expect(counts).toEqual(new Set([0, 1, 2, 3]));
});

test("a full store refuses all writes but those of leases", async () => {
  const { model, run, a, texts } = await start(1);
  model.setFull(true);
  await expect(run(put(a.retained, "x"))).rejects.toThrow("maximum bytes exceeded");
  await run(put(a.members, "x"));
  model.setFull(false);
  await run(put(a.retained, "y"));
  expect(texts(streams.retained.name)).toEqual(["y"]);
});
