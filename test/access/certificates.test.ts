// What becomes of a client's certificate after its first handshake.
import { spawn } from "node:child_process";
import { constants } from "node:crypto";
import { once } from "node:events";
import { Agent } from "node:https";
import { connect as connectTls, type ConnectionOptions } from "node:tls";
import { expect, onTestFinished } from "vitest";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";
import { Wire } from "../support/wire.ts";
import { ANY_TLS_PORTS, as, basic, passwordFile, post, tlsEndpoint } from "./helpers.ts";
import { Mount } from "./mount.ts";
import { type Authority, createAuthority, type Pair } from "./pki.ts";
import { watchRecords } from "./records.ts";

const root = await createAuthority("root");
// It has the same name, as an authority does after a change of key.
const twin = await createAuthority("root");
const factory = await root.delegate("factory");
const plant = await root.delegate("plant");
const ca = root.cert;

const listsOf = async (...revoked: [Authority, { cert: string }][]) => {
  const listOf = (authority: Authority) =>
    authority.revoke(revoked.filter(([by]) => by === authority).map(([, what]) => what));
  return (await Promise.all([root, twin, factory, plant].map(listOf))).join("");
};
const usual = { ca: ca + twin.cert, crl: await listsOf() };
const mount = new Mount({
  ...(await root.issue("broker")),
  ...usual,
  passwords: await passwordFile("ann"),
  acl: "pattern users/%u",
});

const test = sharingCluster({
  flags: {
    ...ANY_TLS_PORTS,
    "tls-cert": mount.path("cert"),
    "tls-key": mount.path("key"),
    "tls-client-ca": mount.path("ca"),
    "tls-client-crl": mount.path("crl"),
    "password-file": mount.path("passwords"),
    "acl-file": mount.path("acl"),
  },
});

/** Changes the files until the test ends. */
function changing(...edges: Dunlin[]) {
  const change = (files: Partial<typeof usual>) => mount.reload(files, "tls-cert", edges);
  onTestFinished(() => change(usual));
  return change;
}

/** With the intermediate, which the broker knows only from its clients. */
async function under(authority: Authority, name: string): Promise<Pair> {
  const { cert, key } = await authority.issue(name);
  return { cert: cert + authority.cert, key };
}

/** Connects, and publishes where only that user may. */
async function visit(edge: Dunlin, user: string, options: ConnectionOptions) {
  const socket = connectTls({ host: LOOPBACK, port: tlsEndpoint(edge).port, ca, ...options });
  onTestFinished(() => void socket.destroy());
  const wire = new Wire(user, socket, 5);
  const sessions: Buffer[] = [];
  socket.on("session", (session) => sessions.push(session));
  wire.send({ cmd: "connect", protocolVersion: 5, clientId: "", keepalive: 0 });
  const topic = `users/${user}`;
  wire.send({
    cmd: "publish",
    topic,
    payload: "",
    qos: 1,
    messageId: 1,
    dup: false,
    retain: false,
  });
  expect((await wire.next("puback")).reasonCode ?? 0).toBeLessThan(0x80);
  return { wire, session: sessions.at(-1), isResumed: socket.isSessionReused() };
}

test("a revocation ends that certificate's connections and no others", async ({
  connect,
  e1,
  e2,
}) => {
  const [lost, kept] = [await under(factory, "lost"), await under(factory, "kept")];
  const secure = tlsEndpoint(e1);
  const ended = [
    await connect(secure, { tls: { ca, ...lost } }),
    await connect(secure, { tls: { ca, ...lost }, transport: "ws" }),
  ];
  const bystander = await connect(secure, { tls: { ca, ...kept } });
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  const publish = () => post(secure, "/topics/users/lost", "", { ca, ...lost, agent });
  expect((await publish()).status).toBe(200);

  await changing(e1, e2)({ crl: await listsOf([factory, lost]) });

  for (const client of ended) expect(await client.ended()).toBe(0x87);
  expect(await publish()).toMatchObject({
    status: 403,
    headers: { connection: "close" },
    body: { message: expect.stringMatching(/from "CN=factory" is revoked/) },
  });
  await bystander.ping();
});

test("so does revoking an intermediate, or removing a root; renewing a root does not", async ({
  connect,
  e1,
  e2,
}) => {
  const change = changing(e1, e2);
  const join = (pair: Pair) => connect(tlsEndpoint(e1), { tls: { ca, ...pair } });
  const ofFactory = await join(await under(factory, "a"));
  const ofPlant = await join(await under(plant, "b"));
  const ofTwin = await join(await twin.issue("c"));

  await change({ crl: await listsOf([root, factory]) });
  expect(await ofFactory.ended()).toBe(0x87);
  await ofTwin.ping();

  await change({ ca: await root.renew(5) });
  expect(await ofTwin.ended()).toBe(0x87);
  await ofPlant.ping();
});

const WAYS: [string, ConnectionOptions][] = [
  ["TLS 1.2 by session id", { maxVersion: "TLSv1.2", secureOptions: constants.SSL_OP_NO_TICKET }],
  ["TLS 1.2 by ticket", { maxVersion: "TLSv1.2" }],
  ["TLS 1.3", {}],
];

