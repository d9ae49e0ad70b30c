import { rmSync } from "node:fs";
import { expect } from "vitest";
import { scratchFolder } from "../cli/command.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { test } from "../support/fixtures.ts";
import { STREAMS } from "../support/store.ts";
import { expectStored, isInContainer, launchOn, startServer, storeSomething } from "./servers.ts";

const LOSS = /"level":"error".*NATS has lost stored data/;

async function untilServing(...processes: Dunlin[]): Promise<void> {
  for (const each of processes)
    await each.until("readiness", async () => (await each.text("/readyz")) === "ready\n");
}

test.skipIf(isInContainer)(
  "a NATS that comes back wiped is reported, and used again",
  async ({ connect }) => {
    const folder = scratchFolder();
    const nats = await startServer({ jetstream: `store_dir: "${folder}"` });
    const broker = await launchOn(nats).ready();
    await storeSomething(broker, connect);
    const before = await connect(broker, { persistent: true });

    await nats.process!.kill();
    rmSync(`${folder}/jetstream`, { recursive: true });
    await nats.start();

    await broker.logged(LOSS);
    await before.ended();
    await untilServing(broker);
    expect(await broker.text("/metrics")).toContain("\ndunlin_store_losses_total 1\n");
    await storeSomething(broker, connect);
    await expectStored(broker, connect);
  },
);

test("a deleted journal is reported, and no edge goes on with its sessions", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1 });
  const [edge, matcher] = [cluster.edges[0]!, cluster.matchers[0]!];
  for (const each of cluster.processes) each.expectErrors(LOSS);
  const before = await connect(edge, { persistent: true });

  await (await cluster.store.manager()).streams.delete(STREAMS.journal);

  await matcher.logged(LOSS);
  await before.ended();
  await untilServing(edge, matcher);
  await storeSomething(edge, connect);
  await expectStored(edge, connect);
});

test("a deleted roster costs no message", async ({ connect }) => {
  const nats = await startServer();
  const broker = await launchOn(nats).ready();
  await storeSomething(broker, connect);
  const before = await connect(broker);

  await (await nats.store.manager()).streams.delete(STREAMS.members);

  await broker.logged(LOSS);
  await before.ended();
  await untilServing(broker);
  await expectStored(broker, connect);
});
