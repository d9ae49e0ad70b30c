import { execFile } from "node:child_process";
import { createPrivateKey, generateKeyPairSync, X509Certificate } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readTlsFiles, ServerTlsFiles } from "@dunlin/access";
import { createLogger } from "@dunlin/telemetry";
import { afterAll, expect, vi } from "vitest";
import { BUNDLE } from "../support/dunlin.ts";
import { test } from "../support/fixtures.ts";
import { ANY_TLS_PORTS, tlsEndpoint } from "./helpers.ts";
import { createAuthority } from "./pki.ts";

const folder = mkdtempSync(join(tmpdir(), "dunlin-tls-"));
afterAll(() => rmSync(folder, { recursive: true }));
let fileCount = 0;
function save(content: string | Buffer, path = join(folder, `file${fileCount++}`)): string {
  writeFileSync(path, content);
  return path;
}

const [root, other] = [await createAuthority("root"), await createAuthority("other")];
const server = await root.issue("broker");
const good = { ...server, ca: root.cert, crl: await root.revoke() };
type Files = Partial<Record<keyof typeof good, string | Buffer>>;

function flagsOf(files: Files): Record<string, string> {
  const { cert, key, ca, crl } = { ...good, ...files };
  return {
    "tls-cert": save(cert),
    "tls-key": save(key),
    "tls-client-ca": save(ca),
    "tls-client-crl": save(crl),
  };
}

function run(command: string[], flags: Record<string, string>) {
  const args = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, value]);
  return new Promise<{ isOk: boolean; text: string }>((resolve) =>
    execFile(process.execPath, [BUNDLE, ...command, ...args], (error, stdout, stderr) =>
      resolve({ isOk: error === null, text: stdout + stderr }),
    ),
  );
}

const der = (pem: string) => Buffer.from(pem.replace(/^-----.*/gm, ""), "base64");
const hex = (text: string) => Buffer.from(text, "hex");
const WHEN = String.raw`20\d\d-\d\d-\d\dT\d\d:\d\d:\d\dZ`;

const refusals: [string, Files, string][] = [
  [
    "an expired certificate",
    await root.issue("old", -1),
    `--tls-cert: .*"CN=old" expired at ${WHEN}`,
  ],
  ["one from the future", await root.issue("new", 3, -2), `"CN=new" is not valid until ${WHEN}`],
  [
    "an expired certificate above ours",
    { cert: server.cert + (await root.renew(-1)) },
    `--tls-cert: .*"CN=root" expired`,
  ],
  [
    "no live authority",
    { ca: await root.renew(-1) },
    `--tls-client-ca: .*"CN=root" expired at ${WHEN}`,
  ],
  ["no root", { ca: (await root.delegate("factory")).cert }, "--tls-client-ca: there is no root"],
  [
    "an expired list",
    { crl: await root.revoke([], -1) },
    `--tls-client-crl: .*"root" expired at ${WHEN}`,
  ],
  ["a missing list", { ca: root.cert + other.cert }, 'no revocation list signed by "CN=other"'],
  [
    "a list by a namesake",
    { crl: await (await createAuthority("root")).revoke() },
    'no revocation list signed by "CN=root"',
  ],
  [
    "PKCS#12 as a certificate",
    { cert: hex("3082040002010330") },
    "is PKCS#12.*openssl pkcs12 .* -nokeys",
  ],
  ["PKCS#12 as a key", { key: hex("308002010330") }, "is PKCS#12.*openssl pkcs12 .* -nocerts"],
  ["PKCS#7", { ca: hex("3082040006092a864886f70d010702") }, "is PKCS#7.*openssl pkcs7"],
  ["DER of another kind", { crl: der(root.cert) }, "is DER, .* not a revocation list"],
  ["DER cut short", { ca: der(root.cert).subarray(0, -1) }, "is DER, but is damaged"],
];

test.for(refusals)("config check refuses %s", async ([, files, pattern]) => {
  expect(await run(["config", "check"], flagsOf(files))).toEqual({
    isOk: false,
    text: expect.stringMatching(pattern),
  });
});

test.for(["start", "edge"])("so does %s", async (command) => {
  const flags = {
    ...flagsOf(await root.issue("old", -1)),
    "nats-url": "nats://127.0.0.1:1",
    "admin-port": "0",
  };
  expect(await run([command], flags)).toEqual({
    isOk: false,
    text: expect.stringMatching(`CN=old.* expired at ${WHEN}`),
  });
});

test("an expired authority among live ones is named, and old versions beside new ones are not", async () => {
  const ca = (await root.renew(-1)) + root.cert + (await other.renew(-1));
  const { isOk, text } = await run(
    ["config", "check"],
    flagsOf({ ca, crl: (await root.revoke([], -1)) + good.crl }),
  );

  expect(isOk).toBe(true);
  expect(text.match(/CN=\w+/g)).toEqual(["CN=other"]);
});

test("a list that expired while in use does not hold up a new certificate", async ({ defer }) => {
  const files = {
    cert: save(server.cert),
    key: save(server.key),
    ca: save(await root.renew(9)),
    crl: save(good.crl),
  };
  const source = new ServerTlsFiles(files, createLogger({ level: "error", format: "json" }));
  source.load();
  const renewed = await root.issue("renewed", 9);
  save(renewed.cert, files.cert);
  save(renewed.key, files.key);

  vi.setSystemTime(Date.now() + 2 * 3_600_000);
  defer(() => vi.useRealTimers());

  expect(source.load().certificate.subject).toBe("CN=renewed");
});

test("a DER key is read in each of its forms", () => {
  const rsa = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
  const [ec, ed] = [createPrivateKey(server.key), generateKeyPairSync("ed25519").privateKey];
  for (const [key, type] of [
    [rsa, "pkcs1"],
    [rsa, "pkcs8"],
    [ec, "sec1"],
    [ec, "pkcs8"],
    [ed, "pkcs8"],
  ] as const) {
    const read = readTlsFiles({ key: save(key.export({ format: "der", type })) });
    expect(read.key).toBe(key.export({ format: "pem", type: "pkcs8" }));
  }
});

test("an edge serves with every file in DER", async ({ connect, startCluster }) => {
  const [lost, kept] = [await other.issue("lost"), await other.issue("kept")];
  const flags = flagsOf({
    cert: der(server.cert),
    key: der(server.key),
    ca: Buffer.concat([der(root.cert), der(other.cert)]),
    crl: Buffer.concat([der(good.crl), der(await other.revoke(lost))]),
  });
  const [edge] = (await startCluster({ edges: 1, flags: { ...ANY_TLS_PORTS, ...flags } })).edges;

  await connect(tlsEndpoint(edge!), { tls: { ca: root.cert, ...kept } });
  await expect(connect(tlsEndpoint(edge!), { tls: { ca: root.cert, ...lost } })).rejects.toThrow();
  await edge!.logged({
    cause: "CERT_REVOKED",
    serial: new X509Certificate(lost.cert).serialNumber,
  });
});
