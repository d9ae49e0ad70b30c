import { hostname } from "node:os";
import { expect, test } from "vitest";
import { Scope } from "@dunlin/runtime";
import { StoreRefusal, type Bucket, type Entry, type Storage } from "@dunlin/store";
import { createLogger } from "@dunlin/telemetry";
import { FORMATS, keys } from "@dunlin/wire";
import { SeededRandom, VirtualClock } from "../../../runtime/src/virtual-clock.testing.ts";
import { runMember, type Member } from "../member.ts";
import type { Connector, Transport } from "../ports.ts";

const LEASE_MS = 8000;
const log = createLogger({ level: "error", format: "json" }).child({}, { level: "silent" });

class MemoryBucket extends Map<string, Entry> {
  lastRevision = 0;
  isFull = false;

  /** As a restart of NATS does to a bucket in memory. */
  forget(): void {
    this.clear();
    this.lastRevision = 0;
  }
}

/** Processes that share their buckets in memory. One that is cut off waits, as on NATS. */
function newCluster() {
  const [clock, random] = [new VirtualClock(), new SeededRandom(1)];
  const [entries, leases] = [new MemoryBucket(), new MemoryBucket()];
  const listeners: [subject: string, hear: () => void][] = [];

  function start(role: "edge" | "matcher" = "edge", storeId = "store") {
    const process = {
      isCut: false,
      isRosterHeld: false,
      isRosterDown: false,
      storeId,
      joins: [] as Member[],
    };
    const bucketIn = (scope: Scope, bucket: MemoryBucket) => {
      async function request<T>(answer: () => T, isHeld = () => false): Promise<T> {
        do await scope.sleep(process.isCut ? 100 : 1);
        while (process.isCut || (process.isRosterDown && bucket === entries) || isHeld());
        return answer();
      }
      return {
        get: (key) => request(() => bucket.get(key)),
        keys: (filter) =>
          request(() => [...bucket.keys()].filter((key) => key.startsWith(filter.slice(0, -1)))),
        compareAndSet: (key, value, revision) =>
          request(
            () => {
              if ((bucket.get(key)?.revision ?? 0) !== revision) return undefined;
              if (bucket.isFull) throw new StoreRefusal("no space left");
              bucket.set(key, { key, value, revision: ++bucket.lastRevision });
              return bucket.lastRevision;
            },
            () => process.isRosterHeld && bucket === entries,
          ),
        erase: (revision) =>
          request(() =>
            bucket.forEach((each) => each.revision === revision && bucket.delete(each.key)),
          ),
      } as Bucket;
    };
    const transport: Transport = {
      isUp: true,
      payloadBytesMax: 2 ** 20,
      // Only the roster's hint, which has no body, is carried.
      publish: (subject, bytes) =>
        listeners.forEach(([each, hear]) => each === subject && !bytes && hear()),
      subscribe: (subject, onMessage) =>
        listeners.push([subject, () => onMessage(Buffer.alloc(0))]),
    };
    const connect: Connector = async (_, scope) => ({
      transport,
      members: bucketIn(scope, entries),
      leases: bucketIn(scope, leases),
      connectData: async () => ({
        transport,
        storage: { journals: [{}] } as unknown as Storage,
        storeId: process.storeId,
      }),
    });
    const service = runMember(
      role,
      { clock, random, log, connect, leaseMs: LEASE_MS, release: "1.2.3" },
      (member) => {
        process.joins.push(member);
        return { isReady: () => true, metrics: () => [], windDownMs: () => 0, async windDown() {} };
      },
    );
    return Object.assign(process, { service, now: () => process.joins.at(-1)!.membership });
  }
  return { clock, entries, leases, start };
}

async function startPair() {
  const cluster = newCluster();
  const [edge, matcher] = [cluster.start("edge"), cluster.start("matcher")];
  await cluster.clock.advance(100);
  return { ...cluster, edge, matcher };
}

