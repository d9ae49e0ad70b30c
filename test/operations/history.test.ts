// What operators are told after an edge has been killed, and after a restart of everything.
import { expect } from "vitest";
import { SHORT_LEASE } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { END, numbered, padded } from "../support/messages.ts";
import { PATIENCE_MS } from "../support/until.ts";
import { call, command } from "./admin.ts";
import { by } from "./operators.ts";
import { as, AS_ROOT, secured } from "./secured.ts";

const flags = { ...secured().flags, ...SHORT_LEASE, "device-registry": "true" };
const LARGE = "x".repeat(500);
const small = (clientId: string) => ({
  ...as("acme"),
  clientId,
  persistent: true,
  properties: { maximumPacketSize: 300 },
});

test("history and totals outlive an edge, and then every edge", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ flags });
  const [e1, e2] = [cluster.edges[0]!, cluster.edges[1]!];
  let api = by("root", e1);
  const show = (clientId: string) => call(api, "showClient", { tenant: "acme", clientId });
  const publisher = await connect(e1, as("acme"));
  const passer = { ...as("acme"), clientId: "passer" };
  await (await connect(e1, passer)).disconnect();
  await connect(e2, passer);
  for (const edge of [e1, e2]) {
    const lamp = await connect(edge, small("lamp"));
    await lamp.subscribe("a");
    await publisher.publishAll("a", [LARGE, LARGE, END]);
    await lamp.receiveUntil(END);
    await lamp.ping();
    if (edge === e1) await lamp.disconnect();
  }
  const drops = [{ reason: "too_large", count: 4 }];
  expect(await show("lamp")).toMatchObject({
    drops,
    lastDisconnect: { reason: "client_disconnect" },
  });
  await expect.poll(async () => (await show("lamp")).inbox!.messages).toBe(0);
  const before = await call(by("root", e2), "status", {});
  expect(before.totals.drops).toEqual(drops);
  const { id, name } = before.edges.find((edge) => edge.id === before.answeredBy)!;

  e2.freeze();
  const frozen = await call(api, "status", {});
  expect(frozen.silent).toEqual([{ id, name, role: "edge" }]);
  expect(frozen.totals).toMatchObject({ drops, figures: { messagesSent: 2 } });

  await e2.kill();
  const lastDisconnect = { reason: "edge_lost" };
  expect(await show("lamp")).toMatchObject({ state: "offline", drops, lastDisconnect });
  expect(await show("passer")).toMatchObject({ state: "gone", lastDisconnect });
  expect(await command(e1, "status", AS_ROOT)).toMatch(
    /^4 +too_large +2 on \S+, 2 on edges that are gone$/m,
  );

  await e1.kill();
  const e3 = await cluster.addEdge();
  api = by("root", e3);
  expect(await show("lamp")).toMatchObject({ drops, lastDisconnect });
  const figures = { connections: 0, messagesReceived: 6, messagesSent: 2, messagesDropped: 4 };
  expect((await call(api, "status", {})).totals).toMatchObject({ figures, drops });
  expect((await call(by("acme", e3), "status", {})).totals).toMatchObject({ figures, drops: [] });
});

test("histories and tenants outlive a restart of everything", async ({ startCluster, connect }) => {
  const cluster = await startCluster({ flags, edges: 1 });
  const edge = cluster.edges[0]!;
  let api = by("root", edge);
  const show = () => call(api, "showClient", { tenant: "acme", clientId: "lamp" });
  await (await connect(edge, as("globex"))).publish("a", "on", { retain: true });
  await call(api, "addDevice", { tenant: "umbrella", name: "meter", password: "password" });
  const [publisher, lamp] = [await connect(edge, as("acme")), await connect(edge, small("lamp"))];
  await lamp.subscribe(["a", "secret/#"]);
  await publisher.publishAll("a", [LARGE, END]);
  await lamp.receiveUntil(END);
  await lamp.ping();
  await call(api, "kickClient", { tenant: "acme", clientId: "lamp" });
  await expect
    .poll(async () => (await call(api, "listSessions", { tenant: "acme" })).items, {
      timeout: PATIENCE_MS,
    })
    .toHaveLength(1);
  let lostCount = 0;
  for (const payload of padded(numbered(80), 1000))
    if ((await publisher.publish("a", payload)) === 0x97) lostCount++;

  await Promise.all(cluster.processes.map((each) => each.kill()));
  await cluster.nats.stop();
  await cluster.nats.start();
  api = by("root", (await Promise.all([cluster.addEdge(), cluster.addMatcher()]))[0]);

  const drops = [
    { reason: "too_large", count: 1 },
    { reason: "inbox_full", count: lostCount },
  ];
  expect(await show()).toMatchObject({
    drops,
    lastDisconnect: { cause: "an operator disconnected this client" },
    refusedFilters: [{ filter: "secret/#" }],
  });
  expect((await call(api, "listTenants", {})).items.map(({ name }) => name)).toEqual([
    "acme",
    "globex",
    "umbrella",
  ]);

  await call(api, "deleteSession", { tenant: "acme", clientId: "lamp" });
  expect(await show()).toMatchObject({
    state: "gone",
    drops: [...drops, { reason: "session_deleted", count: 80 - lostCount }],
  });
});
