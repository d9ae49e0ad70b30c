import { expect } from "vitest";
import { Client } from "../support/client.ts";
import { SHORT_LEASE } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { STREAMS } from "../support/store.ts";
import { expectStored, storeSomething } from "./servers.ts";

test("P5 a stalled partition that loses its owner leaves no client id connected twice", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({
    edges: 1,
    flags: { ...SHORT_LEASE, "store-partitions": 1 },
  });
  const edge = cluster.edges[0]!;
  await storeSomething(edge, connect);
  const { streams } = await cluster.store.manager();
  await streams.update(STREAMS.journal, { max_msg_size: 1 });
  const unstored = await connect(edge, { clientId: "unstored" });
  expect(await edge.text("/healthz")).toContain("persistent sessions are refused");
  expect(await (await Client.open(edge, { persistent: true })).tryConnect()).toBe(0x88);

  await cluster.matchers[0]!.kill();
  await streams.update(STREAMS.journal, { max_msg_size: -1 });
  await cluster.addMatcher();

  await unstored.ended();
  await edge.logged(/a stalled partition has lost its owner/);
  await edge.until("readiness", async () => (await edge.text("/readyz")) === "ready\n");
  await expectStored(edge, connect);
});