test("processes that join at once all see one roster, and stay on it", async () => {
  const { clock, start } = newCluster();
  const all = [start(), start(), start("matcher")];

  await clock.advance(100);

  const [first, second, matcher] = all.map((each) => each.now().id);
  for (const each of all) {
    expect(each.now().roster).toMatchObject({ edges: [first, second], matchers: [matcher] });
    expect(each.service.isReady()).toBe(true);
  }
  await clock.advance(10 * LEASE_MS);
  expect(all.map(({ joins }) => joins.length)).toEqual([1, 1, 1]);
});

test("a silent member stops acting before its peers remove it and its lease", async () => {
  const { clock, leases, edge, matcher } = await startPair();
  const { id } = edge.now();
  const hadLeaseAtLoss: boolean[] = [];
  matcher.now().onEdgeLoss(() => hadLeaseAtLoss.push(edge.now().hasLease()));

  edge.isCut = true;
  await clock.advance(LEASE_MS - 200);
  expect([matcher.now().has(id), edge.now().hasLease()]).toEqual([true, true]);
  await clock.advance(LEASE_MS / 2);

  expect([matcher.now().has(id), hadLeaseAtLoss]).toEqual([false, [false]]);
  expect([...leases.keys()]).toEqual([`lease.${matcher.now().id}`]);
});

test.for([0, LEASE_MS / 2])(
  "an outage removes nobody, though one is back %i ms later",
  async (lateMs) => {
    const { clock, edge, matcher } = await startPair();
    await clock.advance(LEASE_MS);

    edge.isCut = matcher.isCut = true;
    await clock.advance(5 * LEASE_MS);
    expect([edge.service.isReady(), matcher.service.isReady()]).toEqual([false, false]);
    matcher.isCut = false;
    await clock.advance(lateMs);
    edge.isCut = false;
    await clock.advance(2 * LEASE_MS);

    for (const { joins, service } of [edge, matcher])
      expect([joins.length, service.isReady()]).toEqual([1, true]);
  },
);

test("nor does an outage of the roster alone, in which one waits for it to renew", async () => {
  const { clock, leases, edge, matcher } = await startPair();
  await clock.advance(LEASE_MS);

  // A lease that had to be written again makes its member check the roster.
  edge.isRosterDown = true;
  leases.delete(keys.lease(edge.now().id));
  await clock.advance(LEASE_MS / 4);
  matcher.isRosterDown = true;
  await clock.advance(2 * LEASE_MS);
  expect([edge.service.isReady(), matcher.service.isReady()]).toEqual([false, true]);
  matcher.isRosterDown = false;
  await clock.advance(LEASE_MS / 4);
  edge.isRosterDown = false;
  await clock.advance(2 * LEASE_MS);

  for (const { joins, service } of [edge, matcher])
    expect([joins.length, service.isReady()]).toEqual([1, true]);
});

test("a member that was taken for dead ends its work, and rejoins under a new id", async () => {
  const { clock, edge, matcher } = await startPair();
  edge.isCut = true;
  await clock.advance(2 * LEASE_MS);

  edge.isCut = false;
  await clock.advance(1000);

  expect(edge.joins.map(({ scope }) => scope.isOver)).toEqual([true, false]);
  expect(edge.now().id).not.toBe(edge.joins[0]!.id);
  expect(matcher.now().roster.edges).toEqual([edge.now().id]);
});

test("a member that stops leaves the roster at once", async () => {
  const { clock, edge, matcher } = await startPair();

  void matcher.service.stop();
  await clock.advance(100);

  expect(edge.now().roster).toMatchObject({ matchers: [], shards: [] });
});

test("a lease with no member is erased, and no other", async () => {
  const { clock, leases, edge } = await startPair();
  const inUse = [...leases.keys()];
  const [stray, { value }] = [keys.lease("gone"), leases.get(keys.lease(edge.now().id))!];
  leases.set(stray, { key: stray, value, revision: 10_000 });

  await clock.advance(2 * LEASE_MS);

  expect([...leases.keys()]).toEqual(inUse);
});

