import { once } from "node:events";
import { request } from "node:http";
import { describe, expect } from "vitest";
import { endpoints, type views } from "@dunlin/admin";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { until } from "../support/until.ts";
import { adminUrl, allPages, call, openStream, refused, scrape, send } from "./admin.ts";

const test = sharingCluster();

const idsOf = (items: { clientId: string }[]) => items.map(({ clientId }) => clientId);

describe("clients and sessions", () => {
  test("any edge pages through the clients of all", async ({ e1, e2, connect, ns }) => {
    const ids = numbered(7).map((number) => `${ns}/../Dev ${number}`);
    await Promise.all(ids.map((clientId, at) => connect(at < 2 || at > 4 ? e1 : e2, { clientId })));
    const pages = await allPages(e2, "listClients", { search: `${ns}/../dEV`, limit: 3 });
    expect(pages.map(idsOf)).toEqual([ids.slice(0, 3), ids.slice(3, 6), ids.slice(6)]);
    expect(new Set(pages.flat().map(({ edge }) => edge)).size).toBe(2);
    expect(await call(e2, "listClients", { tenant: "other" })).toEqual({ items: [] });
    expect((await call(e1, "listTenants", {})).items).toEqual([
      { name: "default", connections: 7 },
    ]);
  });

  test("a client is followed from connected, through a kick, to deleted", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const name = { clientId: ns };
    const will = { topic: `${ns}/will`, payload: Buffer.from("gone"), qos: 1 } as const;
    const publisher = await connect(e2);
    await publisher.subscribe(will.topic);
    const client = await connect(e1, { ...name, persistent: true, will, manualAcks: true });
    await client.subscribe(`${ns}/in/#`, { id: 7 });
    await publisher.publishAll(`${ns}/in/a`, numbered(5));
    (await client.receiveMany(5)).slice(0, 2).forEach((each) => client.acknowledge(each));
    await client.ping();
    const subscriptions = [{ filter: `${ns}/in/#`, qos: 1, subscriptionId: 7 }];
    expect(await call(e2, "showClient", name)).toMatchObject({
      state: "connected",
      connection: { address: "127.0.0.1", protocol: "5", isPersistent: true, inflightCount: 3 },
      subscriptions,
      inbox: { messages: 3, isExact: true },
      will: { topic: will.topic, payload: "gone" },
    });

    await call(e2, "kickClient", name);
    expect(await client.ended()).toBe(0x98);
    expect((await publisher.receive()).text).toBe("gone");
    await expect
      .poll(async () => idsOf((await call(e2, "listSessions", { search: ns })).items))
      .toEqual([ns]);
    await publisher.publishAll(`${ns}/in/a`, numbered(300));
    expect(await call(e2, "showClient", name)).toMatchObject({
      state: "offline",
      subscriptions,
      inbox: { messages: 303, isExact: true },
      lastDisconnect: { cause: "an operator disconnected this client" },
    });
    expect(await refused(e2, "kickClient", name)).toMatch(/^404 /);

    await call(e2, "deleteSession", name);
    expect((await call(e2, "showClient", name)).state).toBe("gone");
    expect(await refused(e2, "deleteSession", name)).toMatch(/^404 /);
    expect((await connect(e1, { ...name, persistent: true })).connack.sessionPresent).toBe(false);
  });

  test("a drop shows with its client, in status and in metrics", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const client = await connect(e1, { clientId: ns, properties: { maximumPacketSize: 200 } });
    await client.subscribe(ns);
    await client.publish(ns, "x".repeat(500));
    const drop = { reason: "too_large", count: 1 };
    expect((await call(e2, "showClient", { clientId: ns })).drops).toMatchObject([drop]);
    expect((await call(e2, "status", {})).edges.flatMap(({ drops }) => drops)).toContainEqual(drop);
    const metrics = await scrape(e1);
    expect(metrics['dunlin_messages_dropped_total{reason="too_large"}']).toBe(1);
    expect(Object.keys(metrics).join()).not.toContain(ns);
  });
});

