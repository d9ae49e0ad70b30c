import { describe, expect } from "vitest";
import { scrape } from "../operations/admin.ts";
import type { Cluster } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { END } from "../support/messages.ts";
import type { StreamName } from "../support/store.ts";
import { until } from "../support/until.ts";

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
    await cluster.store.untilWritten("retained", "a/gone");

    await remove(cluster, "retained", "a/gone");

    await cluster.addMatcher();
    await until("one topic", async () => {
      const scraped = await Promise.all(cluster.matchers.map((matcher) => scrape(matcher)));
      return scraped.every((each) => each.dunlin_retained_topics === 1);
    });
    await client.subscribe("a/#");
    expect(await client.receiveUntil(END)).toEqual([]);
    await client.unsubscribe("a/#");
    await client.publish("a/gone", "again", { retain: true });
    await client.subscribe("a/gone");
    expect((await client.receive()).text).toBe("again");
  });

  test("on a group's cursor costs the group nothing, and the next cursor replaces it", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ edges: 1 });
    const edge = cluster.edges[0]!;
    const [member, publisher] = [await connect(edge), await connect(edge)];
    await member.subscribe("$share/g/jobs");
    await cluster.store.untilWritten("groups", "jobs");

    await remove(cluster, "groups");

    await publisher.publish("jobs", END);
    expect(await member.receiveUntil(END)).toEqual([]);
    await until("a cursor and no marker", async () => {
      const records = await cluster.store.records("groups");
      return records.length === 1 && records[0]!.data.includes("jobs");
    });
  });

  test("on the roster has everyone rejoin", async ({ startCluster, connect }) => {
    const cluster = await startCluster({ edges: 1, flags: { lease: 4 } });
    const edge = cluster.edges[0]!;

    await remove(cluster, "members", "shards");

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
  });
});
