import { describe, expect } from "vitest";
import { call, scrape } from "../operations/admin.ts";
import type { Cluster } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { END } from "../support/messages.ts";
import type { StreamName } from "../support/store.ts";
import { until } from "../support/until.ts";

const NO_SUBSCRIBERS = 0x10;

describe.for(["DEL", "PURGE"] as const)("a %s marker", (operation) => {
  async function remove({ store }: Cluster, stream: StreamName, text = ""): Promise<void> {
    const records = (await store.records(stream)).filter(({ data }) => data.includes(text));
    expect(records).not.toEqual([]);
    for (const { subject } of records) await store.mark(subject, operation);
  }

  test("removes a retained message, for old and new matchers", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ edges: 1 });
    const client = await connect(cluster.edges[0]!);
    await client.publish("a/gone", "x", { retain: true });
    await client.publish("a/kept", END, { retain: true });

    await remove(cluster, "retained", "a/gone");

    await cluster.addMatcher();
    for (const matcher of cluster.matchers) {
      await until("one topic", async () => (await scrape(matcher)).dunlin_retained_topics === 1);
    }
    await client.subscribe("a/#");
    expect(await client.receiveUntil(END)).toEqual([]);
    await client.unsubscribe("a/#");
    await client.publish("a/gone", "again", { retain: true });
    await client.subscribe("a/gone");
    expect((await client.receive()).text).toBe("again");
  });

  test("removes a route, a group and a session, whose names can be used again", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ edges: 1 });
    const edge = cluster.edges[0]!;

    const away = await connect(edge, { clientId: "away", persistent: true });
    await away.subscribe(["gone", "kept", "$share/g/jobs"]);
    await away.disconnect();
    const publisher = await connect(edge);
    expect(await publisher.publish("gone", "early")).toBe(0);
    expect(await publisher.publish("jobs", "early")).toBe(0);

    await remove(cluster, "subscriptions", '"gone"');
    await until("no route", async () => (await publisher.publish("gone", "x")) === NO_SUBSCRIBERS);
    expect(await publisher.publish("kept", "x")).toBe(0);

    await edge.stop();
    await remove(cluster, "groups");
    await remove(cluster, "sessions", '"away"');
    const next = await cluster.addEdge();
    expect((await call(next, "listSessions", {})).items).toEqual([]);
    const prober = await connect(next);
    await until("no route", async () => (await prober.publish("kept", "x")) === NO_SUBSCRIBERS);
    const fresh = await connect(next, { clientId: "away", persistent: true });
    expect(fresh.connack.sessionPresent).toBe(false);
    await fresh.subscribe("$share/g/jobs");
    await (await connect(next)).publish("jobs", END);
    await fresh.receiveUntil(END);
  });

  test.for(["isAlive", "shards"])(
    "on the members' records with %s has everyone rejoin",
    async (field, { startCluster, connect }) => {
      const cluster = await startCluster({ edges: 1, flags: { lease: 4 } });
      const edge = cluster.edges[0]!;

      await remove(cluster, "members", field);

      for (const each of cluster.processes) await each.logged(/rejoins under a new id/);
      await until("two members and no others", async () => {
        const roster = (await cluster.store.records("members")).find(({ data }) =>
          data.includes("shards"),
        );
        const { edges = [], matchers = [], epoch } = JSON.parse(String(roster?.data ?? "{}"));
        return (
          epoch &&
          edges.length === 1 &&
          matchers.length === 1 &&
          (await edge.status("/readyz")) === 200
        );
      });
      const client = await connect(edge);
      await client.subscribe("a");
      await client.publish("a", END);
      expect(await client.receiveUntil(END)).toEqual([]);
    },
  );
});
