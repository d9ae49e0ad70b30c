import { expect, test } from "vitest";
import { Scope } from "@dunlin/runtime";
import type { Bucket, Entry, Storage } from "@dunlin/store";
import { createLogger } from "@dunlin/telemetry";
import { FORMATS, keys } from "@dunlin/wire";
import { SeededRandom, VirtualClock } from "../../../runtime/src/virtual-clock.testing.ts";
import { runMember, type Member } from "../member.ts";
import type { Connector, Transport } from "../ports.ts";

const LEASE_MS = 8000;
const log = createLogger({ level: "error", format: "json" });

/** Processes that share a members bucket in memory. One that is cut off waits, as on NATS. */
function newCluster() {
  const [clock, random] = [new VirtualClock(), new SeededRandom(1)];
  const entries = new Map<string, Entry>();
  const listeners: [subject: string, hear: () => void][] = [];
  let lastRevision = 0;

  function start(role: "edge" | "matcher" = "edge") {
    const process = { isCut: false, joins: [] as Member[] };
    const bucketIn = (scope: Scope): Pick<Bucket, "get" | "keys" | "compareAndSet" | "erase"> => {
      async function request<T>(answer: () => T): Promise<T> {
        do await scope.sleep(process.isCut ? 100 : 1);
        while (process.isCut);
        return answer();
      }
      return {
        get: (key) => request(() => entries.get(key)),
        keys: (filter) =>
          request(() => [...entries.keys()].filter((key) => key.startsWith(filter.slice(0, -1)))),
        compareAndSet: (key, value, revision) =>
          request(() => {
            if ((entries.get(key)?.revision ?? 0) !== revision) return undefined;
            entries.set(key, { key, value, revision: ++lastRevision });
            return lastRevision;
          }),
        erase: (revision) =>
          request(() =>
            entries.forEach((each) => each.revision === revision && entries.delete(each.key)),
          ),
      };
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
      members: bucketIn(scope) as Bucket,
      connectData: async () => ({ transport, storage: { journals: [{}] } as unknown as Storage }),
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
  return { clock, entries, start };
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
  const { clock, entries, edge, matcher } = await startPair();
  const { id } = edge.now();
  const hadLeaseAtLoss: boolean[] = [];
  matcher.now().onEdgeLoss(() => hadLeaseAtLoss.push(edge.now().hasLease()));

  edge.isCut = true;
  await clock.advance(LEASE_MS - 200);
  expect([matcher.now().has(id), edge.now().hasLease()]).toEqual([true, true]);
  await clock.advance(LEASE_MS / 2);

  expect([matcher.now().has(id), hadLeaseAtLoss]).toEqual([false, [false]]);
  expect([...entries.keys()]).toEqual(["roster", `lease.${matcher.now().id}`]);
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
  const { clock, entries, edge } = await startPair();
  const inUse = [...entries.keys()];
  const [stray, { value }] = [keys.lease("gone"), entries.get(keys.lease(edge.now().id))!];
  entries.set(stray, { key: stray, value, revision: 10_000 });

  await clock.advance(2 * LEASE_MS);

  expect([...entries.keys()]).toEqual(inUse);
});

test("members advertise their release and formats, and one that cannot read them does not join", async () => {
  const { clock, entries, start, edge } = await startPair();
  const { roster, id } = edge.now();
  expect(roster.profiles[id]).toEqual({ release: "1.2.3", formats: FORMATS });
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
