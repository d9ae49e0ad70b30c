// Damage to the files of a real nats-server, from its discovery to the way back.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect as connectToNats } from "@nats-io/transport-node";
import { expect } from "vitest";
import { BUNDLE, isRunning, pidsIn, runJob, scratchFolder, startBroker } from "../cli/command.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { test } from "../support/fixtures.ts";
import { END, restOfReplay, texts } from "../support/messages.ts";
import { idIn, PARTITIONS } from "../support/partitions.ts";
import { until } from "../support/until.ts";
import { command, scrape, succeed } from "./admin.ts";

const session = (clientId: string) => ({ clientId, persistent: true });

function blocksOf(data: string, stream: string): string[] {
  const folder = join(data, "jetstream/$G/streams", stream, "msgs");
  return readdirSync(folder).flatMap((name) => (name.endsWith(".blk") ? [join(folder, name)] : []));
}

const holds = (data: string, stream: string, text: string) =>
  blocksOf(data, stream).some((path) => readFileSync(path).includes(text));

function flipByteOf(data: string, stream: string, text: string): void {
  const path = blocksOf(data, stream).find((each) => readFileSync(each).includes(text))!;
  const bytes = readFileSync(path);
  bytes[bytes.indexOf(text)]! ^= 1;
  writeFileSync(path, bytes);
}

/** Until the mark covers all that the journal has now. */
async function untilEndIsMarked(data: string, partition: number): Promise<void> {
  const address = JSON.parse(readFileSync(join(data, "nats-address.json"), "utf8"));
  const nats = await connectToNats({ servers: address["nats-url"], token: address["nats-token"] });
  const { streams } = await jetstreamManager(nats);
  const end = (await streams.info(`dunlin_journal_${partition}`)).state.last_seq;
  const query = { last_by_subj: `$KV.dunlin_members.end.${partition}` };
  await until("the journal's length to be noted", async () => {
    const mark = await streams.getMessage("KV_dunlin_members", query);
    return mark !== null && mark.json<{ sequence: number }>().sequence >= end;
  }).finally(() => nats.close());
}

async function run(...args: string[]) {
  const job = runJob(process.execPath, [BUNDLE, ...args]);
  return { code: await job.ended(), lines: job.stdout.trim().split("\n"), stderr: job.stderr };
}

const untilDamaged = (broker: Dunlin, count: number) =>
  broker.until(
    `${count} damaged`,
    async () => (await scrape(broker)).dunlin_damaged_partitions === count,
  );

