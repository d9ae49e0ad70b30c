// Who is doing what: clients' counters, refused connects, tenants' metrics and what waits.
import { afterAll, expect } from "vitest";
import type { Input } from "@dunlin/admin";
import { scratchFolder, startEndpoint } from "../cluster/connector-rig.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { END, numbered, padded, texts } from "../support/messages.ts";
import { PATIENCE_MS } from "../support/until.ts";
import { call, command, scrapeWith } from "./admin.ts";
import { by } from "./operators.ts";
import { as, AS_ROOT, CROWD, policyDenying, ROOT_HEADERS, secured } from "./secured.ts";

const { flags, policies } = secured();
const [far, files] = [await startEndpoint(), scratchFolder()];
afterAll(() => [far.close(), files.remove()]);
// No process runs this connector, so its messages collect.
const connectors = files.write("connectors.yaml", far.hook("stopped", ["expiring"]));
const test = sharingCluster({ flags: { ...flags, "connectors-file": connectors } });
const eventually = <T>(read: () => Promise<T>) => expect.poll(read, { timeout: PATIENCE_MS });

test("top finds the loudest, and one that keeps reconnecting", async ({ e1, e2, connect }) => {
  const [api, tenant, login] = [by("root", e1), "acme", as("acme")];
  const properties = { maximumPacketSize: 200 };
  const reader = await connect(e2, { ...login, clientId: "reader", properties });
  await reader.subscribe("#");
  for (const edge of [e1, e2, e1, e2]) {
    const flapper = await connect(edge, { ...login, clientId: "flapper" });
    await flapper.publishAll("a", numbered(5));
    await flapper.disconnect();
  }
  await (await connect(e1, { ...login, clientId: "bulky" })).publish("a", "x".repeat(5000));
  await (await connect(e1, { ...login, clientId: "steady" })).publishAll("a", numbered(12));
  await reader.receiveMany(32);

  const top = async (by: Input<"topClients">["by"]) =>
    (await call(api, "topClients", { tenant, by })).items;
  expect(await top(undefined)).toMatchObject([
    { clientId: "flapper", isConnected: false, counters: { messagesReceived: 20, reconnects: 3 } },
    { clientId: "steady", isConnected: true, counters: { messagesReceived: 12, reconnects: 0 } },
    { clientId: "bulky" },
  ]);
  expect(await top("reconnects")).toMatchObject([{ clientId: "flapper" }]);
  expect((await top("bytes"))[0]!.clientId).toBe("bulky");
  const counters = { messagesSent: 32, drops: 1 };
  expect(await top("drops")).toMatchObject([{ clientId: "reader", counters }]);
  expect(await call(api, "showClient", { tenant, clientId: "reader" })).toMatchObject({ counters });
  expect((await call(api, "topClients", { tenant: "globex" })).items).toEqual([]);
  expect(await command(e2, "clients", "top", "--tenant=acme", "--limit=1", AS_ROOT)).toMatch(
    /^CLIENT .*\nflapper +offline +20 .* 0 +3\n$/,
  );

  const everyone = (await top("bytes")).map((each) => each.counters);
  const metrics = await Promise.all([e1, e2].map((edge) => scrapeWith(edge, ROOT_HEADERS)));
  const total = (name: string) =>
    metrics.reduce((sum, each) => sum + each[`dunlin_tenant_${name}{tenant="acme"}`]!, 0);
  expect(["messages_received_total", "messages_dropped_total", "connections"].map(total)).toEqual([
    33, 1, 3,
  ]);
  expect([total("received_bytes_total"), total("sent_bytes_total")]).toEqual([
    everyone.reduce((sum, each) => sum + each.bytesReceived, 0),
    everyone.reduce((sum, each) => sum + each.bytesSent, 0),
  ]);
});

