import {
  generateKeyPairSync,
  type KeyObject,
  X509Certificate,
  createPrivateKey,
} from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hashPassword } from "@dunlin/access";
import { type JWTPayload, SignJWT } from "jose";
import { expect } from "vitest";
import { scratchFolder } from "../cli/command.ts";
import { call, command, scrape } from "../operations/admin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { as, passwordFile, serve } from "./helpers.ts";
import { Mount } from "./mount.ts";
import { createAuthority } from "./pki.ts";

const newKeys = (kid?: string) => ({ kid, ...generateKeyPairSync("ec", { namedCurve: "P-256" }) });
const [kept, removed] = [newKeys("kept"), newKeys("removed")];
const jwkOf = ({ kid, publicKey }: typeof kept) => ({
  kid,
  ...publicKey.export({ format: "jwk" }),
});
const keySet = (...keys: (typeof kept)[]) => JSON.stringify({ keys: keys.map(jwkOf) });
const inSeconds = (seconds: number) => Math.round(Date.now() / 1000) + seconds;
async function withToken(
  { kid = "any", privateKey }: { kid?: string; privateKey: KeyObject },
  claims: JWTPayload = {},
) {
  const token = new SignJWT({ sub: "lamp", exp: inSeconds(600), ...claims });
  return {
    username: "x",
    password: await token.setProtectedHeader({ alg: "ES256", kid }).sign(privateKey),
  };
}

let served = [jwkOf(removed), jwkOf(kept)];
const jwksUrl = await serve(() => [200, { keys: served }]);

const others = await passwordFile("mover", "stayer");
const mount = new Mount({
  passwords: (await passwordFile("changer")) + others,
  keys: keySet(removed, kept),
  tenants: "acme:\n  users: [mover]\nzenith:\n",
});
const test = sharingCluster({
  edges: 1,
  flags: {
    "password-file": mount.path("passwords"),
    "jwt-key-file": mount.path("keys"),
    "tenants-file": mount.path("tenants"),
  },
});

test("with no jwt-audience, a token for any audience is refused", async ({ open, e1 }) => {
  const connack = async (claims: JWTPayload) =>
    (await open(e1, await withToken(kept, claims))).tryConnect();
  expect(await connack({ aud: "mail" })).toBe(0x86);
  expect(await connack({ aud: ["mail", "dunlin"] })).toBe(0x86);
  expect(await connack({})).toBe(0);
});

test("the issuer's clock may be some seconds ahead", async ({ open, e1 }) => {
  const connack = async (nbf: number) =>
    (await open(e1, await withToken(kept, { nbf, iat: nbf }))).tryConnect();
  expect(await connack(inSeconds(8))).toBe(0);
  expect(await connack(inSeconds(120))).toBe(0x86);
});

test("a changed password ends that user's connections alone", async ({ connect, e1 }) => {
  const [changer, stayer] = [await connect(e1, as("changer")), await connect(e1, as("stayer"))];

  const passwords = `changer:${await hashPassword(Buffer.from("new"), 101)}\n${others}`;
  await mount.reload({ passwords }, "password-file", [e1]);

  expect(await changer.ended()).toBe(0x87);
  await stayer.ping();
  await connect(e1, { username: "changer", password: "new" });
});

test("a move to another tenant ends connections, unless a token named theirs", async ({
  connect,
  e1,
}) => {
  const named = await connect(e1, await withToken(kept, { sub: "mover", tenant: "acme" }));
  const mover = await connect(e1, as("mover"));

  await mount.reload({ tenants: "acme:\nzenith:\n  users: [mover]\n" }, "tenants-file", [e1]);

  expect(await mover.ended()).toBe(0x87);
  await named.ping();
});

test("a key taken out of the file ends its tokens' connections", async ({ connect, e1 }) => {
  const stayer = await connect(e1, await withToken(kept));
  const leaver = await connect(e1, await withToken(removed));

  await mount.reload({ keys: keySet(kept) }, "jwt-key-file", [e1]);

  expect(await leaver.ended()).toBe(0x87);
  await stayer.ping();
});

