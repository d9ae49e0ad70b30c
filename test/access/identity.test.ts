import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from "jose";
import { expect } from "vitest";
import type { ClientOptions } from "../support/client.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { as, passwordFile, post, serve } from "./helpers.ts";
import { Mount } from "./mount.ts";

const { publicKey, privateKey } = await generateKeyPair("ES256");
const keys = [await exportJWK(publicKey)];
const nowSeconds = () => Date.now() / 1000;
const sign = (claims: JWTPayload = {}) =>
  new SignJWT({ sub: "lamp", aud: "dunlin", exp: nowSeconds() + 600, ...claims })
    .setProtectedHeader({ alg: "ES256" })
    .sign(privateKey);

let isJwksUp = false;
const questions: unknown[] = [];
const service = await serve(({ url, headers }, body) => {
  if (url === "/keys") return isJwksUp ? [200, { keys }] : [502];
  if (headers.authorization !== "Bearer hunter2-hook") return [500];
  const question = JSON.parse(body);
  questions.push(question);
  const answers: Record<string, [number, unknown?]> = {
    known: [200, { username: "renamed", tenant: "acme" }],
    banned: [403],
    broken: [500],
    ambiguous: [200, { result: "deny" }],
  };
  return answers[question.username] ?? [401];
});
const hanging = await serve(() => "hang");

const aliceLine = await passwordFile("alice");
const mount = new Mount({
  passwords: aliceLine + (await passwordFile("leaver")),
  acl: "pattern users/%u",
  password: "0042 #&hunter2\n",
  token: "hunter2-hook\n",
});
const test = sharingCluster({
  edges: 1,
  flags: {
    "log-level": "trace",
    "password-file": mount.path("passwords"),
    "acl-file": mount.path("acl"),
    "mqtt-user": "chart",
    "mqtt-password-file": mount.path("password"),
    "jwks-url": `${service}/keys`,
    "jwt-audience": "dunlin",
    "auth-hook-url": service,
    "auth-hook-token-file": mount.path("token"),
  },
});

const password = "hunter2";
const cases: [string, ClientOptions, v5: number, v4: number][] = [
  ["a user of the password file", as("alice"), 0, 0],
  ["the same with a wrong password", { username: "alice", password }, 0x86, 4],
  ["the user of the settings", { username: "chart", password: "0042 #&hunter2" }, 0, 0],
  ["one that the hook knows", { username: "known", password }, 0, 0],
  ["one that it does not", { username: "stranger", password }, 0x86, 4],
  ["one that it bans", { username: "banned", password }, 0x87, 5],
  ["the hook failing", { username: "broken", password }, 0x88, 3],
  ["an answer that may mean no", { username: "ambiguous", password }, 0x88, 3],
  ["no credentials", {}, 0x86, 4],
];
for (const [name, credentials, v5, v4] of cases) {
  test(`CONNACK for ${name}`, async ({ open, e1 }) => {
    expect(await (await open(e1, credentials)).tryConnect()).toBe(v5);
    expect(await (await open(e1, { ...credentials, version: 4 })).tryConnect()).toBe(v4);
  });
}

test("the hook is told who asks, and names the user", async ({ connect, e1, ns }) => {
  const client = await connect(e1, { clientId: ns, username: "known", password: Buffer.of(0xff) });

  const question = { clientId: ns, username: "known", passwordBase64: "/w==" };
  expect(questions).toContainEqual({ ...question, address: "127.0.0.1" });
  expect(questions).not.toContainEqual(expect.objectContaining({ username: "alice" }));
  expect(await client.publish("users/known", "")).toBe(0x87);
  expect(await client.publish("users/renamed", "")).toBe(0x10);
});

test("a hook that hangs is unavailable, and holds up no other method", async ({
  cluster,
  connect,
  open,
}) => {
  const edge = await cluster.addEdge({
    flags: { "auth-hook-url": hanging, "auth-hook-timeout": 0.2 },
  });
  const waiting = (await open(edge, { username: "known" })).tryConnect();
  await connect(edge, as("alice"));
  expect(await waiting).toBe(0x88);
  await edge.stop();
});

test("a JWKS that is down is unavailable; once up, tokens work everywhere", async ({
  connect,
  open,
  e1,
}) => {
  const token = await sign();
  const headers = { authorization: `Bearer ${token}` };
  expect(await (await open(e1, { password: token, username: "x" })).tryConnect()).toBe(0x88);
  expect((await post(e1, "/topics/users/lamp", "", { headers })).status).toBe(503);

  isJwksUp = true;
  const reader = await connect(e1, { transport: "ws", headers });
  await reader.subscribe("users/lamp");
  await post(e1, "/topics/users/lamp", "hunter2", { headers });

  expect((await reader.receive()).text).toBe("hunter2");
  const foreign = { username: "x", password: await sign({ aud: "mail" }) };
  expect(await (await open(e1, foreign)).tryConnect()).toBe(0x86);
});

test("a client is disconnected ten seconds after its token expires, by our clock", async ({
  connect,
  e1,
}) => {
  isJwksUp = true;
  const exp = Math.ceil(nowSeconds() - 6);
  const client = await connect(e1, { username: "x", password: await sign({ exp }) });
  expect(await client.ended()).toBe(0x87);
  expect(nowSeconds()).toBeGreaterThanOrEqual(exp + 10 - 0.01);
});

test("a user taken out of the password file is disconnected", async ({ connect, e1 }) => {
  const [leaver, alice] = [await connect(e1, as("leaver")), await connect(e1, as("alice"))];

  const passwords = aliceLine + (await passwordFile("joiner"));
  await mount.reload({ passwords }, "password-file", [e1]);

  expect(await leaver.ended()).toBe(0x87);
  await alice.ping();
  await connect(e1, as("joiner"));
});

test("no password, token or payload is in the log", async ({ open, cluster, e1, ns }) => {
  await (await open(e1, { clientId: ns, username: "alice", password })).tryConnect();
  await e1.logged({ clientId: ns });
  for (const { output } of cluster.processes)
    expect(output).not.toMatch(/hunter2|password of|eyJhbGci/);
});