test("refused connects have reasons and no secrets, within a tenant", async ({ e1, e2, open }) => {
  const attempts = [
    [e1, "acme", "pump"],
    [e1, "acme", "pump"],
    [e2, "globex", "valve"],
    [e2, "SECRET-token", "stranger"],
  ] as const;
  for (const [edge, username, clientId] of attempts) {
    const client = await open(edge, { clientId, username, password: "SECRET" });
    expect(await client.tryConnect()).toBe(0x86);
  }

  const reason = "bad_user_name_or_password";
  const pump = { clientId: "pump", tenant: "acme", username: "acme", count: 2, reason };
  const { items } = await call(by("root", e1), "recentRefusals", {});
  expect(items).toMatchObject([{ clientId: "stranger" }, { clientId: "valve" }, pump]);
  expect(JSON.stringify(items)).not.toContain("SECRET");
  expect((await call(by("acme", e2), "recentRefusals", {})).items).toMatchObject([pump]);
  expect(await scrapeWith(e1, ROOT_HEADERS)).toMatchObject({
    [`dunlin_connects_refused_total{reason="${reason}"}`]: 2,
  });
  expect(await command(e2, "clients", "refused", "--search= PUMP", AS_ROOT)).toMatch(
    /^LAST .*\n\S+ +2 +acme +pump +acme +127.0.0.1 +\S+ +bad_user.*: the user name or password is wrong\n$/,
  );

  for (const at of numbered(210))
    await (await open(e1, { clientId: `flood-${at}`, ...as("globex") })).tryConnect();
  const flood = await call(by("root", e1), "recentRefusals", { search: "flood", limit: 1000 });
  expect([flood.items.length, flood.items[0]!.clientId]).toEqual([200, "flood-209"]);
  expect((await call(by("acme", e2), "recentRefusals", {})).items).toMatchObject([pump]);
});

test("a search ignores spaces around it, and finds who is offline", async ({ e1, connect, ns }) => {
  await connect(e1, { ...as("ann"), clientId: `${ns}-here` });
  await (
    await connect(e1, { ...as("ann"), clientId: `${ns}-away`, persistent: true })
  ).disconnect();
  await eventually(
    async () => (await call(by("root", e1), "listSessions", { search: ` ${ns} ` })).items,
  ).toHaveLength(1);
  expect(await command(e1, "clients", `--search=${ns} `, AS_ROOT)).toMatch(
    RegExp(`^CLIENT +USER.*\n${ns}-here .*\n\nCLIENT +OFFLINE SINCE.*\n${ns}-away `),
  );
});

test("a payload with a control character is still UTF-8", async ({ e1, connect, ns }) => {
  await (await connect(e1, as("ann"))).publish(ns, "abc\0", { retain: true });
  expect(await call(by("root", e1), "getRetained", { topic: ns })).toMatchObject({
    payload: "abc\0",
    encoding: "utf8",
  });
});

test("a refused filter is remembered until it is granted", async ({ e1, e2, connect, ns }) => {
  const name = { clientId: ns };
  const refused = async () => (await call(by("root", e2), "showClient", name)).refusedFilters;
  const clean = await connect(e1, { ...as("ann"), ...name });
  const filters = numbered(9).map((at) => `secret/${at}`);
  expect(await clean.subscribe(filters)).toEqual(filters.map(() => 0x87));
  const rule = expect.stringContaining("Deny iot:Subscribe");
  const lastEight = filters.slice(1).map((filter) => ({ filter, rule }));
  expect(await refused()).toMatchObject(lastEight);
  await clean.disconnect();
  expect(await refused()).toMatchObject(lastEight);
  const persistent = { ...as("ann"), ...name, persistent: true };
  const first = await connect(e2, persistent);
  expect(await refused()).toBeUndefined();

  await first.subscribe(["secret/a", "secret/b"]);
  const second = await connect(e1, persistent);
  expect(await refused()).toMatchObject([{ filter: "secret/a" }, { filter: "secret/b" }]);
  await policies.reload({ "all.json": policyDenying("secret/b") }, "policy-dir", [e1, e2]);
  expect(await second.subscribe("secret/a")).toEqual([1]);
  await second.disconnect();
  expect(await refused()).toMatchObject([{ filter: "secret/b" }]);
});