test("so does a key that leaves the JWKS", async ({ startCluster, connect, open }) => {
  const flags = { "jwks-url": jwksUrl, "jwt-audience": "dunlin" };
  const edge = (await startCluster({ edges: 1, flags })).edges[0]!;
  const signedBy = (keys: typeof kept) => withToken(keys, { aud: "dunlin" });
  const stayer = await connect(edge, await signedBy(kept));
  const leaver = await connect(edge, await signedBy(removed));

  const next = newKeys("new");
  served = [jwkOf(kept), jwkOf(next)];
  const newcomer = await signedBy(next);
  await expect
    .poll(async () => (await open(edge, newcomer)).tryConnect(), { interval: 500, timeout: 30_000 })
    .toBe(0);

  expect(await leaver.ended()).toBe(0x87);
  await stayer.ping();
});

test("keys with no kid, in a set or alone, check tokens that name any", async ({
  cluster,
  connect,
}) => {
  const [first, second] = [newKeys(), newKeys()];
  const files = new Mount({ keys: keySet(first, second) });
  const edge = await cluster.addEdge({ flags: { "jwt-key-file": files.path("keys") } });
  const leaver = await connect(edge, await withToken(first));
  const stayer = await connect(edge, await withToken(second));

  await files.reload({ keys: JSON.stringify(jwkOf(second)) }, "jwt-key-file", [edge]);

  expect(await leaver.ended()).toBe(0x87);
  await stayer.ping();
  await edge.stop();
});

test("a certificate in DER checks tokens", async ({ cluster, connect }) => {
  const { cert, key } = await (await createAuthority("issuer")).issue("signer");
  const path = join(scratchFolder(), "signer.cer");
  writeFileSync(path, new X509Certificate(cert).raw);
  const edge = await cluster.addEdge({ flags: { "jwt-key-file": path } });
  await (await connect(edge, await withToken({ privateKey: createPrivateKey(key) }))).ping();
  await edge.stop();
});

test("a failed reload shows in status and metrics until it is mended", async ({ e1 }) => {
  const failed = async () =>
    (await call(e1, "status", {})).edges.flatMap(({ failedReloads }) => failedReloads);
  const sample = (setting: string) => `dunlin_reload_failed{setting="${setting}"}`;
  e1.expectErrors(/could not reload/);

  mount.swap({ keys: '{"keys": []}' });
  await e1.logged({ setting: "jwt-key-file", level: "error" });

  expect(await failed()).toMatchObject([
    { setting: "jwt-key-file", cause: expect.stringContaining("no key") },
  ]);
  expect(await scrape(e1)).toMatchObject({
    [sample("jwt-key-file")]: 1,
    [sample("password-file")]: 0,
  });
  expect(await command(e1, "status")).toMatch(/failed to reload jwt-key-file .* has no key/);

  await mount.reload({ keys: keySet(kept) }, "jwt-key-file", [e1]);
  expect(await failed()).toEqual([]);
  expect(await scrape(e1)).toMatchObject({ [sample("jwt-key-file")]: 0 });
  expect(await command(e1, "status")).not.toContain("reload");
});

test("a password file that is saved slowly disconnects nobody", async ({ cluster, connect }) => {
  const path = join(scratchFolder(), "passwords");
  const [first, last] = [await passwordFile("first"), await passwordFile("last")];
  writeFileSync(path, first + last);
  const edge = await cluster.addEdge({ flags: { "password-file": path } });
  const client = await connect(edge, as("last"));

  for (const text of ["", first]) {
    writeFileSync(path, text);
    await sleep(1500); // the writer's pause
  }
  writeFileSync(path, first + last + (await passwordFile("joiner")));
  await edge.logged({ msg: "reloaded" });

  await connect(edge, as("joiner"));
  await client.ping();
  expect(edge.linesLike({ msg: "reloaded" })).toHaveLength(1);
  await edge.stop();
});
