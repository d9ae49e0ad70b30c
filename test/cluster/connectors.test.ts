import { afterAll, expect } from "vitest";
import { as, passwordFile } from "../access/helpers.ts";
import { call, command, openStream, refused, scrape } from "../operations/admin.ts";
import { startCollector } from "../operations/collector.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered, padded, texts } from "../support/messages.ts";
import { LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";
import {
  connectorsOf,
  scratchFolder,
  startEndpoint,
  untilConnector,
  type Posted,
} from "./connector-rig.ts";

const endpoint = await startEndpoint();
const { hook, received, answers } = endpoint;
const collector = await startCollector();
const files = scratchFolder();
const LASTING = {
  ...hook("plain", ["plain/#", "plain/+/twice"]),
  ...hook("outage", ["outage/#"]),
  ...hook("flooded", ["flooded/#"]),
  ...hook("picky", ["picky/#"]),
  ...hook("everyone", ["shared/#"], { tenant: "*" }),
  ...hook("acme", ["shared/#", "$aws/events/presence/+/lamp", "$aws/rules/#"], { tenant: "acme" }),
  ...hook("figures", ["$SYS/broker/version"]),
  ...hook("traced", ["traced/#"]),
};
/** At the top, since a file that loses its end looks half written, and is read later. */
const declare = (more: object = {}) => files.write("connectors.yaml", { ...more, ...LASTING });

const test = sharingCluster({
  connectors: 1,
  env: { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url },
  flags: {
    "connectors-file": declare(),
    "max-inbox-bytes": "64KiB",
    "password-file": files.write("passwords", await passwordFile("ann", "bob", "far")),
    "tenants-file": files.write("tenants", "acme: { users: bob }\nfar: { users: far }"),
  },
});
afterAll(() => [endpoint.close(), collector.close(), files.remove()]);

const payloads = (messages: readonly Posted[]) => messages.map(({ payload }) => payload);

test("a message says who published it, whatever it claims, and every QoS keeps its order", async ({
  e1,
  connect,
}) => {
  const will = { topic: "plain/will", payload: Buffer.from("gone"), qos: 1 } as const;
  const device = await connect(e1, { ...as("ann"), clientId: "pump", will });
  const properties = { contentType: "text/plain", userProperties: { clientId: "other" } };
  const beforeMs = Date.now();
  expect(await device.publish("plain/7/twice", "first", { retain: true, properties })).toBe(0);
  await Promise.all(
    numbered(90).map((text, at) => device.publish("plain/n", text, { qos: (at % 3) as 0 })),
  );
  await device.publish("plain/n", "last", { qos: 0 });
  await device.disconnect({ reasonCode: 4 });

  const all = await received("plain", 93);
  expect(payloads(all)).toEqual(["first", ...numbered(90), "last", "gone"]);
  expect(new Set(all.map(({ id }) => id)).size).toBe(93);
  for (const each of all)
    expect(each).toMatchObject({ tenant: "default", clientId: "pump", user: "ann" });
  expect(all[0]).toMatchObject({
    topic: "plain/7/twice",
    qos: 1,
    retain: true,
    properties: { contentType: "text/plain", userProperties: [["clientId", "other"]] },
  });
  expect(Date.parse(all[0]!.time)).toBeGreaterThanOrEqual(beforeMs);
  expect(all.slice(1, 4).map(({ qos }) => qos)).toEqual([0, 1, 2]);
});

test("an outage shows as a backlog that no client can reach, and ends with nothing lost", async ({
  cluster,
  e1,
  e2,
  connect,
}) => {
  const tried = new Map<string, string>();
  answers.set("outage", (messages) => {
    for (const { payload, id } of messages) tried.set(payload, id);
    return 503;
  });
  const device = await connect(e1, as("ann"));
  await device.publish("outage/a", "brief", { properties: { messageExpiryInterval: 1 } });
  const sentAtMs = Date.now();
  await device.publishAll("outage/a", numbered(50));

  const namesake = await connect(e2, { ...as("ann"), clientId: "outage", persistent: true });
  await namesake.subscribe(["$share/outage/out", "$share/outage/outage/#"]);
  await namesake.disconnect({ properties: { sessionExpiryInterval: 0 } });
  expect(namesake.messages).toEqual([]);

  await until("the first to expire", () => Date.now() > sentAtMs + 1000);
  const down = await untilConnector(e2, "outage", ({ backlog }) => backlog.messages === 50);
  expect(down).toMatchObject({
    state: "down",
    lastError: { message: "the endpoint answered 503" },
    counts: { sent: 0, expired: 1 },
  });
  expect(await scrape(cluster.matchers[0]!)).toMatchObject({ dunlin_group_backlog_messages: 0 });
  const metrics = await scrape(e2);
  expect(metrics).toMatchObject({
    'dunlin_connector_up{connector="outage"}': 0,
    'dunlin_connector_up{connector="plain"}': 1,
    'dunlin_connector_backlog_messages{connector="outage"}': 50,
  });
  expect(metrics['dunlin_connector_backlog_age_seconds{connector="outage"}']).toBeGreaterThan(0.5);
  expect(await command(e1, "connectors", `--admin-token=${e1.ownToken}`)).toMatch(
    /^outage +webhook +http:\S+ +down +\w+ +50 messages, .* \d+ s +0 +\S+ the endpoint answered 503$/m,
  );

  answers.delete("outage");
  const all = await received("outage", 50);
  expect(payloads(all)).toEqual(numbered(50));
  expect(all[0]!.id).toBe(tried.get("0"));
  await untilConnector(e1, "outage", ({ backlog }) => backlog.messages === 0);
});

test("QoS 0 leaves half of an inbox to what is acknowledged", async ({ cluster, e1, connect }) => {
  answers.set("flooded", () => 503);
  const device = await connect(e1, as("ann"));
  await device.publishAll("flooded/a", padded(numbered(100), 1000), { qos: 0 });
  await device.publishAll("flooded/a", padded(numbered(20, 100), 1000));
  const { backlog } = await untilConnector(e1, "flooded", () => true);
  const keptCount = backlog.messages - 20;
  expect(keptCount).toSatisfy((count) => count > 25 && count < 33);
  const droppedCount = () =>
    cluster.edges
      .flatMap((edge) => edge.linesLike({ connector: "flooded", reason: "inbox_full" }))
      .reduce((sum, { fields }) => sum + Number(fields.count), 0);
  await until("the drops to be logged", () => droppedCount() === 100 - keptCount);

  answers.delete("flooded");
  expect(payloads(await received("flooded", backlog.messages))).toEqual(
    padded([...numbered(keptCount), ...numbered(20, 100)], 1000),
  );
});

test("what the far side refuses blocks nothing, and can be listed, retried and discarded", async ({
  cluster,
  e1,
  e2,
  connect,
}) => {
  const refusing = (bad: RegExp) => (messages: Posted[]) =>
    messages.some(({ payload }) => bad.test(payload)) ? 422 : 200;
  answers.set("picky", refusing(/^bad/));
  const device = await connect(e1, { ...as("ann"), clientId: "valve" });
  await device.publishAll("picky/a", ["0", "bad 1", "bad 2", "3", "bad 4", "5"]);
  expect(payloads(await received("picky", 3))).toEqual(["0", "3", "5"]);
  await untilConnector(e1, "picky", (it) => it.setAside.messages === 3 && !it.backlog.messages);
  expect(await scrape(cluster.connectors[0]!)).toMatchObject({
    'dunlin_connector_sent_total{connector="picky"}': 3,
    'dunlin_connector_refused_total{connector="picky"}': 3,
  });

  const connector = "picky";
  const page = await call(e2, "listSetAside", { connector, limit: 2 });
  const rest = await call(e2, "listSetAside", { connector, after: page.next });
  const listed = [...page.items, ...rest.items];
  expect(rest.next).toBeUndefined();
  expect(listed.map(({ payload }) => payload)).toEqual(["bad 1", "bad 2", "bad 4"]);
  expect(listed[0]).toMatchObject({ clientId: "valve", reason: "the endpoint answered 422" });

  expect(await call(e2, "discardSetAside", { connector, id: listed[1]!.id })).toEqual({
    messages: 1,
  });
  expect(await refused(e2, "retrySetAside", { connector, id: listed[1]!.id })).toMatch(/^404 /);
  expect(await refused(e2, "retrySetAside", { connector: "nobody" })).toMatch(/^404 /);
  answers.set("picky", refusing(/^bad 4/));
  expect(await command(e2, "connectors", "retry", connector, `--admin-token=${e2.ownToken}`)).toBe(
    "Queued 2 messages.\n",
  );
  expect((await received("picky", 4))[3]).toMatchObject({ payload: "bad 1", id: listed[0]!.id });
  await untilConnector(e1, "picky", (it) => it.counts!.setAside === 4 && !it.backlog.messages);
  expect((await call(e1, "listSetAside", { connector })).items).toMatchObject([
    { payload: "bad 4", id: listed[2]!.id },
  ]);
});

test("a connector gets its own tenant's messages, events and rules, or every tenant's", async ({
  e1,
  e2,
  connect,
}) => {
  const ann = await connect(e1, { ...as("ann"), clientId: "lamp" });
  await ann.publish("shared/a", "ann's");
  expect(await ann.publish("$aws/rules/store/a", "ann's rule")).toBe(0x10);
  const bob = await connect(e2, { ...as("bob"), clientId: "lamp" });
  await bob.publish("shared/a", "bob's");
  await bob.publish("$aws/rules/store/a", "bob's rule");
  await bob.disconnect();

  const everyone = await received("everyone", 2);
  expect(everyone.map(({ tenant, payload }) => [tenant, payload]).sort()).toEqual([
    ["acme", "bob's"],
    ["default", "ann's"],
  ]);
  const acme = await received("acme", 4);
  expect(acme.map(({ tenant, topic }) => `${tenant} ${topic}`).sort()).toEqual([
    "acme $aws/events/presence/connected/lamp",
    "acme $aws/events/presence/disconnected/lamp",
    "acme $aws/rules/store/a",
    "acme shared/a",
  ]);

  const explained = async (tenant: string) =>
    (await call(e1, "explain", { tenant, topic: "shared/a" })).connectors.map(({ name }) => name);
  expect((await explained("acme")).sort()).toEqual(["acme", "everyone"]);
  expect(await explained("default")).toEqual(["everyone"]);
  expect((await call(e1, "listTenants", {})).items.map(({ name }) => name)).not.toContain("");
});

test("a trace goes on through a connector, and only a valid traceparent is passed on", async ({
  e1,
  connect,
}) => {
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const traces = await openStream(e1, "trace", { filter: "traced/watched" });
  const device = await connect(e1, as("ann"));
  const carrying = (value: string) => ({ properties: { userProperties: { traceparent: value } } });
  await device.publish("traced/watched", "", carrying(traceparent));
  const unsampled = traceparent.replace(/1$/, "0");
  await device.publish("traced/other", "", carrying(unsampled));
  await device.publish("traced/other", "", carrying(`${unsampled}-and more`));

  const spans = [];
  while (!["store", "send"].every((name) => spans.some((span) => span.name === name))) {
    const event = await traces.next();
    if (event.type === "trace") spans.push(...event.spans);
  }
  const send = spans.find(({ name }) => name === "send")!;
  expect((await received("traced", 3)).map((each) => each.traceparent)).toEqual([
    `00-${send.traceId}-${send.spanId}-01`,
    unsampled,
    undefined,
  ]);
  expect(send).toMatchObject({
    traceId: "a".repeat(32),
    parentSpanId: spans.find(({ name }) => name === "store")!.spanId,
    attributes: { "messaging.mqtt.connector_name": "traced" },
  });
});

test("a backlog outlasts a change of filters and a removal, but never crosses tenants", async ({
  e1,
  e2,
  connect,
}) => {
  const names = ["changed", "moved", "returning", "deleted"];
  const hooks = (...some: string[]) =>
    Object.assign({}, ...some.map((name) => hook(name, [`${name}/old`])));
  const ann = await connect(e1, as("ann"));
  await ann.publish("bridged/state", "retained before", { retain: true });
  const far = await connect(e2, as("far"));
  await far.subscribe("bridged/#");
  const bridge = {
    type: "mqtt",
    url: `mqtt://${LOOPBACK}:${e2.port}`,
    username: "far",
    "password-file": files.write("far-password", as("far").password),
    out: ["bridged/#"],
    in: ["bridged/#"],
  };
  for (const name of names) answers.set(name, () => 503);
  declare({ ...hooks(...names, "idle"), bridge });
  await untilConnector(e1, "idle", ({ state }) => state === "connected");
  expect((await far.receive()).text).toBe("retained before");
  await ann.subscribe("bridged/from-far");
  await untilConnector(e1, "bridge", ({ state }) => state === "connected");
  await far.publish("bridged/from-far", "once");
  expect((await ann.receive()).text).toBe("once");
  await ann.publish("bridged/marker", "marker");
  expect(texts(await far.receiveUntil("marker"))).toEqual(["once"]);
  for (const name of names) expect(await ann.publish(`${name}/old`, name)).toBe(0);
  expect(await refused(e1, "deleteConnector", { connector: "deleted" })).toMatch(/^400 /);

  const changed = {
    ...hook("changed", ["changed/new"]),
    ...hook("moved", ["moved/old"], { tenant: "acme" }),
  };
  declare(changed);
  for (const name of ["returning", "deleted"]) {
    const removed = await untilConnector(e2, name, ({ state }) => state === "removed");
    expect(removed.backlog.messages).toBe(1);
  }
  await until("the empty ones to go", async () =>
    (await connectorsOf(e1)).every(({ name }) => name !== "idle" && name !== "bridge"),
  );
  await untilConnector(e1, "moved", ({ setAside }) => setAside.messages === 1);
  await untilConnector(e1, "changed", ({ out }) => out[0] === "changed/new");
  for (const name of names) answers.delete(name);
  for (const name of names) expect(await ann.publish(`${name}/old`, "too late")).toBe(0x10);
  await ann.publish("changed/new", "new");
  expect(payloads(await received("changed", 2))).toEqual(["changed", "new"]);

  expect(await call(e2, "deleteConnector", { connector: "deleted" })).toEqual({ messages: 1 });
  await e2.logged({ connector: "deleted", reason: "connector_deleted", count: 1 });
  declare({ ...changed, ...hooks("returning") });
  expect(payloads(await received("returning", 1))).toEqual(["returning"]);
  expect((await received("figures", 1))[0]!.payload).toMatch(/^dunlin version/);
  expect([...endpoint.of("moved"), ...endpoint.of("deleted"), ...far.messages]).toEqual([]);
});
