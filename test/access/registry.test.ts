// The device registry and bans, on a cluster. A change goes to one edge, and is looked for on the other.
import { X509Certificate } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { fingerprintOf } from "@dunlin/access";
import { scratchFolder } from "../cli/command.ts";
import { call, command, refused, send, startCommand } from "../operations/admin.ts";
import { Client, type ClientOptions } from "../support/client.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { END, texts } from "../support/messages.ts";
import type { Endpoint } from "../support/transport.ts";
import { ANY_TLS_PORTS, as, passwordFile, post, serve, tlsEndpoint } from "./helpers.ts";
import { Mount } from "./mount.ts";
import { createAuthority, type Pair } from "./pki.ts";

const [root, amazon] = [await createAuthority("root"), await createAuthority("elsewhere")];
const ca = root.cert;
const revoked = await root.issue("revoked");
const mount = new Mount({
  ...(await root.issue("broker")),
  ca,
  crl: await root.revoke(revoked),
  tenants: "north: { users: [northerner] }",
  passwords: await passwordFile("ann"),
});
const allowing = (topic: string) =>
  JSON.stringify({
    Version: "2012-10-17",
    Statement: [
      { Effect: "Allow", Action: ["iot:Connect", "iot:Subscribe"], Resource: "*" },
      {
        Effect: "Allow",
        Action: ["iot:Publish", "iot:Receive"],
        Resource: `arn:aws:iot:*:*:topic/${topic}`,
      },
    ],
  });
const policies = new Mount({
  "all.json": allowing("*"),
  "room.json": allowing("rooms/${iot:Connection.Thing.Attributes[room]}"),
  "attachments.yaml": "all: [ann]",
});
const asked: Record<string, unknown>[] = [];
const hook = await serve((_, body) => (asked.push(JSON.parse(body)), [401]));

const flags = {
  ...ANY_TLS_PORTS,
  "device-registry": "true",
  "tls-cert": mount.path("cert"),
  "tls-key": mount.path("key"),
  "password-file": mount.path("passwords"),
  "tenants-file": mount.path("tenants"),
  "policy-dir": policies.folder,
  "auth-hook-url": hook,
};
const test = sharingCluster({ flags });

const idOf = ({ cert }: Pair) => fingerprintOf(new X509Certificate(cert));
const will = (topic: string) => ({
  topic,
  payload: Buffer.from("will"),
  qos: 1 as const,
  retain: false,
});

async function codeOf(to: Endpoint, options: ClientOptions) {
  const client = await Client.open(to, options);
  const code = await client.tryConnect();
  await (code === 0 ? client.disconnect() : client.ended());
  return code;
}

async function enrol(edge: Dunlin, name: string, more = {}) {
  const request = { name, policies: ["all"], generatesPassword: true, ...more };
  const { password } = await call(edge, "addDevice", request);
  return { clientId: name, username: name, password: password! };
}

test("there is no stream until something is stored in it", async ({ cluster }) => {
  const [edge] = cluster.edges;
  expect(await codeOf(edge, as("nobody"))).toBe(0x86);
  expect(await call(edge, "listDevices", {})).toEqual({ items: [] });
  expect(await refused(edge, "deleteDevice", { name: "nobody" })).toMatch(/^404/);
  await call(edge, "importDevices", { devices: [{ name: "a" }], isDryRun: true });
  const { streams } = await cluster.store.manager();
  expect(await streams.names().next()).not.toContain("dunlin_registry");
});