describe("retained messages", () => {
  test("are listed in order and browsed level by level, $ topics too", async ({ e1, e2, ns }) => {
    const tenant = ns;
    const topics = ["/x", "$own/a", "a", "a/b/c", "a/b/d", "a/e", "a b", "z/"];
    await call(e1, "publish", {
      tenant,
      messages: topics.map((topic) => ({ topic, payload: topic, retain: true })),
    });
    const list = async (filter?: string) =>
      (await allPages(e2, "listRetained", { tenant, filter, limit: 3 }))
        .flat()
        .map(({ payload }) => payload);
    expect(await list()).toEqual(topics);
    expect(await list("a/+/#")).toEqual(["a/b/c", "a/b/d", "a/e"]);

    const browse = async (parent?: string) =>
      (await allPages(e2, "browseRetained", { tenant, parent, limit: 1 }))
        .flat()
        .map(({ level, isRetained, hasChildren }) => [level, isRetained, hasChildren]);
    expect(await browse()).toEqual([
      ["", false, true],
      ["$own", false, true],
      ["a", true, true],
      ["a b", true, false],
      ["z", false, true],
    ]);
    expect(await browse("a")).toEqual([
      ["b", false, true],
      ["e", true, false],
    ]);
    expect(await browse("")).toEqual([["x", true, false]]);

    await call(e2, "deleteRetained", { tenant, topic: "a" });
    expect(await refused(e1, "getRetained", { tenant, topic: "a" })).toMatch(/^404 /);
    expect(await list("a/#")).toEqual(["a/b/c", "a/b/d", "a/e"]);
  });

  test("large ones shorten a page, and a preview ends between characters", async ({
    e1,
    connect,
    ns,
  }) => {
    const publisher = await connect(e1);
    const payloads = Array(7).fill("€".repeat(300_000));
    await publisher.publishAll((at) => `${ns}/${at}`, payloads, { retain: true });
    const pages = await allPages(e1, "listRetained", { filter: `${ns}/#`, payloadBytes: 7 });
    expect(pages.map(({ length }) => length)).toEqual([5, 2]);
    expect(pages[0]![0]).toMatchObject({ payload: "€€", isTruncated: true, payloadBytes: 900_000 });
  });
});

test("a group shows its members, then its backlog", async ({ cluster, e1, e2, connect, ns }) => {
  const group = async () =>
    (await allPages(e2, "listGroups", { limit: 1 }))
      .flat()
      .find(({ shareName }) => shareName === ns);
  const member = await connect(e1, { clientId: ns, persistent: true });
  await member.subscribe(`$share/${ns}/${ns}/#`);
  expect(await group()).toMatchObject({
    filter: `${ns}/#`,
    memberCount: 1,
    members: [{ clientId: ns, isPersistent: true }],
  });
  await member.disconnect();
  await expect.poll(async () => (await group())?.memberCount).toBe(0);
  await (await connect(e2)).publishAll(`${ns}/job`, numbered(40));
  expect((await group())?.backlog).toMatchObject({ messages: 40, isExact: true });
  await expect
    .poll(async () => (await scrape(cluster.matchers[0]!)).dunlin_group_backlog_messages)
    .toBe(40);
});