test("expired messages leave every backlog, and count once", async ({ e1, e2, connect, ns }) => {
  const [api, topic] = [by("root", e2), "expiring"];
  const sleeper = { ...as("ann"), clientId: ns, persistent: true };
  const worker = { ...sleeper, clientId: `${ns}-worker` };
  for (const [options, filter] of [
    [sleeper, topic],
    [worker, `$share/${ns}/${topic}`],
  ] as const) {
    const client = await connect(e1, options);
    await client.subscribe(filter);
    await client.disconnect();
  }
  const publisher = await connect(e1, as("ann"));
  await publisher.publish(topic, "lasting");
  await publisher.publishAll(topic, numbered(20), { properties: { messageExpiryInterval: 1 } });

  const drops = [{ reason: "expired", count: 20 }];
  const session = () => call(api, "showClient", { clientId: ns });
  await eventually(session).toMatchObject({ inbox: { messages: 1 }, drops });
  await eventually(async () =>
    (await call(api, "listGroups", {})).items.find(({ shareName }) => shareName === ns),
  ).toMatchObject({ backlog: { messages: 1 }, drops });
  await eventually(async () => (await call(api, "listConnectors", {})).items).toMatchObject([
    { state: "stopped", backlog: { messages: 1 } },
  ]);
  const { largestInboxes } = (await call(api, "status", {})).store!;
  expect(largestInboxes.filter(({ name }) => name.includes(ns))).toMatchObject([
    { backlog: { messages: 1 } },
    { backlog: { messages: 1 } },
  ]);

  const returned = await connect(e2, sleeper);
  await publisher.publish(topic, END);
  expect(texts(await returned.receiveUntil(END))).toEqual(["lasting"]);
  expect(returned.connack.properties?.userProperties).toBeUndefined();
  expect(await session()).toMatchObject({ drops });
  await eventually(async () => (await call(api, "status", {})).totals.drops).toContainEqual({
    reason: "expired",
    count: 60,
  });
});

test("drops outlast a session that its client ends", async ({ e1, connect, ns }) => {
  const properties = { maximumPacketSize: 200 };
  const client = await connect(e1, { ...as("ann"), clientId: ns, persistent: true, properties });
  await client.subscribe(ns);
  await client.publishAll(ns, ["x".repeat(300), END]);
  await client.receiveUntil(END);
  await client.disconnect({ properties: { sessionExpiryInterval: 0 } });
  await eventually(() => call(by("root", e1), "showClient", { clientId: ns })).toMatchObject({
    state: "gone",
    drops: [{ reason: "too_large", count: 1 }],
  });
});

test("a group shows its offline members and its drops", async ({ e1, e2, connect, ns }) => {
  const [api, tenant, login] = [by("root", e2), "initech", as("initech")];
  const group = async () => (await call(api, "listGroups", { tenant })).items[0];
  const options = { ...login, persistent: true, properties: { maximumPacketSize: 2000 } };
  const workers = [
    await connect(e1, { ...options, clientId: "w1" }),
    await connect(e2, { ...options, clientId: "w2" }),
  ];
  for (const worker of workers) await worker.subscribe(`$share/g/${ns}`);
  const { edges } = await call(api, "status", {});
  const names = edges.map(({ name }) => name);
  expect(new Set(names).size).toBe(2);
  for (const { name, host } of edges) expect(name).toContain(host);
  const { members, dispatcherName } = (await group())!;
  expect(members.map(({ edgeName }) => edgeName).sort()).toEqual(names.sort());
  expect(names).toContain(dispatcherName);

  const publisher = await connect(e1, login);
  await publisher.publish(ns, "x".repeat(3000), { qos: 0 });
  const declined = { reason: "no_member_can_take_it", count: 1 };
  await eventually(group).toMatchObject({ drops: [declined] });
  for (const worker of workers) await worker.disconnect();
  await eventually(group).toSatisfy((found) => found.dispatcher === undefined);
  let lostCount = 0;
  for (const payload of padded(numbered(80), 1000))
    if ((await publisher.publish(ns, payload)) === 0x97) lostCount++;

  expect(lostCount).toBeGreaterThan(0);
  expect(await group()).toMatchObject({
    memberCount: 0,
    offlineMembers: [{ clientId: "w1" }, { clientId: "w2" }],
    offlineMemberCount: 2,
    backlog: { messages: 80 - lostCount },
    drops: [declined, { reason: "inbox_full", count: lostCount }],
  });
  expect(await command(e1, "groups", `--tenant=${tenant}`, AS_ROOT)).toMatch(
    RegExp(`${lostCount} inbox_full +w1, w2 +none connected`),
  );
});

test("tenants past the first hundred share one series", async ({ e2, connect }) => {
  for (const tenant of CROWD) await (await connect(e2, as(tenant))).publish("a", "");
  const metrics = await scrapeWith(e2, ROOT_HEADERS);
  const series = Object.entries(metrics).filter(([name]) =>
    name.startsWith("dunlin_tenant_messages_received_total"),
  );
  expect(series.length).toBeLessThanOrEqual(101);
  expect(metrics['dunlin_tenant_messages_received_total{tenant="(other)"}']).toBeGreaterThan(4);
  expect(series.reduce((sum, [, count]) => sum + count, 0)).toBe(
    metrics.dunlin_messages_received_total,
  );
});
