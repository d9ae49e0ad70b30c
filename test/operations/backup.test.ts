import { randomBytes } from "node:crypto";
import { cpSync, readdirSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { refusal, ROOT, scratchFolder, startBroker } from "../cli/command.ts";
import { loadStreams, readDump } from "../fixtures/dump.ts";
import { expectWhole } from "../fixtures/expect-whole.ts";
import type { Cluster } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { natsBinary } from "../support/nats-source.ts";
import { natsUrl } from "../support/nats.ts";
import { call, scrape, succeed } from "./admin.ts";

test("a cluster's backup comes up whole in a data folder, and never over data", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1 });
  const edge = cluster.edges[0]!;
  const [device, worker] = [
    { clientId: "device", persistent: true },
    { clientId: "worker", persistent: true },
  ];
  const caughtUp = { clientId: "idle", persistent: true };
  const [publisher, reader, member] = await Promise.all([
    connect(edge),
    connect(edge, { ...device, manualAcks: true }),
    connect(edge, worker),
  ]);
  await member.subscribe("$share/crew/jobs");
  await member.disconnect();
  await reader.subscribe("news");
  for (const text of numbered(5)) await publisher.publish("news", text);
  const sent = await reader.receiveMany(5);
  sent.slice(0, 2).forEach((each) => reader.acknowledge(each));
  await reader.disconnect();
  await publisher.publishAll("jobs", numbered(3));
  const large = randomBytes(600_000);
  await publisher.publish("state", large, { retain: true });
  // Its place is past all that is left in the store, so the numbering must go on from there.
  const idle = await connect(edge, caughtUp);
  await idle.subscribe("late");
  await publisher.publish("late", "before");
  await idle.receive();
  await idle.disconnect();
  await expect
    .poll(async () => (await call(edge, "showClient", { clientId: "idle" })).state)
    .toBe("offline");
  for (const each of cluster.processes.toReversed()) await each.stop();

  const [backup, damaged, data] = [scratchFolder(), scratchFolder(), scratchFolder()];
  const binary = await natsBinary();
  const target = [`--data-dir=${data}`, `--nats-server=${binary}`];
  const source = `--nats-url=${natsUrl(cluster.nats)}`;
  await succeed("backup", backup, source);
  cpSync(backup, damaged, { recursive: true });
  truncateSync(join(damaged, "dunlin_journal_1.records"), 10);
  expect(await refusal("restore", damaged, ...target)).toMatch(/journal_1.* is damaged/);
  await succeed("restore", backup, ...target);

  const restored = await startBroker({ "data-dir": data, "nats-server": binary });
  const resumed = await connect(restored, device);
  await resumed.publish("late", "after");
  expect((await (await connect(restored, caughtUp)).receive()).text).toBe("after");
  await resumed.publish("news", END);
  const resent = await resumed.receiveUntil(END);
  expect(resent).toMatchObject(
    sent.slice(2).map(({ text, messageId }) => ({ text, messageId, dup: true })),
  );
  expect(texts(await (await connect(restored, worker)).receiveMany(3))).toEqual(numbered(3));
  await resumed.subscribe("state");
  expect(large.equals((await resumed.receive()).payload as Buffer)).toBe(true);

  await restored.stop();
  expect(
    await Promise.all([refusal("restore", backup, ...target), refusal("backup", backup, source)]),
  ).toEqual([expect.stringContaining("already has data"), expect.stringContaining("is not empty")]);
});

const OLD = readDump("store-0.1.json");
const OLD_BACKUP = join(ROOT, "test/fixtures/backup-0.1");

test("a backup made by 0.1 restores, and the first start migrates it", async ({ connect }) => {
  const [data, binary] = [scratchFolder(), await natsBinary()];
  const target = [`--data-dir=${data}`, `--nats-server=${binary}`];

  await succeed("restore", OLD_BACKUP, ...target, "--store-partitions=2");

  const broker = await startBroker({ "data-dir": data, "nats-server": binary });
  await expectWhole(broker, connect, OLD);
  expect(await scrape(broker)).toMatchObject({ dunlin_partitions: 2 });
  await broker.stop();
  expect(await refusal("restore", OLD_BACKUP, ...target)).toMatch(/already has data/);
});

test("a store that is not migrated yet gets the backup that 0.1 would make", async ({
  startCluster,
  connect,
}) => {
  const empty = { edges: 0, matchers: 0 };
  const [source, target] = await Promise.all([startCluster(empty), startCluster(empty)]);
  await loadStreams(natsUrl(source.nats), OLD.streams);
  // It creates the journals, and waits for a matcher to fill them.
  const edge = await source.launch("edge");
  await edge.until("the journals", () => source.store.partitions().catch(() => false));
  await edge.kill();
  const backup = scratchFolder();

  await succeed("backup", backup, `--nats-url=${natsUrl(source.nats)}`);

  expect(readdirSync(backup)).toEqual(readdirSync(OLD_BACKUP));
  await succeed("restore", backup, `--nats-url=${natsUrl(target.nats)}`);
  const [restored] = await Promise.all([target.addEdge(), target.addMatcher()]);
  await expectWhole(restored, connect, OLD);
});

test("a restore of journals shuts 0.1 out, and goes over data of neither format", async ({
  startCluster,
  connect,
}) => {
  const empty = { edges: 0, matchers: 0 };
  const [source, opened, old, target] = await Promise.all([
    startCluster(empty),
    startCluster({ edges: 0 }),
    startCluster(empty),
    startCluster(empty),
  ]);
  const urlOf = ({ nats }: Cluster) => `--nats-url=${natsUrl(nats)}`;
  const dump = readDump("store-format-2.json");
  await loadStreams(natsUrl(source.nats), dump.streams);
  const sessions = OLD.streams.filter(({ config }) => config.name === "KV_dunlin_sessions");
  await loadStreams(natsUrl(old.nats), sessions);
  await opened.matchers[0]!.stop();
  const backup = scratchFolder();
  await succeed("backup", backup, urlOf(source));

  const refusals = await Promise.all([
    refusal("restore", backup, urlOf(old)),
    refusal("restore", backup, urlOf(opened)),
    refusal("restore", OLD_BACKUP, urlOf(opened)),
  ]);
  await succeed("restore", backup, urlOf(target), "--store-partitions=5");

  for (const each of refusals) expect(each).toMatch(/already has data/);
  const members = await target.store.records("members");
  const roster = members.find(({ subject }) => subject.endsWith(".roster"));
  expect(JSON.parse(roster!.data.toString())).toMatchObject({ v: 2, edges: [], matchers: [] });
  const [edge] = await Promise.all([target.addEdge(), target.addMatcher()]);
  await expectWhole(edge, connect, dump);
});