test("explain says who would get a message and why others would not", async ({
  e1,
  e2,
  connect,
  ns,
}) => {
  const topic = `${ns}/plant/7/rpm`;
  const join = async (name: string, filter: string, options = {}, persistent = false) => {
    const client = await connect(e1, { clientId: `${ns}-${name}`, persistent });
    await client.subscribe(filter, options);
    return client;
  };
  const live = await join("live", `${ns}/plant/+/rpm`, {}, true);
  await join("self", topic, { noLocal: true });
  await join("typo", `${ns}/Plant/+/rpm`);
  await join("worker", `$share/crew/${ns}/#`);
  await (await join("away", `${ns}/#`, {}, true)).disconnect();
  await (await join("lossy", topic, { qos: 0 }, true)).disconnect();
  await (await join("left", topic)).disconnect();

  const explain = (name?: string, tenant?: string) =>
    call(e2, "explain", { tenant, topic, from: `${ns}-self`, clientId: name && `${ns}-${name}` });
  const { recipients, recipientCount, groups } = await explain();
  expect(
    recipients
      .map(({ clientId, outcome, filter }) => [clientId.slice(ns.length + 1), outcome, filter])
      .sort(),
  ).toEqual([
    ["away", "queued", `${ns}/#`],
    ["live", "delivered", `${ns}/plant/+/rpm`],
    ["lossy", "offline", topic],
    ["self", "no_local", topic],
    ["worker", "group_member", `$share/crew/${ns}/#`],
  ]);
  expect(recipientCount).toBe(5);
  expect(groups).toMatchObject([{ shareName: "crew", outcome: "delivered" }]);

  expect((await explain("typo")).client).toMatchObject({
    outcome: "not_subscribed",
    nearest: { level: 2, filterLevel: "Plant", topicLevel: "plant" },
  });
  expect((await explain("left")).client).toMatchObject({
    outcome: "offline",
    lastDisconnect: { reason: "client_disconnect" },
  });
  expect((await explain("live", "acme")).client).toMatchObject({
    outcome: "other_tenant",
    tenants: ["default"],
  });
  expect((await explain("nobody")).client?.outcome).toBe("unknown");
  await live.ping();
  expect(live.messages).toEqual([]);
});

describe("streams", () => {
  test("a watch sees another edge's messages, and leaves no route behind", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const watch = await openStream(e1, "watch", { filter: `${ns}/+` });
    const publisher = await connect(e2);
    await publisher.publish(`${ns}/a`, Buffer.from([0xff, 0]), {
      properties: { contentType: "x/y" },
    });
    expect(await watch.next()).toMatchObject({
      message: {
        topic: `${ns}/a`,
        payload: "/wA=",
        encoding: "base64",
        properties: { contentType: "x/y" },
      },
    });
    watch.close();
    await expect.poll(() => publisher.publish(`${ns}/a`, "")).toBe(0x10);
  });

  test("a client's trace holds what is sent to it, and nothing else", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    await (await connect(e1, { clientId: ns })).subscribe(`${ns}/mine`);
    const trace = await openStream(e2, "trace", { clientId: ns });
    const publisher = await connect(e2);
    await publisher.publish(`${ns}/other`, "");
    await publisher.publish(`${ns}/mine`, "");
    const spans: views.Span[] = [];
    while (!["publish", "deliver"].every((wanted) => spans.some(({ name }) => name === wanted))) {
      const event = await trace.next();
      if (event.type === "trace") spans.push(...event.spans);
    }
    expect(
      spans.flatMap(({ attributes }) => attributes["messaging.destination.name"] ?? []),
    ).not.toContain(`${ns}/other`);
    expect(spans.find(({ name }) => name === "deliver")!.attributes["messaging.client.id"]).toBe(
      ns,
    );
  });

  test("past sixteen they are refused, until one closes", async ({ e2, ns, defer }) => {
    const controller = new AbortController();
    defer(() => controller.abort());
    const open = () => send(e2, "watch", { filter: ns }, controller.signal);
    const held: Response[] = [];
    await until("sixteen streams", async () => {
      const response = await open();
      return response.ok && held.push(response) === 16;
    });
    expect(await refused(e2, "trace", {})).toMatch(/^429 /);
    await held[0]!.body!.cancel();
    await expect.poll(async () => (await open()).status).toBe(200);
  });
});