test("idle members write nothing but leases, and losing those costs them nothing", async () => {
  const { clock, entries, leases, edge, matcher } = await startPair();
  const { lastRevision } = entries;

  await clock.advance(2 * LEASE_MS);
  leases.forget();
  await clock.advance(3 * LEASE_MS);

  expect([entries.lastRevision, leases.size]).toEqual([lastRevision, 2]);
  for (const { joins, service } of [edge, matcher])
    expect([joins.length, service.isReady()]).toEqual([1, true]);
});

test("a member whose mark NATS forgot is not removed once it acts again", async () => {
  const { clock, leases, edge, matcher } = await startPair();
  const first = edge.now();
  const hadLeaseAtLoss: boolean[] = [];
  matcher.now().onEdgeLoss(() => hadLeaseAtLoss.push(first.hasLease()));
  edge.isCut = matcher.isRosterHeld = true;
  await clock.advance(2 * LEASE_MS);
  expect(leases.get(keys.lease(first.id))!.value.toString()).toContain('"isAlive":false');

  leases.forget();
  edge.isCut = false;
  await clock.advance(LEASE_MS / 4);
  expect(first.hasLease()).toBe(true);
  matcher.isRosterHeld = false;
  await clock.advance(2 * LEASE_MS);

  expect([hadLeaseAtLoss, edge.joins.length]).toEqual([[], 1]);
});

test("with no room for the roster, members go on, and a newcomer waits and says why", async () => {
  const { clock, entries, leases, start, edge, matcher } = await startPair();
  entries.isFull = edge.isCut = matcher.isCut = true;
  await clock.advance(2 * LEASE_MS);
  leases.forget();
  edge.isCut = matcher.isCut = false;
  const { service } = start();

  await clock.advance(LEASE_MS);
  expect([edge, matcher].map((each) => each.service.isReady())).toEqual([true, true]);
  expect(service.problems()).toEqual(["NATS has no room for the roster (no space left)"]);
  entries.isFull = false;
  await clock.advance(LEASE_MS);

  expect([service.isReady(), service.problems()]).toEqual([true, []]);
});

test("members of a wiped NATS rejoin, though a newcomer has written a roster already", async () => {
  const { clock, entries, leases, start, edge, matcher } = await startPair();
  entries.forget();
  leases.forget();
  start();

  await clock.advance(LEASE_MS / 4);

  expect([edge.joins.length, matcher.joins.length]).toEqual([2, 2]);
  expect(edge.service.storeLosses()).toBe(1);
  expect(matcher.now().roster.edges).toHaveLength(2);
});

test("a newcomer that finds other journals than the members' has them all rejoin", async () => {
  const { clock, start, edge, matcher } = await startPair();
  edge.storeId = matcher.storeId = "new";
  const { service } = start("edge", "new");

  await clock.advance(LEASE_MS / 4);

  expect([edge.joins.length, matcher.joins.length, service.storeLosses()]).toEqual([2, 2, 1]);
});

test("members advertise their release and formats, and one that cannot read them does not join", async () => {
  const { clock, entries, start, edge } = await startPair();
  const { roster, id } = edge.now();
  expect(roster.profiles[id]).toEqual({
    release: "1.2.3",
    name: expect.stringContaining(hostname()),
    formats: FORMATS,
  });
  const entry = entries.get(keys.roster)!;
  const stored = JSON.parse(entry.value.toString()) as typeof roster;
  stored.profiles[id] = { release: "9.0.0", formats: { link: [FORMATS.link[0], 99, 99] } };
  entries.set(keys.roster, { ...entry, value: Buffer.from(JSON.stringify(stored)) });

  const newcomer = start();
  const refused = expect(newcomer.service.failed).rejects.toThrow(/release 9\.0\.0.* link format/);
  await clock.advance(100);

  await refused;
  expect([newcomer.joins, entries.get(keys.roster)!.revision]).toEqual([[], entry.revision]);
});
