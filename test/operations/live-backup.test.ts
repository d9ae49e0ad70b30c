import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { BUNDLE, launch, refusal, runJob, scratchFolder, startBroker } from "../cli/command.ts";
import { test } from "../support/fixtures.ts";
import { END, numbered, sortedTexts, texts } from "../support/messages.ts";
import { natsUrl } from "../support/nats.ts";
import { idIn, PARTITIONS } from "../support/partitions.ts";
import { until } from "../support/until.ts";
import { scrape, succeed } from "./admin.ts";

const session = (clientId: string) => ({ clientId, persistent: true });
const inEachPartition = (prefix: string) => [0, 1, 2].map((at) => session(idIn(at, prefix)));

test("a backup beside a busy broker is of one instant, and restores into other partitions", async ({
  connect,
}) => {
  const [data, backups, moved] = [scratchFolder(), scratchFolder(), scratchFolder()];
  const broker = await startBroker({ "data-dir": data, "store-partitions": PARTITIONS });
  const [sleepers, members] = [inEachPartition("sleeper"), inEachPartition("member")];
  for (const each of sleepers) {
    const sleeper = await connect(broker, each);
    await sleeper.subscribe(["count", "wills"], { qos: 2 });
    await sleeper.disconnect();
  }
  // They acknowledge nothing, so each job is in the group's inbox, in a member's, or between the two.
  for (const each of members)
    await (
      await connect(broker, { ...each, manualAcks: true })
    ).subscribe("$share/crew/count", { qos: 2 });
  await connect(broker, {
    will: { topic: "wills", payload: Buffer.from("gone"), qos: 1, retain: false },
  });
  // What passes through these has the journals trimmed while they are read.
  const onPacket = (_: unknown, client: { messages: unknown[] }) => void client.messages.splice(0);
  for (const each of inEachPartition("drain"))
    await (await connect(broker, { ...each, onPacket })).subscribe("bulk");
  const [counter, bulk] = [await connect(broker, session("counter")), await connect(broker)];
  await counter.publish("quiet", "in the bucket", { retain: true });
  let [acknowledged, isBusy] = [0, true];
  const repeat = async (step: () => Promise<unknown>) => {
    while (isBusy) await step();
  };
  const traffic = Promise.all([
    repeat(async () => {
      await counter.publish("count", String(acknowledged), { qos: 2, retain: true });
      acknowledged++;
    }),
    repeat(() => bulk.publish("bulk", Buffer.alloc(50_000))),
  ]);
  await until(
    "a cleaning",
    async () =>
      (await scrape(broker)).dunlin_journal_written_bytes_total! > 2e7 && acknowledged > 20,
  );

  const before = acknowledged;
  const job = runJob(process.execPath, [
    BUNDLE,
    "backup",
    backups,
    "--keep=2",
    `--data-dir=${data}`,
  ]);
  const [code, checked] = await Promise.all([
    job.ended(),
    succeed("store", "check", `--data-dir=${data}`),
  ]);
  const after = acknowledged;
  isBusy = false;
  await traffic;

  expect(code, job.stderr).toBe(0);
  expect(job.stderr).toMatch(/^Copying: [\d.]+ .iB \(100%\)$/m);
  expect(checked).toMatch(
    /^The store is whole, with 12 sessions, 1 group, \d+ waiting messages and 2 retained/,
  );
  expect(after).toBeGreaterThan(before);
  const backup = join(backups, readdirSync(backups)[0]!);
  expect(await refusal("restore", backup, `--data-dir=${data}`, "--replace")).toMatch(
    /in use by another/,
  );
  expect(broker.faults()).toEqual([]);
  await broker.kill();

  await succeed("restore", backup, `--data-dir=${moved}`, "--store-partitions=5");
  const restored = await startBroker({ "data-dir": moved });
  expect(await scrape(restored)).toMatchObject({ dunlin_partitions: 5 });
  const reader = await connect(restored);
  await reader.subscribe("quiet");
  await reader.subscribe("count", { qos: 0 });
  const [quiet, retained] = texts(await reader.receiveMany(2));
  expect(quiet).toBe("in the bucket");
  // The counter sends one message at a time, and each is retained before it is routed.
  const last = Number(retained);
  expect(last).toBeGreaterThanOrEqual(before - 1);
  const allowed = [numbered(Math.max(last, before)), numbered(last + 1)];
  const woken = await Promise.all(sleepers.map((each) => connect(restored, each)));
  for (const sleeper of woken)
    expect(allowed).toContainEqual(texts(await sleeper.receiveUntil("gone")));
  const workers = await Promise.all(members.map((each) => connect(restored, each)));
  const jobs = () => sortedTexts(workers.flatMap(({ messages }) => messages));
  await reader.publish("count", "1e9", { qos: 2 });
  const owed = [...allowed[0]!, "1e9"];
  await until("every job", () => owed.every((job) => jobs().includes(job)));
  expect(allowed).toContainEqual(jobs().slice(0, -1));
  expect(restored.faults()).toEqual([]);
});

test("a restore that is cut short keeps brokers away until it has been run again", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1 });
  const [url, backup] = [`--nats-url=${natsUrl(cluster.nats)}`, scratchFolder()];
  const device = await connect(cluster.edges[0]!, { ...session("device"), manualAcks: true });
  await device.subscribe("news");
  await device.publish("news", "x".repeat(500_000));
  await succeed("backup", backup, url);
  await device.publish("news", "too late");
  expect(await refusal("restore", backup, url, "--replace")).toMatch(/stop them first/);
  for (const each of cluster.processes.toReversed()) await each.stop();

  // An empty stream is kept, and this one is too small.
  const { streams } = await cluster.store.manager();
  const { config } = await streams.info("dunlin_journal_0");
  for (const partition of [0, 1, 2]) await streams.delete(`dunlin_journal_${partition}`);
  await streams.add({ ...config, max_bytes: 100_000, metadata: { dunlin_partitions: "1" } });
  const restore = ["restore", backup, url, "--store-partitions=1"];
  expect(await refusal(...restore, "--replace")).toMatch(/no room for this backup/);
  const early = launch("matcher", { "nats-url": natsUrl(cluster.nats) });
  expect(await early.exited).toMatchObject({ code: 2 });
  expect(early.output).toContain("A restore of this store has not finished");

  await streams.update(config.name, { max_bytes: 10_000_000 });
  await succeed(...restore);

  const [edge] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);
  const resumed = await connect(edge, session("device"));
  await resumed.publish("news", END);
  expect((await resumed.receiveUntil(END)).map(({ text }) => text.length)).toEqual([500_000]);
});
