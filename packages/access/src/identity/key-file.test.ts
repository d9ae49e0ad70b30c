import { execFileSync, spawn } from "node:child_process";
import { generateKeyPairSync, type KeyObject } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { readKeyFile } from "./key-file.ts";
import { fingerprintOf } from "./key-set.ts";

const folder = mkdtempSync(join(tmpdir(), "dunlin-keys-"));
afterAll(() => rmSync(folder, { recursive: true }));
function read(contents: string | Buffer): string[] {
  writeFileSync(join(folder, "keys"), contents);
  return [...readKeyFile(join(folder, "keys")).fingerprints];
}

const rsa = generateKeyPairSync("rsa", { modulusLength: 2048 });
const ec = generateKeyPairSync("ec", { namedCurve: "P-256" });
const ed = generateKeyPairSync("ed25519");
const der = (key: KeyObject, type: "spki" | "pkcs1" | "pkcs8" | "sec1" = "spki") =>
  key.export({ type, format: "der" });
const pem = (key: KeyObject) => key.export({ type: "spki", format: "pem" }).toString();
const jwk = (key: KeyObject, more = {}) =>
  JSON.stringify({ ...key.export({ format: "jwk" }), ...more });

test.for<[string, (key: KeyObject) => string | Buffer]>([
  ["PEM", pem],
  ["DER", der],
  ["DER and a line end", (key) => Buffer.concat([der(key), Buffer.from("\n")])],
  ["bare base64", (key) => `${der(key).toString("base64")}\n`],
  ["one JWK", jwk],
  ["a list of JWKs", (key) => `[${jwk(key)}]`],
  ["a JWKS", (key) => `{"keys": [${jwk(key)}]}`],
])("%s is read", ([, write]) => {
  for (const { publicKey } of [rsa, ec, ed]) {
    expect(read(write(publicKey))).toEqual([fingerprintOf(publicKey)]);
  }
});

test("PKCS#1 in DER is read", () => {
  expect(read(der(rsa.publicKey, "pkcs1"))).toEqual([fingerprintOf(rsa.publicKey)]);
});

const weak = generateKeyPairSync("rsa", { modulusLength: 1024 }).publicKey;
test.for<[string, string | Buffer, string]>([
  ["PKCS#8", der(ed.privateKey, "pkcs8"), "holds a private key"],
  ["private PKCS#1", der(rsa.privateKey, "pkcs1"), "holds a private key"],
  ["SEC 1", der(ec.privateKey, "sec1"), "holds a private key"],
  ["a private JWK", jwk(ec.privateKey), "holds a private key"],
  ["PKCS#12", Buffer.from("308204000201033082030006092a864886f70d010701", "hex"), "openssl pkcs12"],
  ["joined DER", Buffer.concat([der(ed.publicKey), der(ec.publicKey)]), "several DER items"],
  ["cut DER", der(rsa.publicKey).subarray(0, 100), "must hold public keys"],
  ["an SSH key", "ssh-rsa AAAAB3NzaC1yc2E me@host\n", "ssh-keygen -e"],
  ["a secret", '{"kty": "oct", "k": "c2VjcmV0"}', "--jwt-secret-file"],
  ["a provider's description", '{"jwks_uri": "https://id.example/keys"}', "--jwks-url"],
  ["cut JSON", jwk(ec.publicKey).slice(0, 40), "not valid JSON"],
  ["a damaged JWK", jwk(ec.publicKey, { x: "AA" }), "key 1 is damaged"],
  ["a key for encryption", jwk(rsa.publicKey, { use: "enc" }), "no key that can check"],
  ["a slip in a key's use", jwk(rsa.publicKey, { use: "Sig" }), '"use" of key 1 must be'],
  ["a comment before JSON", `// keys\n${jwk(ec.publicKey)}`, "nothing may come before"],
  ["an empty file", "\n", "the file is empty"],
  ["a short key", pem(weak), "RSA of 2048 bits or more"],
  ["an empty set", '{"keys": []}', "no key that can check"],
  ["a huge file", Buffer.alloc(2 ** 21), "larger than 1 MiB"],
])("%s is refused by name", ([, contents, message]) => {
  expect(() => read(contents)).toThrow(message);
});

test("a key in PEM can come from a pipe", () => {
  const path = join(folder, "pipe");
  execFileSync("mkfifo", [path]);
  spawn("sh", ["-c", 'printf %s "$1" > "$0"', path, pem(ec.publicKey)]);
  expect([...readKeyFile(path).fingerprints]).toEqual([fingerprintOf(ec.publicKey)]);
});
