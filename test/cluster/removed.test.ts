// P11: a cleared value, an ended session or a dropped subscription never comes back.
import { describe, expect } from "vitest";
import { streams } from "@dunlin/wire";
import { SHORT_LEASE, type Cluster } from "../support/cluster.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { test, type Connect } from "../support/fixtures.ts";
import { END, restOfReplay, texts } from "../support/messages.ts";
import type { Overheard, Store } from "../support/store.ts";
import { until } from "../support/until.ts";

const NO_SUBSCRIBERS = 0x10;
const ENDED = { clientId: "ended", persistent: true };
const KEPT = { clientId: "kept", persistent: true };

const untilErased = (store: Store) =>
  until(
    "the buckets to have only what stays",
    async () => (await store.count("retained")) === 1 && (await store.count("groups")) === 0,
  );

/** Stores one thing of each kind, and removes it. KEPT and the retained "other/lamp" remain. */
async function storeAndRemove({ edges, store }: Cluster, connect: Connect): Promise<void> {
  const edge = edges[0]!;
  const publisher = await connect(edge);
  const ended = await connect(edge, { ...ENDED, will: { topic: "wills", payload: "x", qos: 1 } });
  await ended.subscribe(["ended", "$share/g/jobs"]);
  const kept = await connect(edge, KEPT);
  await kept.subscribe(["news", "wills", "dropped"]);
  await publisher.publish("news", "acknowledged");
  await kept.receive();
  // NATS can bring back a revision that it has itself replaced, from a file that is still in use.
  await publisher.publish("other/lamp", "stays", { retain: true });
  await store.untilWritten("retained", "stays");
  for (const value of ["first", "second"]) {
    await publisher.publish("lamp", value, { retain: true });
    await store.untilWritten("retained", value);
  }
  await store.untilWritten("groups", "jobs");

  await publisher.publish("lamp", "", { retain: true });
  await kept.unsubscribe("dropped");
  await kept.disconnect();
  await ended.disconnect({ properties: { sessionExpiryInterval: 0 } });
  await publisher.disconnect();
  await untilErased(store);
  await until("one session", async () => (await store.holdings()).sessions === 1);
}

async function expectAllRemoved(edge: Dunlin, connect: Connect): Promise<void> {
  const publisher = await connect(edge);
  for (const topic of ["ended", "jobs", "dropped"])
    expect(await publisher.publish(topic, "x"), topic).toBe(NO_SUBSCRIBERS);
  const newcomer = await connect(edge);
  await newcomer.subscribe(["lamp", "+"]);
  expect(texts(await restOfReplay(newcomer, publisher))).toEqual([]);
  const ended = await connect(edge, ENDED);
  expect(ended.connack.sessionPresent).toBe(false);
  await ended.disconnect({ properties: { sessionExpiryInterval: 0 } });

  const kept = await connect(edge, KEPT);
  await publisher.publish("news", END);
  expect(texts(await kept.receiveUntil(END))).toEqual([]);
  await kept.disconnect();
}

/** Sends a write again, as if so late that NATS had forgotten its id. False if it was rejected. */
function sendLate(store: Store, { subject, data, fields }: Overheard): Promise<boolean> {
  const rest = { ...fields };
  delete rest["Nats-Msg-Id"];
  return store.write(subject, data, rest).then(
    () => true,
    (error: Error) => (expect(error.message).toMatch(/wrong last sequence/), false),
  );
}

describe.concurrent("P11 what was removed stays removed", () => {
  test("after kill -9 of every process and of NATS", async ({ startCluster, connect }) => {
    const cluster = await startCluster({ edges: 1, flags: SHORT_LEASE });
    const { nats, store } = cluster;
    await storeAndRemove(cluster, connect);

    await Promise.all(cluster.processes.map((each) => each.kill()));
    await (nats.process?.kill() ?? nats.stop());
    await store.close();
    await nats.start();

    // Before any matcher runs, since it would erase a key that had come back.
    expect([await store.count("retained"), await store.count("groups")]).toEqual([1, 0]);
    const [edge] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);
    await expectAllRemoved(edge, connect);
  });

  test("after a late copy of every write, to the journals and to the buckets", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ edges: 0, matchers: 0 });
    const { store } = cluster;
    const appends = await store.overhear("dunlin.v1.journal.>");
    const values = await store.overhear(`${streams.retained.prefix}>`);
    const cursors = await store.overhear(`${streams.groups.prefix}>`);
    const [edge, matcher] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);
    await storeAndRemove(cluster, connect);
    const [lateAppends, lateValues, lateCursors] = [[...appends], [...values], [...cursors]];
    const sendAll = async (writes: Overheard[]) => {
      const landed = [];
      for (const write of writes) if (await sendLate(store, write)) landed.push(write);
      return landed;
    };

    for (const text of ["acknowledged", "dropped", "will", "first"])
      expect(
        lateAppends.some(({ data }) => data.includes(text)),
        text,
      ).toBe(true);
    expect(await sendAll(lateAppends)).toEqual([]);
    // Only the write that created a key can land, and the key is then erased again.
    expect(await sendAll(lateValues)).toEqual([
      lateValues.find(({ data }) => data.includes("first")),
    ]);
    expect(await sendAll(lateCursors)).toEqual([lateCursors[0]]);
    await untilErased(store);

    // The same with no owner to see it. The edge's leaving would also fire a will that was back.
    await edge.stop();
    await matcher.stop();
    expect(await sendAll([...lateAppends, ...lateValues, ...lateCursors])).toHaveLength(2);
    const [next] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);
    await untilErased(store);
    await expectAllRemoved(next, connect);
  });
});
