// What a registration cannot override: a revocation, and another tenant's claim to a client.
import { X509Certificate } from "node:crypto";
import { expect } from "vitest";
import { fingerprintOf } from "@dunlin/access";
import { call } from "../operations/admin.ts";
import { by, operatorsFile } from "../operations/operators.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { ANY_TLS_PORTS, tlsEndpoint } from "./helpers.ts";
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
  operators: operatorsFile({ ann: { role: "admin" }, amy: { role: "admin", tenant: "acme" } }),
});
const test = sharingCluster({
  flags: {
    ...ANY_TLS_PORTS,
    "device-registry": "true",
    "tls-cert": mount.path("cert"),
    "tls-key": mount.path("key"),
    "tls-client-ca": mount.path("ca"),
    "tls-client-crl": mount.path("crl"),
    "operators-file": mount.path("operators"),
  },
});

const idOf = ({ cert }: Pair) => fingerprintOf(new X509Certificate(cert));

test("a revocation holds for a registered certificate whose chain cannot be verified", async ({
  e1,
  connect,
}) => {
  const [later, kept, orphan] = await Promise.all(
    [branch, branch, unlisted].map((authority) => authority.issue("x")),
  );
  const certificates = [revoked, later, kept, orphan].map(idOf);
  await call(by("ann", e1), "addDevice", { name: "lamp", certificates });
  const open = (pair: Pair) => connect(tlsEndpoint(e1), { tls: { ca, ...pair } });

  await expect(open(revoked)).rejects.toThrow();
  await e1.logged(/from \W+branch\W+ is revoked/);

  // The last sends its intermediate, which has no list.
  const [staying, ...leaving] = await Promise.all(
    [kept, later, { ...orphan, cert: orphan.cert + unlisted.cert }].map(open),
  );
  const crl = (await root.revoke(unlisted)) + (await branch.revoke([revoked, later]));
  await mount.reload({ crl }, "tls-cert", [e1]);
  for (const client of leaving)
    expect(await client.next("disconnect")).toMatchObject({ reasonCode: 0x87 });
  await staying.ping();
});
