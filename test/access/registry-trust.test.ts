// What a registration cannot override: a revocation, and another tenant's claim to a client.
import { randomUUID, X509Certificate } from "node:crypto";
import { expect } from "vitest";
import { fingerprintOf } from "@dunlin/access";
import { call } from "../operations/admin.ts";
import { by, operatorsFile } from "../operations/operators.ts";
import { Client, type ClientOptions } from "../support/client.ts";
import type { Cluster } from "../support/cluster.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { ANY_TLS_PORTS, as, passwordFile, serve, tlsEndpoint } from "./helpers.ts";
import { Mount } from "./mount.ts";
import { createAuthority, type Pair } from "./pki.ts";

const root = await createAuthority("root");
const [branch, unlisted] = [await root.delegate("branch"), await root.delegate("unlisted")];
const ca = root.cert;
const revoked = await branch.issue("revoked");
const mount = new Mount({
  ...(await root.issue("broker")),
  ca,
  crl: (await root.revoke()) + (await branch.revoke(revoked)),
  passwords: await passwordFile("filed"),
  tenants: "north: { users: [northerner, filed] }",
  operators: operatorsFile({ ann: { role: "admin" }, amy: { role: "admin", tenant: "acme" } }),
});
const hook = await serve((_, body) => {
  const { password } = JSON.parse(body);
  if (password === "outage") return [500];
  return password === "hooked" ? [200, { tenant: "north" }] : [401];
});
const test = sharingCluster({
  edges: 1,
  flags: {
    ...ANY_TLS_PORTS,
    "device-registry": "true",
    "tls-cert": mount.path("cert"),
    "tls-key": mount.path("key"),
    "password-file": mount.path("passwords"),
    "tenants-file": mount.path("tenants"),
    "auth-hook-url": hook,
    "operators-file": mount.path("operators"),
  },
});

const withAuthority = {
  flags: { "tls-client-ca": mount.path("ca"), "tls-client-crl": mount.path("crl") },
};
let started: Promise<Dunlin> | undefined;
/** The cluster's first edge has no `tls-client-ca`. */
const edgeWithAuthority = (cluster: Cluster) => (started ??= cluster.addEdge(withAuthority));

const idOf = ({ cert }: Pair) => fingerprintOf(new X509Certificate(cert));

test("a revocation holds for a registered certificate whose chain cannot be verified", async ({
  cluster,
  connect,
}) => {
  const edge = await edgeWithAuthority(cluster);
  const [later, kept, orphan] = await Promise.all(
    [branch, branch, unlisted].map((authority) => authority.issue("x")),
  );
  const certificates = [revoked, later, kept, orphan].map(idOf);
  await call(by("ann", edge), "addDevice", { name: "lamp", certificates });
  const open = (pair: Pair) => connect(tlsEndpoint(edge), { tls: { ca, ...pair } });

  await expect(open(revoked)).rejects.toThrow();
  await edge.logged(/from \W+branch\W+ is revoked/);

  // The last sends its intermediate, which has no list.
  const [staying, ...leaving] = await Promise.all(
    [kept, later, { ...orphan, cert: orphan.cert + unlisted.cert }].map(open),
  );
  const crl = (await root.revoke(unlisted)) + (await branch.revoke([revoked, later]));
  await mount.reload({ crl }, "tls-cert", [edge]);
  for (const client of leaving)
    expect(await client.next("disconnect")).toMatchObject({ reasonCode: 0x87 });
  await staying.ping();
});

/** The tenant that a client gets into, or the code that refuses it. */
async function outcomeOf(edge: Dunlin, options: ClientOptions, pair?: Pair) {
  const clientId = randomUUID();
  const client = await Client.open(tlsEndpoint(edge), {
    ...options,
    clientId,
    tls: { ca, ...pair },
  });
  const code = await client.tryConnect();
  if (code !== 0) return client.ended().then(() => code);
  let found: string | undefined;
  for (const tenant of ["default", "north", "acme"]) {
    const { items } = await call(by("ann", edge), "listClients", { tenant });
    if (items.some((each) => each.clientId === clientId)) found = tenant;
  }
  await client.disconnect();
  return found;
}

test("a tenant's admin can neither capture nor lock out another tenant's certificate", async ({
  cluster,
}) => {
  const edge = await edgeWithAuthority(cluster);
  const [ann, amy] = [by("ann", edge), by("amy", edge)];
  const pairs = await Promise.all([
    ...["northerner", "plain", "granted"].map((name) => root.issue(name)),
    createAuthority("elsewhere").then((elsewhere) => elsewhere.issue("own")),
  ]);
  const [listed, plain, granted, own] = pairs.map(idOf);
  const outcomes = () => Promise.all(pairs.map((pair) => outcomeOf(edge, {}, pair)));
  await call(ann, "addDevice", { tenant: "acme", name: "pump", certificates: [granted] });
  await call(amy, "updateDevice", { name: "pump", addCertificates: [listed] });
  await call(amy, "importDevices", { devices: [{ name: "fan", certificates: [plain, own] }] });
  expect(await outcomes()).toEqual(["north", "default", "acme", "acme"]);

  // Not even once an admin of the cluster has stored them again.
  const { items } = await call(ann, "exportDevices", { tenant: "acme" });
  const devices = items.map((device) => ({ ...device, isEnabled: false }));
  await call(ann, "importDevices", { tenant: "acme", devices, existing: "replace" });
  expect(await outcomes()).toEqual(["north", "default", 0x87, 0x87]);
});

test("nor a user of the hook or the password file", async ({ e1: edge }) => {
  const amy = by("amy", edge);
  const pair = await root.issue("x");
  const request = { name: "sensor", certificates: [idOf(pair)], generatesPassword: true };
  const { password } = await call(amy, "addDevice", request);
  const outcomes = () =>
    Promise.all([
      outcomeOf(edge, { username: "sensor", password: "hooked" }),
      outcomeOf(edge, as("filed"), pair),
      outcomeOf(edge, { username: "filed", password: "a guess" }, pair),
      outcomeOf(edge, { username: "sensor", password: "outage" }),
      outcomeOf(edge, { username: "sensor", password }),
      outcomeOf(edge, {}, pair),
    ]);
  expect(await outcomes()).toEqual(["north", "north", 0x86, 0x88, "acme", "acme"]);
  await call(amy, "disableDevice", { name: "sensor" });
  expect(await outcomes()).toEqual(["north", "north", 0x86, 0x88, 0x87, 0x87]);
});