test("a certificate from an unknown authority identifies its device, whatever its name", async ({
  cluster,
  connect,
}) => {
  const [one, other] = cluster.edges;
  const [lamp, stranger, expired] = await Promise.all(
    [1, 1, -1].map((hours) => amazon.issue("AWS IoT Certificate", hours)),
  );
  const file = join(scratchFolder(), "lamp.pem");
  writeFileSync(file, lamp.cert);
  const added = await command(
    one,
    "devices",
    "add",
    "lamp",
    "--cert",
    file,
    "--policy",
    "room",
    "--attribute",
    "room=7",
  );
  expect(added).toContain(idOf(lamp));
  expect(added).not.toContain("assword");

  const secure = tlsEndpoint(other);
  const client = await connect(secure, { clientId: "lamp", tls: { ca, ...lamp } });
  expect(await client.publish("rooms/7", "x")).toBeLessThan(0x80);
  expect(await client.publish("rooms/8", "x")).toBe(0x87);
  expect(await codeOf(secure, { transport: "ws", tls: { ca, ...lamp } })).toBe(0);
  // A foreign page cannot borrow it.
  expect(
    await codeOf(secure, { transport: "ws", origin: "https://example.com", tls: { ca, ...lamp } }),
  ).not.toBe(0);

  expect(await codeOf(secure, { tls: { ca, ...stranger } })).toBe(0x86);
  expect(asked.at(-1)).toMatchObject({
    certificate: { pem: stranger.cert, fingerprint: idOf(stranger), isVerified: false },
  });
  expect(asked.at(-1)).not.toHaveProperty("commonName");
  expect(await codeOf(secure, { ...as("ann"), tls: { ca, ...stranger } })).toBe(0);

  await call(one, "updateDevice", {
    name: "lamp",
    addCertificates: [idOf(stranger), idOf(expired)],
    removeCertificates: [idOf(lamp)],
  });
  expect(await client.next("disconnect")).toMatchObject({ reasonCode: 0x87 });
  expect(await codeOf(secure, { tls: { ca, ...stranger } })).toBe(0);
  expect(await codeOf(secure, { tls: { ca, ...lamp } })).toBe(0x86);
  expect(await codeOf(secure, { tls: { ca, ...expired } })).toBe(0x87);
});

test("beside a known authority, a foreign certificate must be registered, and a revoked one is refused anyway", async ({
  cluster,
}) => {
  const edge = await cluster.addEdge({
    flags: { "tls-client-ca": mount.path("ca"), "tls-client-crl": mount.path("crl") },
  });
  const [foreign, own, secure] = [
    await amazon.issue("ann"),
    await root.issue("ann"),
    tlsEndpoint(edge),
  ];
  expect(await codeOf(secure, { ...as("ann"), tls: { ca, ...foreign } })).toBe(0x87);
  expect(
    await codeOf(secure, {
      ...as("ann"),
      transport: "ws",
      origin: "https://example.com",
      tls: { ca, ...foreign },
    }),
  ).toBe(0x87);
  expect(await codeOf(secure, { tls: { ca, ...own } })).toBe(0);
  await call(edge, "addDevice", {
    name: "mixed",
    policies: ["all"],
    certificates: [foreign, own, revoked].map(idOf),
  });
  expect(await codeOf(secure, { tls: { ca, ...foreign } })).toBe(0);
  await expect(codeOf(secure, { tls: { ca, ...revoked } })).rejects.toThrow();
  await call(edge, "disableDevice", { name: "mixed" });
  expect(await codeOf(secure, { tls: { ca, ...own } })).toBe(0x87);

  expect(await refused(edge, "addDevice", { name: "northerner" })).toMatch(/another tenant/);
  await edge.stop();
});

test("two devices cannot share a certificate, nor two tenants a name", async ({ cluster }) => {
  const [one, other] = cluster.edges;
  const certificates = ["cd".repeat(32)];
  const adds = [one, other, one, other].map((edge, at) =>
    send(edge, "addDevice", { name: `twin${at}`, certificates }),
  );
  const statuses = (await Promise.all(adds)).map(({ status }) => status);
  expect(statuses.toSorted()).toEqual([200, 400, 400, 400]);
  const name = `twin${statuses.indexOf(200)}`;
  expect((await call(other, "listDevices", { certificate: certificates[0] })).items).toMatchObject([
    { name },
  ]);
  expect(await refused(one, "addDevice", { tenant: "acme", name: "b", certificates })).toMatch(
    /belongs to another device\.$/,
  );
  expect(await refused(one, "addDevice", { tenant: "acme", name })).toMatch(/name is taken/);
  expect(await refused(one, "deleteDevice", { tenant: "acme", name })).toMatch(/^404/);
  expect(await refused(one, "addDevice", { name: "b", policies: ["al"] })).toMatch(
    /policy-dir has no al.json/,
  );
  await call(one, "deleteDevice", { name });
  await call(one, "addDevice", { tenant: "acme", name, certificates });
});