test("a journal that NATS cuts short after a crash is read-only, beside the others, until it is salvaged", async ({
  connect,
  open,
}) => {
  const [data, salvaged] = [scratchFolder(), scratchFolder()];
  const [harmed, healthy, at] = [
    session(idIn(1, "harmed")),
    session(idIn(0, "healthy")),
    `--data-dir=${data}`,
  ];
  const first = await startBroker({ "data-dir": data, "store-partitions": PARTITIONS });
  const publishing = { clientId: idIn(2, "publisher") };
  for (const each of [harmed, healthy]) {
    const client = await connect(first, each);
    await client.subscribe(each.clientId);
    await client.publish(each.clientId, "kept");
    await client.receive();
    await client.disconnect();
  }
  const sender = await connect(first, publishing);
  for (const text of ["one", "<two>", "three"]) await sender.publish(harmed.clientId, text);
  await untilEndIsMarked(data, 1);
  const [natsPid] = first
    .linesLike({ msg: "nats-server started" })
    .map(({ fields }) => Number(fields.natsPid));
  first.freeze();
  process.kill(natsPid!, "SIGKILL");
  await first.kill();
  await until("its processes to end", () => !pidsIn(first.output).some(isRunning));
  flipByteOf(data, "dunlin_journal_1", "<two>");

  const broker = await startBroker({ "data-dir": data });

  await broker.logged({ msg: "the store is damaged" });
  expect(await broker.text("/readyz")).toMatch(
    /^ready\npartition 1 is damaged: dunlin_journal_1 lacks record/,
  );
  await untilDamaged(broker, 1);
  const publisher = await connect(broker, publishing);
  expect(await publisher.publish(harmed.clientId, "refused")).toBe(0x97);
  expect(await (await open(broker, harmed)).tryConnect()).toBe(0x88);
  expect(await publisher.publish(healthy.clientId, "served")).toBe(0);
  await (await connect(broker, healthy)).receiveUntil("served");
  expect(await publisher.subscribe("#")).toEqual([1]);
  const [checked, backedUp] = await Promise.all([
    run("store", "check", at),
    run("backup", salvaged, at),
  ]);
  expect(checked).toMatchObject({ code: 3 });
  expect(checked.lines.slice(0, 3)).toEqual([
    expect.stringMatching(/^dunlin_journal_1: records? \d+.* missing\.$/),
    expect.stringContaining("No matcher can load partition 1"),
    `  The session "${harmed.clientId}" in tenant "default" may lack messages or subscriptions.`,
  ]);
  expect([backedUp.code, readdirSync(salvaged)]).toEqual([2, []]);
  broker.expectErrors(/the store is damaged/);
  expect(broker.faults()).toEqual([]);
  expect(await broker.stop()).toMatchObject({ code: 0 });

  expect(await succeed("store", "salvage", salvaged, at)).toContain(checked.lines[2]);
  await succeed("restore", salvaged, at, "--replace");

  const repaired = await startBroker({ "data-dir": data });
  const resumed = await connect(repaired, harmed);
  await resumed.publish(harmed.clientId, END);
  expect(texts(await resumed.receiveUntil(END)).filter((text) => text !== "kept")).toEqual(["one"]);
  expect(await repaired.text("/readyz")).toBe("ready\n");
  expect(repaired.faults()).toEqual([]);
});

test("a damaged waiting message and retained value are named, and put right with no stop", async ({
  connect,
}) => {
  const [source, backup, data] = [scratchFolder(), scratchFolder(), scratchFolder()];
  const at = `--data-dir=${data}`;
  const first = await startBroker({ "data-dir": source });
  const sleeper = await connect(first, session("pump\u202e7"));
  await sleeper.subscribe("news");
  await sleeper.disconnect();
  const sender = await connect(first);
  await sender.publish("news", "<waiting>".padEnd(200_000));
  await sender.publish("mode", "<retained>", { retain: true });
  await until("the value to be written", () => holds(source, "KV_dunlin_retained", "<retained>"));
  await first.stop();
  // A restored journal has its messages behind its snapshot, where a load does not read them.
  await succeed("backup", backup, `--data-dir=${source}`);
  await succeed("restore", backup, at);
  flipByteOf(data, "dunlin_journal_0", "<waiting>");
  flipByteOf(data, "KV_dunlin_retained", "<retained>");

  const { code, lines } = await run("store", "check", at);

  expect([code, ...lines.slice(0, 4)]).toEqual([
    3,
    "dunlin_journal_0: record 2 is missing.",
    '  The session "pump\\u202e7" in tenant "default" has lost 1 waiting message.',
    'The retained message of "mode" in tenant "default" is lost.',
    "The store is damaged. It still has 1 session, 0 groups, 0 waiting messages and 0 retained messages.",
  ]);
  const broker = await startBroker({ "data-dir": data });
  const reader = await connect(broker);
  await reader.subscribe("mode");
  expect(await restOfReplay(reader, reader)).toEqual([]);
  await connect(broker, session("pump\u202e7"));
  await broker.logged(
    /the store is damaged.*a retained value|a retained value.*the store is damaged/,
  );
  await broker.until("both", async () =>
    (await broker.text("/healthz")).includes("record 2 cannot be read"),
  );
  await untilDamaged(broker, 1);

  await reader.publish("mode", "again", { retain: true });
  await command(broker, "sessions", "delete", "pump\u202e7");

  await untilDamaged(broker, 0);
  broker.expectErrors(/the store is damaged|lacks record 2/);
  expect(broker.faults()).toEqual([]);
});