test.for(WAYS)(
  "%s resumes on any edge as the same user, until revoked",
  async ([, way], { connect, e1, e2, ns }) => {
    const pair = await under(factory, ns);
    const { session } = await visit(e1, ns, { ...way, ...pair });
    // What e1 has told e2 of the session arrives before a message that it sends later.
    const reader = await connect(e2, as("ann"));
    await reader.subscribe("users/ann");
    await (await connect(e1, as("ann"))).publish("users/ann", "");

    // With no certificate, so that only the session can say who it is.
    const visits = [
      await visit(e1, ns, { ...way, session }),
      await visit(e2, ns, { ...way, session }),
    ];
    expect(visits.map(({ isResumed }) => isResumed)).toEqual([true, true]);

    await changing(e1, e2)({ crl: await listsOf([root, factory]) });

    for (const { wire } of visits) expect(await wire.ended()).toBe(0x87);
    for (const edge of [e1, e2]) {
      await expect(visit(edge, ns, { ...way, ...pair, session })).rejects.toThrow(/closed/);
    }
  },
);

test("an edge that starts later takes the tickets of the others", async ({
  cluster,
  defer,
  e1,
}) => {
  const pair = await root.issue("early");
  const { session } = await visit(e1, "early", pair);

  const late = await cluster.addEdge();
  defer(() => late.stop());

  await until(
    "a resumption",
    async () => (await visit(late, "early", { ...pair, session })).isResumed,
  );
  expect((await visit(e1, "early", { session })).isResumed).toBe(true);
});

test("a burst of small messages comes in small records", async ({ connect, e1 }) => {
  const { socket, sizes } = watchRecords(tlsEndpoint(e1).port);
  const { wire } = await visit(e1, "ann", { socket, ...(await root.issue("ann")) });
  wire.send({ cmd: "subscribe", messageId: 2, subscriptions: [{ topic: "users/ann", qos: 0 }] });
  await wire.next("suback");
  const publisher = await connect(e1, as("ann"));

  for (const payload of numbered(1000)) publisher.sendPublish("users/ann", payload);
  for (let count = 0; count < 1000; count++) await wire.next("publish");

  expect(Math.max(...sizes)).toBeLessThan(2048);
});

// The origin is only a header: every request here goes to an edge on loopback.
test.for(["file://", "null", "capacitor://localhost", "https://other.example"])(
  "a page from %s gets in with a password, and not with its visitor's certificate",
  async (origin, { open, e1 }) => {
    const secure = tlsEndpoint(e1);
    const tls = { ca, ...(await root.issue("visitor")) };
    const page = (credentials = {}) =>
      open(secure, { transport: "ws", origin, tls, ...credentials });
    const publish = (user: string, options = {}) =>
      post(secure, `/topics/users/${user}`, "", { ...tls, headers: { origin }, ...options });

    expect(await (await page()).tryConnect()).toBe(0x87);
    const ann = await (await page(as("ann"))).connect();
    expect(await ann.publish("users/ann", "")).toBeLessThan(0x80);
    expect(await ann.publish("users/visitor", "")).toBe(0x87);

    expect((await publish("visitor")).status).toBe(403);
    expect((await publish("visitor", basic("ann"))).status).toBe(403);
    for (const options of [{ method: "OPTIONS" }, basic("ann")]) {
      const headers = { "access-control-allow-origin": origin };
      expect(await publish("ann", options)).toMatchObject({ status: 200, headers });
    }
    expect(await publish("ann", { auth: "ann:wrong" })).toMatchObject({
      status: 401,
      headers: { "www-authenticate": "Bearer" },
    });
  },
);

test("the earliest expiry in each file is a metric", async ({ e1, e2 }) => {
  const lists = await Promise.all([root.revoke([], 3), twin.revoke([], 3), plant.revoke([], 2)]);
  await changing(e1, e2)({ crl: lists.join("") });

  const text = await (await fetch(`http://${LOOPBACK}:${e1.adminPort}/metrics`)).text();

  const lines = text.matchAll(/^dunlin_tls_expiry_timestamp_seconds{setting="(.+)"} (\d+)$/gm);
  const hours = [...lines].map(([, setting, at]) => [
    setting,
    Math.round((Number(at) - Date.now() / 1000) / 3600),
  ]);
  expect(Object.fromEntries(hours)).toEqual({
    "tls-cert": 1,
    "tls-client-ca": 1,
    "tls-client-crl": 2,
  });
});

test("a reload with a list missing is refused under that setting's name", async ({ e1, e2 }) => {
  changing(e1, e2);
  for (const edge of [e1, e2]) edge.expectErrors(/no revocation list signed by/);

  mount.swap({ crl: await root.revoke() });

  for (const edge of [e1, e2]) await edge.logged({ level: "error", setting: "tls-client-crl" });
  await visit(e1, "a", await twin.issue("a"));
});

test("a client that refuses our certificate is logged with it", async ({ e1 }) => {
  const address = `${LOOPBACK}:${tlsEndpoint(e1).port}`;
  await once(
    spawn("openssl", ["s_client", "-verify_return_error", "-connect", address], {
      stdio: "ignore",
    }),
    "exit",
  );

  await e1.logged({ msg: "a TLS handshake failed", setting: "tls-cert", subject: "CN=broker" });
});
