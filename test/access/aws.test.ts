// What a fleet from AWS IoT Core relies on: conditions, ALPN and lifecycle events.
import { hash, X509Certificate } from "node:crypto";
import { expect } from "vitest";
import { scrape } from "../operations/admin.ts";
import type { Client, ClientOptions } from "../support/client.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { ANY_TLS_PORTS, as, passwordFile, post, tlsEndpoint } from "./helpers.ts";
import { Mount } from "./mount.ts";
import { createAuthority } from "./pki.ts";

const root = await createAuthority("root");
const ca = root.cert;
const pump = await root.issue("pump");
const pumpId = hash("sha256", new X509Certificate(pump.cert).raw);
const NO_SUBSCRIBERS = 0x10;
const DOMAIN = "iot.example.com";

const topic = (name: string) => `arn:aws:iot:*:*:topic/${name}`;
const allow = (Action: string | string[], Resource: string, Condition?: object) => ({
  Effect: "Allow",
  Action,
  Resource,
  Condition,
});
const policy = (...Statement: object[]) => JSON.stringify({ Version: "2012-10-17", Statement });
const DEVICE = [
  allow("iot:Connect", "arn:aws:iot:*:*:client/pump*"),
  allow("iot:Subscribe", "arn:aws:iot:*:*:topicfilter/*/*"),
  allow(["iot:Publish", "iot:Receive"], topic("${iot:CertificateId}/*"), {
    Bool: { "aws:SecureTransport": true },
    IpAddress: { "aws:SourceIp": "127.0.0.0/8" },
    StringEquals: { "iot:Certificate.Issuer.CommonName": "root" },
  }),
  allow("iot:Publish", topic("domains/${iot:DomainName}")),
  {
    ...allow("iot:Connect", "*", {
      "ForAnyValue:StringEquals": { "iot:ConnectAttributes": "PersistentConnect" },
      StringEquals: { "iot:ClientId": "pump-clean" },
    }),
    Effect: "Deny",
  },
];

const files = new Mount({
  ...(await root.issue("broker")),
  ca,
  passwords: await passwordFile("backend", "pump"),
});
const policies = new Mount({
  "device.json": policy(...DEVICE),
  "backend.json": policy(allow("iot:*", "*")),
  "attachments.yaml": "device: pump\nbackend: backend",
});

const test = sharingCluster({
  flags: {
    ...ANY_TLS_PORTS,
    "tls-cert": files.path("cert"),
    "tls-key": files.path("key"),
    "tls-client-ca": files.path("ca"),
    "password-file": files.path("passwords"),
    "policy-dir": policies.folder,
  },
});

const device = { clientId: "pump", tls: { ca, ...pump } };
const backend = as("backend");
const httpsPortOf = (edge: Dunlin) => ({ port: tlsEndpoint(edge).httpPort! });
const eventsOf = async (watcher: Client, count: number) =>
  (await watcher.receiveMany(count)).map(({ topic, text }) => ({ topic, ...JSON.parse(text) }));

test("no event is looked up while the only filters under $aws are for other things", async ({
  cluster,
  e1,
  connect,
  open,
}) => {
  const client = await connect(e1, backend);
  await client.subscribe(["$aws/things/+/shadow/#", "$aws/events/job/#"]);
  await client.unsubscribe("$aws/events/job/#");
  expect(await (await open(e1, { ...as("pump"), clientId: "valve" })).tryConnect()).toBe(0x87);
  await client.disconnect();
  await (await connect(e1, { ...backend, clientId: client.clientId })).disconnect();
  expect((await scrape(cluster.matchers[0]!)).dunlin_lookups_total).toBe(0);
});

test.for(["x-amzn-mqtt-ca", "h2,mqtt"])(
  "the HTTPS port speaks MQTT to a client that offers %j",
  async (names, { e1, connect }) => {
    const ALPNProtocols = names.split(",");
    const client = await connect(httpsPortOf(e1), {
      ...device,
      tls: { ...device.tls, ALPNProtocols },
    });
    expect(await client.publish(`${pumpId}/a`, "")).toBe(NO_SUBSCRIBERS);
  },
);

test("any other name gets the port's own protocol", async ({ e1, connect }) => {
  for (const ALPNProtocols of [["h2", "http/1.1"], ["x-amzn-http-ca"], ["other"]]) {
    const tls = { ...device.tls, ALPNProtocols };
    expect((await post(tlsEndpoint(e1), `/topics/${pumpId}/a`, "", tls)).status).toBe(200);
    await connect(tlsEndpoint(e1), { ...device, tls });
  }
});

test("conditions read the connection, over MQTT and WebSocket", async ({ e1, connect, open }) => {
  const tls = { ...device.tls, servername: DOMAIN, checkServerIdentity: () => undefined };
  for (const transport of ["tcp", "ws"] as const) {
    const client = await connect(tlsEndpoint(e1), { ...device, tls, transport });
    expect(await client.publish(`domains/${DOMAIN}`, "")).toBe(NO_SUBSCRIBERS);
    expect(await client.publish("domains/other", "")).toBe(0x87);
    expect(await client.publish(`${pumpId}/a`, "")).toBe(NO_SUBSCRIBERS);
  }
  const byPassword = await connect(e1, { ...as("pump"), clientId: "pump" });
  expect(await byPassword.publish(`${pumpId}/a`, "")).toBe(0x87);

  const tryConnect = async (persistent: boolean) =>
    (await open(tlsEndpoint(e1), { ...device, clientId: "pump-clean", persistent })).tryConnect();
  expect([await tryConnect(true), await tryConnect(false)]).toEqual([0x87, 0]);
});

