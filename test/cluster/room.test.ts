import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { allPages, call, command, scrape } from "../operations/admin.ts";
import { many } from "../overload/many.ts";
import type { Client } from "../support/client.ts";
import { test, type Connect } from "../support/fixtures.ts";
import { END, numbered, padded, texts } from "../support/messages.ts";
import type { Endpoint } from "../support/transport.ts";
import { until } from "../support/until.ts";

const QUOTA_EXCEEDED = 0x97;
const [KIB, MIB] = [1024, 1024 * 1024];

async function putToSleep(connect: Connect, edge: Endpoint, clientId: string, filter: string) {
  const client = await connect(edge, { clientId, persistent: true });
  await client.subscribe(filter);
  await client.disconnect();
}

/** Gives how many were taken before the first that nobody took. */
async function fill(
  publisher: Client,
  topicOf: (index: number) => string,
  bytes: number,
  retain = false,
) {
  for (let index = 0; index < 1000; index++) {
    const code = await publisher.publish(topicOf(index), `${index}`.padEnd(bytes), { retain });
    if (code === QUOTA_EXCEEDED) return index;
  }
  throw new Error("Every message was taken");
}

test("P9 sleepers on # cannot fill the store or have anybody refused, and operators see who they are", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({
    edges: 1,
    matchers: 2,
    flags: { "max-store-bytes": 16 * MIB },
  });
  const edge = cluster.edges[0]!;
  await putToSleep(connect, edge, "forgotten\u2028", "#");
  const publisher = await connect(edge);
  await publisher.publish("first", "x".repeat(64 * KIB));
  await many(100, (index) => putToSleep(connect, edge, `sleeper${index}`, "#"));
  const healthy = await connect(edge, { persistent: true });
  await healthy.subscribe("data");

  for (let from = 0; from < 600; from += 15) {
    await publisher.publishAll("data", padded(numbered(15, from), 32 * KIB));
    expect(texts(await healthy.receiveMany(15)).map(Number)).toEqual(
      numbered(15, from).map(Number),
    );
  }

  expect(await cluster.store.journalBytes()).toBeLessThan(16 * MIB);
  const old = await connect(edge, { version: 4, persistent: true });
  await old.publish("only/for/sleepers", "x".repeat(32 * KIB));
  expect(await old.subscribe("news")).toEqual([1]);
  expect(await publisher.publish("state", "on", { retain: true })).toBe(0);

  const { store } = await call(edge, "status", {});
  expect(store).toMatchObject({ bytesMax: 16 * MIB, largestTenants: [{ name: "default" }] });
  expect(store!.fullness).toBeLessThan(0.9);
  expect(store!.largestInboxes).toHaveLength(10);
  expect(store!.largestInboxes[0]).toMatchObject({
    kind: "offline",
    backlog: { missed: expect.any(Number) },
  });
  expect(await command(edge, "status")).toMatch(
    /LARGEST INBOX.*\n\S+ +default +offline session +\d+ messages, [\d.]+ [KM]iB; \d+ missed/,
  );

  const listed = (await allPages(edge, "listSessions", { sort: "bytes", limit: 30 })).flat();
  const sizes = listed.map(({ inbox }) => inbox.bytes);
  expect(new Set(listed.map(({ clientId }) => clientId)).size).toBe(101);
  expect(sizes).toEqual(sizes.toSorted((a, b) => b - a));
  const table = await command(edge, "sessions", "list", "--sort", "bytes", "--limit", "101");
  expect(table).toContain("forgotten\\u2028");
  expect(table.split("\n")[1]).toContain(listed[0]!.clientId.replace("\u2028", ""));

  const samples = await Promise.all(cluster.matchers.map(scrape));
  const sum = (name: string) => samples.reduce((all, each) => all + each[name]!, 0);
  expect(sum('dunlin_overflowed_inboxes{holder="offline"}')).toBe(101);
  expect(sum('dunlin_backlog_bytes{holder="offline"}')).toBe(sizes.reduce((a, b) => a + b));
  expect(samples[0]!.dunlin_store_limit_bytes).toBe(16 * MIB);
});

test("a tenant's max-stored-bytes holds over several matchers, harms no other tenant, and is reloaded", async ({
  startCluster,
  connect,
  defer,
}) => {
  const folder = await mkdtemp(join(tmpdir(), "dunlin-room-"));
  defer(() => rm(folder, { recursive: true }));
  const tenants = join(folder, "tenants.yaml");
  const limit = (size: string) =>
    writeFile(tenants, `small:\n  users: [sam]\n  max-stored-bytes: ${size}\ndefault:\n`);
  await limit("1MiB");
  const cluster = await startCluster({ edges: 0, matchers: 2 });
  const edge = await cluster.addEdge({
    flags: {
      "tenants-file": tenants,
      "mqtt-user": "sam",
      "mqtt-password": "secret",
      "allow-anonymous": "true",
    },
  });
  const [sam, other] = [
    await connect(edge, { username: "sam", password: "secret" }),
    await connect(edge),
  ];

  const kept = await fill(sam, (index) => `state/${index}`, 16 * KIB, true);

  expect(kept * 16 * KIB).toBeGreaterThan(0.9 * MIB);
  expect(kept * 16 * KIB).toBeLessThan(1.1 * MIB);
  await other.publishAll((index) => `state/${index}`, padded(numbered(2 * kept), 16 * KIB), {
    retain: true,
  });
  const { store } = await call(edge, "status", {});
  expect(store!.largestTenants).toMatchObject([
    { name: "default" },
    { name: "small", bytesMax: MIB },
  ]);
  await limit("2MiB");
  await until(
    "the new limit",
    async () => (await sam.publish("more", "x".repeat(64 * KIB), { retain: true })) < 0x80,
  );
  expect(await sam.publish("more", END, { retain: true })).toBeLessThan(0x80);
});