test("a password is shown once and rotated, and a disabled or deleted device is disconnected", async ({
  cluster,
  connect,
}) => {
  const [one, other] = cluster.edges;
  const first = await enrol(one, "pump");
  const old = await connect(other, { ...first, clientId: "pump-old" });
  const { device, password } = await call(one, "updateDevice", {
    name: "pump",
    generatesPassword: true,
  });
  const second = { ...first, password };
  const watcher = await connect(one, as("ann"));
  await watcher.subscribe("pump");
  const fresh = await connect(other, { ...second, will: will("pump") });
  expect(JSON.stringify(await call(one, "exportDevices", {}))).not.toContain(password);

  await call(one, "updateDevice", { name: "pump", removePasswordIds: [device.passwordIds[0]] });
  expect(await old.next("disconnect")).toMatchObject({ reasonCode: 0x87 });
  expect(await codeOf(other, first)).toBe(0x86);
  await fresh.ping();

  await call(one, "disableDevice", { name: "pump" });
  expect(await codeOf(other, second)).toBe(0x87);
  expect(await fresh.next("disconnect")).toMatchObject({
    properties: { reasonString: "the device is disabled" },
  });
  await call(one, "enableDevice", { name: "pump" });
  const again = await connect(other, second);
  await again.publish("pump", END);
  expect(await watcher.receiveUntil(END)).toEqual([]);

  await call(one, "deleteDevice", { name: "pump" });
  expect((await post(other, "/topics/pump", "x", { auth: `pump:${password}` })).status).toBe(401);
  expect(await again.next("disconnect")).toMatchObject({ reasonCode: 0x87 });
});

test("new rights and limits reach a connected device, which stays connected", async ({
  cluster,
  connect,
}) => {
  const [one, other] = cluster.edges;
  const login = await enrol(one, "mover", { policies: ["room"], attributes: { room: "a" } });
  const [mover, ann] = [await connect(other, login), await connect(one, as("ann"))];
  await mover.subscribe("rooms/+");
  await call(one, "updateDevice", { name: "mover", setAttributes: { room: "b" } });
  expect(await mover.publish("rooms/a", "x")).toBe(0x87);
  await ann.publish("rooms/a", "withheld");
  await ann.publish("rooms/b", END);
  expect(await mover.receiveUntil(END)).toEqual([]);

  await call(one, "updateDevice", { name: "mover", addPolicies: ["all"], byteRateMax: 10 });
  // Its connection overdraws what all its clients share.
  await mover.publish("x", Buffer.alloc(100_000));
  expect((await post(other, "/topics/x", "x", { auth: `mover:${login.password}` })).status).toBe(
    429,
  );
});

test("a change holds for an offline session's inbox and will", async ({ cluster, connect }) => {
  const [one, other] = cluster.edges;
  const login = await enrol(one, "sleeper", { policies: ["room"], attributes: { room: "x" } });
  const ann = await connect(one, as("ann"));
  const session = { ...login, persistent: true };
  const delayed = { ...will("rooms/x"), properties: { willDelayInterval: 3000 } };
  const sleeper = await connect(other, { ...session, will: delayed });
  await sleeper.subscribe("rooms/+");
  await sleeper.disconnect({ reasonCode: 4 });
  const publishBoth = async (text: string) => {
    for (const room of ["x", "y"]) await ann.publish(`rooms/${room}`, `${room} ${text}`);
  };
  await publishBoth("at first");
  await call(other, "disableDevice", { name: "sleeper" });
  await publishBoth("while disabled");
  await call(other, "updateDevice", {
    name: "sleeper",
    isEnabled: true,
    setAttributes: { room: "y" },
  });
  await publishBoth("once moved");
  // No edge has this route yet, and the stored subscription still names the old room.
  await call(other, "publish", { messages: [{ topic: "rooms/y", payload: END, qos: 1 }] });
  const woken = await connect(one, { ...session, will: { ...delayed, topic: "rooms/y" } });
  expect(texts(await woken.receiveUntil(END))).toEqual(["y once moved"]);

  await woken.disconnect({ reasonCode: 4 });
  await call(other, "updateDevice", { name: "sleeper", setAttributes: { room: "z" } });
  await ann.subscribe("rooms/y");
  await call(other, "deleteSession", { clientId: "sleeper" });
  await ann.publish("rooms/y", END);
  expect(await ann.receiveUntil(END)).toEqual([]);
});

