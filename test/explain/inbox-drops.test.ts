// A trace shows the end of a message that was stored, and of whose loss no edge hears.
import { expect } from "vitest";
import { call } from "../operations/admin.ts";
import type { Client } from "../support/client.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { startTrace } from "./trace.ts";

const test = sharingCluster({
  edges: 1,
  flags: { "max-inbox-bytes": "4KiB", "inbox-overflow": "drop-oldest" },
});

async function sleep(edge: Dunlin, client: Client, filter: string): Promise<void> {
  await client.subscribe(filter);
  await client.disconnect();
  const show = () => call(edge, "showClient", { clientId: client.clientId });
  await expect.poll(async () => (await show()).state).toBe("offline");
}

test("one that newer messages push out", async ({ e1, connect, ns }) => {
  await sleep(e1, await connect(e1, { clientId: ns, persistent: true }), `${ns}/+`);
  const trace = await startTrace(e1, { filter: `${ns}/old` });
  const publisher = await connect(e1);
  await publisher.publish(`${ns}/old`, "x".repeat(3000));

  await publisher.publish(`${ns}/new`, "x".repeat(3000));

  await trace.readUntil(() => trace.named("deliver").length * trace.named("store").length > 0);
  expect(trace.named("deliver")).toMatchObject([
    { error: "inbox_full", parentSpanId: trace.named("store")[0]!.spanId },
  ]);
});

test.for([
  ["session", "", "deliver"],
  ["group", "$share/crew/", "dispatch"],
] as const)("one that waits when its %s ends", async ([, prefix, step], { e1, connect, ns }) => {
  await sleep(e1, await connect(e1, { clientId: ns, persistent: true }), prefix + ns);
  const trace = await startTrace(e1, { filter: ns });
  await (await connect(e1)).publish(ns, "waiting");

  await connect(e1, { clientId: ns });

  await trace.readUntil(() => trace.named(step).length > 0);
  expect(trace.named(step)).toMatchObject([{ error: "inbox_gone" }]);
});