test("another edge judges an offline session and a will by the stored facts", async ({
  e1,
  e2,
  connect,
}) => {
  const will = { topic: `${pumpId}/gone`, payload: "gone", properties: { willDelayInterval: 1 } };
  const options = { ...device, clientId: "pump-away", persistent: true };
  const watcher = await connect(e2, backend);
  await watcher.subscribe(will.topic);
  const first = await connect(tlsEndpoint(e1), { ...options, will });
  await first.subscribe("+/orders");
  first.drop();
  expect((await watcher.receive()).text).toBe("gone");

  await watcher.publish("other/orders", "withheld");
  await watcher.publish(`${pumpId}/orders`, "kept");
  await e2.logged({ msg: "messages dropped", clientId: "pump-away", reason: "not_authorized" });
  expect((await (await connect(tlsEndpoint(e2), options)).receive()).text).toBe("kept");
});

test("a grant ends at its time, also for a client that is using it", async ({ e1, connect }) => {
  const atSeconds = Math.ceil(Date.now() / 1000) + 3;
  const until = allow("iot:Publish", topic("trial"), {
    NumericLessThan: { "aws:EpochTime": atSeconds },
  });
  await policies.reload({ "device.json": policy(...DEVICE, until) }, "policy-dir", [e1]);
  const client = await connect(tlsEndpoint(e1), device);
  await expect.poll(() => client.publish("trial", "")).toBe(0x87);
  expect(Date.now()).toBeGreaterThanOrEqual(atSeconds * 1000);
});

test("a client's subscription events name what changed, in order with its presence", async ({
  e1,
  e2,
  connect,
}) => {
  const watcher = await connect(e2, backend);
  await watcher.subscribe("$aws/events/+/+/pump-events");
  const client = await connect(tlsEndpoint(e1), { ...device, clientId: "pump-events" });
  await client.subscribe(["a/+", "forbidden", "$share/g/b"]);
  await client.subscribe("forbidden");
  await client.unsubscribe(["a/+", "never/had"]);
  const long = ["a", "b"].map((level) => `${level}/${"x".repeat(10_000)}`);
  await client.subscribe(long);
  await client.disconnect();

  const events = await eventsOf(watcher, 6);
  expect(events.map(({ eventType, topics }) => [eventType, topics])).toEqual([
    ["connected", undefined],
    ["subscribed", ["a/+", "$share/g/b"]],
    ["unsubscribed", ["a/+"]],
    ["subscribed", [long[0]]],
    ["subscribed", [long[1]]],
    ["disconnected", undefined],
  ]);
  expect(events[2]).toEqual({
    topic: "$aws/events/subscriptions/unsubscribed/pump-events",
    clientId: "pump-events",
    timestamp: expect.any(Number),
    eventType: "unsubscribed",
    sessionIdentifier: events[0].sessionIdentifier,
    principalIdentifier: "pump",
    topics: ["a/+"],
  });
});

test.for([false, true])(
  "a client hears of its own subscriptions, sent all at once (persistent: %s)",
  async (persistent, { e1, connect, ns }) => {
    const client = await connect(e1, { ...backend, clientId: ns, persistent });
    const filters = [`$aws/events/subscriptions/+/${ns}`, "a", "b"];
    await Promise.all(filters.map((filter) => client.subscribe(filter)));
    expect((await eventsOf(client, 3)).flatMap(({ topics }) => topics)).toEqual(filters);
  },
);

test("a refused connect is an event if the client is, or names, a known user", async ({
  e1,
  e2,
  connect,
  open,
}) => {
  const watcher = await connect(e2, backend);
  await watcher.subscribe("$aws/events/presence/connect_failed/+");
  const attempt = async (options: ClientOptions) => (await open(e1, options)).tryConnect();
  expect(await attempt({ ...as("stranger"), clientId: "stranger" })).toBe(0x86);
  const will = { topic: "forbidden", payload: "" };
  for (const [options, connectFailureReason] of [
    [{ clientId: "valve" }, "AUTHORIZATION_FAILED"],
    [{ clientId: "pump-will", will }, "AUTHORIZATION_FAILED"],
    [{ clientId: "pump", password: "wrong" }, "AUTHENTICATION_FAILED"],
  ] as const) {
    expect(await attempt({ ...as("pump"), ...options })).toBeGreaterThan(0x80);
    expect(await eventsOf(watcher, 1)).toEqual([
      {
        topic: `$aws/events/presence/connect_failed/${options.clientId}`,
        clientId: options.clientId,
        timestamp: expect.any(Number),
        eventType: "connect_failed",
        sessionIdentifier: expect.any(String),
        principalIdentifier: "pump",
        connectFailureReason,
        ipAddress: "127.0.0.1",
      },
    ]);
  }
});