describe("refusals", () => {
  test.for([
    ["explain", { topic: "a/#" }, /^400 .*topic: the topic contains a wildcard/],
    ["watch", { filter: "a/#/b" }, /^400 .*# must be/],
    ["listClients", { tenant: "a b" }, /^400 .*not a tenant's name/],
    ["listClients", { limit: 1001 }, /^400 .*limit/],
    ["listClients", { tenent: "acme" }, /^400 .*tenent/],
    ["showClient", { clientId: "€".repeat(21_000) }, /^404 /],
    ["publish", { messages: [{ topic: "$SYS/x", payload: "" }] }, /^400 .*belongs to the broker/],
    ["publish", { messages: [{ topic: "a", payload: "!", encoding: "base64" }] }, /^400 .*base64/],
    ["publish", { messages: [{ topic: "a", payload: "x".repeat(9e6) }] }, /^413 .*message/],
    ["publish", { messages: [{ topic: "a", payload: "x".repeat(22e6) }] }, /^413 The body/],
  ] as const)("%s %#", async ([name, input, expected], { e1 }) => {
    expect(await refused(e1, name, input)).toMatch(expected);
  });

  test("asking about a tenant does not create it", async ({ e1, ns: tenant }) => {
    await openStream(e1, "watch", { tenant, filter: "$SYS/#" });
    await openStream(e1, "trace", { tenant, filter: "#" });
    await call(e1, "listRetained", { tenant, filter: "#" });
    await call(e1, "explain", { tenant, topic: "a", clientId: "b" });
    expect((await call(e1, "listTenants", {})).items.map(({ name }) => name)).not.toContain(tenant);
  });

  test("one bad message keeps its whole batch from being published", async ({ e1, ns }) => {
    const messages = [ns, "a/+"].map((topic) => ({ topic, payload: "x", retain: true }));
    expect(await refused(e1, "publish", { messages })).toMatch(/^400 .*"a\/\+"/);
    expect(await refused(e1, "getRetained", { topic: ns })).toMatch(/^404 /);
  });

  test("every endpoint of the OpenAPI document refuses a foreign Host or Origin", async ({
    e1,
  }) => {
    const document = await (await fetch(adminUrl(e1, "/api/v1/openapi.json"))).json();
    const operations = Object.entries(
      (document as { paths: Record<string, object> }).paths,
    ).flatMap(([path, methods]) => Object.keys(methods).map((method) => ({ path, method })));
    expect(operations).toHaveLength(Object.keys(endpoints).length);
    for (const { path, method } of operations) {
      for (const headers of [{ host: "site.example" }, { origin: "http://site.example" }]) {
        const status = await new Promise((resolve) =>
          request(adminUrl(e1, path), { method, headers }, (response) =>
            resolve(response.resume().statusCode),
          ).end(),
        );
        expect(status, path).toBe(403);
      }
    }
  });
});

test("status names an edge that hangs, and does not wait for it", async ({ e1, e2, defer }) => {
  const before = await call(e1, "status", {});
  expect(before).toMatchObject({ edges: [{}, {}], matchers: [{ shards: 256 }], silent: [] });
  e2.freeze();
  defer(() => e2.thaw());
  expect(await call(e1, "status", {})).toMatchObject({ edges: [{}], silent: [{ role: "edge" }] });
});

test("a body that is still arriving counts among the requests under way", async ({ e1 }) => {
  const options = { method: "POST", headers: { "content-type": "application/json" } };
  const uploads = numbered(64).map(() => request(adminUrl(e1, "/api/v1/publish"), options));
  const statusCode = async () => (await send(e1, "status", {})).status;
  try {
    // Node answers "100 Continue" as it hands a request over.
    await Promise.all(
      uploads.map((each) => {
        each
          .on("error", () => {})
          .setHeader("expect", "100-continue")
          .flushHeaders();
        return once(each, "continue");
      }),
    );
    expect(await statusCode()).toBe(429);
  } finally {
    for (const each of uploads) each.destroy();
  }
  await expect.poll(statusCode).toBe(200);
});