test("an import reports every bad row and changes nothing, or imports all", async ({ cluster }) => {
  const [one, other] = cluster.edges;
  const [file, pair] = [join(scratchFolder(), "fleet.csv"), await amazon.issue("x")];
  await enrol(one, "taken", { tenant: "acme" });
  const rows = Array.from({ length: 2500 }, (_, at) => `n${at},farm,all,,`);
  const header = "name,tenant,policies,certificate,password";
  const good = [header, ...rows, `pem,farm,all,"${pair.cert}",`, "plain,barn,all,,hunter2"];
  writeFileSync(
    file,
    [header, "n1,farm,,,", ...rows, "taken,farm,,,", "typo,farm,al,,"].join("\r\n"),
  );
  const job = startCommand(one, "devices", "import", file, "--generate-passwords");
  expect(await job.ended()).toBe(2);
  expect(job.stderr.match(/line \d+: .*/g)).toEqual([
    "line 4: its name is on line 2 too.",
    "line 2503: its name is taken: names are unique among all tenants.",
    "line 2504: policy-dir has no al.json.",
  ]);
  expect((await call(one, "listDevices", { tenant: "farm" })).items).toEqual([]);

  writeFileSync(file, good.join("\r\n"));
  const made = await command(
    one,
    "devices",
    "import",
    file,
    "--generate-passwords",
    "--iterations=101",
  );
  expect(made.trim().split("\n")).toHaveLength(2501);
  expect(await codeOf(other, { username: "n2499", password: /^n2499,(.*)$/m.exec(made)![1] })).toBe(
    0,
  );
  expect(await codeOf(other, { username: "plain", password: "hunter2" })).toBe(0);
  expect(await codeOf(tlsEndpoint(other), { tls: { ca, ...pair } })).toBe(0);

  writeFileSync(file, await command(other, "devices", "export", "--tenant=farm"));
  expect(await command(one, "devices", "import", file)).toBe(
    "Added 0 devices, replaced 0 and left 2501 unchanged.\n",
  );
});

test("a ban disconnects its clients on every edge, voids their wills, and refuses them with 0x8A", async ({
  cluster,
  connect,
}) => {
  const [one, other] = cluster.edges;
  const pair = await amazon.issue("x");
  const secure = tlsEndpoint(other);
  const login = { ...(await enrol(one, "rogue")), clientId: "rogue-id", tls: { ca, ...pair } };
  const watcher = await connect(one, as("ann"));
  await watcher.subscribe("rogue");
  for (const [kind, value] of [
    ["client", "rogue-id"],
    ["user", "rogue"],
    ["certificate", idOf(pair)],
  ] as const) {
    const client = await connect(secure, { ...login, will: will("rogue") });
    await call(one, "addBan", { kind, value });
    expect(await codeOf(secure, login)).toBe(0x8a);
    expect(await client.next("disconnect")).toMatchObject({
      properties: { reasonString: "this client is banned" },
    });
    await call(one, "removeBan", { kind, value });
  }
  await call(one, "addBan", { kind: "user", value: "rogue", tenant: "acme" });
  await (await connect(secure, login)).publish("rogue", END);
  expect(await watcher.receiveUntil(END)).toEqual([]);

  await command(one, "bans", "add", "--address=127.0.0.9/8", "--for=1h", "--reason=a flood");
  expect(await command(other, "bans", "list")).toMatch(
    /address +127.0.0.0\/8 +\* +\S+Z +\S+Z +a flood/,
  );
  expect(await codeOf(other, { ...as("ann"), version: 4 })).toBe(5);
  expect((await post(other, "/topics/x", "x")).status).toBe(403);
  await call(one, "addBan", { kind: "address", value: "127.0.0.0/8", seconds: 0.05 });
  await expect.poll(() => codeOf(other, as("ann"))).toBe(0);
  expect((await call(one, "listBans", {})).items).toMatchObject([{ value: "rogue" }]);
});

test("while NATS is away the answer is 'server unavailable', and afterwards what was removed stays removed (P11)", async ({
  cluster,
}) => {
  const [one, other] = cluster.edges;
  const [kept, gone] = [await enrol(one, "kept"), await enrol(one, "gone")];
  await call(one, "updateDevice", { name: "gone", type: "twice" });
  await call(one, "deleteDevice", { name: "gone" });
  await cluster.nats.stop();
  expect(await codeOf(other, kept)).toBe(0x88);
  await cluster.nats.start();
  const edge = await cluster.addEdge();
  expect(await codeOf(edge, kept)).toBe(0);
  expect(await codeOf(edge, gone)).toBe(0x86);
  await edge.stop();
});
