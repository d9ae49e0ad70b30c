import {
  createPrivateKey,
  createPublicKey,
  X509Certificate,
  type JsonWebKey,
  type KeyObject,
} from "node:crypto";
import type { JWK } from "jose";
import { z } from "zod";
import { StartupError } from "@dunlin/runtime";
import { pemBlocks } from "../files/pem.ts";
import { faultAt, readFileBytes, toTextFile, type TextFile } from "../files/text-file.ts";
import { KeySet } from "./key-set.ts";

const FILE_BYTES_MAX = 1024 * 1024;
const DER_SEQUENCE = 0x30;
/** The object identifier of PKCS#7's content types, which PKCS#12 uses too. */
const PKCS7 = Buffer.from("2a864886f70d0107", "hex");

const FORMATS = "public keys or certificates in PEM or DER, a JWKS or a JWK";
const USABLE = "RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519";

const jwk = z.looseObject({ kty: z.string() });
const jwks = z.union([
  z.object({ keys: z.array(jwk) }).transform(({ keys }) => keys),
  jwk.transform((key) => [key]),
  z.array(jwk),
]);

export function readKeyFile(path: string): KeySet {
  const bytes = readFileBytes(path, FILE_BYTES_MAX);
  const keys = new KeySet(
    isDer(bytes) ? [fromDer(path, bytes)] : fromText(toTextFile(path, bytes)),
  );
  if (keys.fingerprints.size > 0) return keys;
  throw new StartupError(`${path} has no key that can check a token's signature: ${USABLE}.`);
}

/** The second byte is the sequence's length, or says that a longer length follows. */
function isDer(bytes: Buffer): boolean {
  return bytes[0] === DER_SEQUENCE && (bytes[1]! >= 0x80 || bytes[1]! <= bytes.length - 2);
}

function fromDer(path: string, key: Buffer): JWK {
  if (key.subarray(0, 32).includes(PKCS7)) {
    throw new StartupError(
      `${path} is a PKCS#12 or PKCS#7 file: "openssl pkcs12 -nokeys -clcerts -in FILE" or "openssl pkcs7 -inform der -print_certs -in FILE" prints its certificate as PEM.`,
    );
  }
  for (const type of ["pkcs8", "pkcs1", "sec1"] as const) {
    if (attempt(() => createPrivateKey({ key, format: "der", type }))) throw privateKeyIn(path);
  }
  const found =
    attempt(() => new X509Certificate(key).publicKey) ??
    attempt(() => createPublicKey({ key, format: "der", type: "spki" })) ??
    attempt(() => createPublicKey({ key, format: "der", type: "pkcs1" }));
  if (found === undefined) throw new StartupError(`${path} must hold ${FORMATS}.`);
  // OpenSSL reads the first of several, and passes over the rest in silence.
  if (key.subarray(derLengthOf(key)).includes(DER_SEQUENCE)) {
    throw new StartupError(`${path} holds several DER items: only PEM files can be joined.`);
  }
  return toJwk(path, found);
}

function derLengthOf(bytes: Buffer): number {
  const lengthBytes = bytes[1]! - 0x80;
  return 2 + (lengthBytes > 0 ? lengthBytes + bytes.readUIntBE(2, lengthBytes) : bytes[1]!);
}

function fromText(file: TextFile): JWK[] {
  const { path, text } = file;
  if (text.trim() === "") throw faultAt(path, 1, `the file is empty; it must hold ${FORMATS}`);
  if (text.includes("PRIVATE KEY")) throw privateKeyIn(path);
  if (/^\s*[[{]/.test(text)) return fromJson(file);
  const keys = pemBlocks(file).map(({ pem, line }) => {
    const key = attempt(() => createPublicKey(pem));
    if (key === undefined) throw faultAt(path, line, "this is not a public key or a certificate");
    return toJwk(path, key);
  });
  if (keys.length > 0) return keys;
  if (/^\s*(ssh-|ecdsa-sha2-|---- BEGIN SSH2)/.test(text)) {
    throw new StartupError(`${path} is an SSH key: "ssh-keygen -e -m PKCS8 -f FILE" converts it.`);
  }
  if (text.includes('"kty"')) throw faultAt(path, 1, 'nothing may come before the "{" of JSON');
  // Some providers show a key as PEM's base64 alone.
  const der = Buffer.from(text, "base64");
  if (/^[\sA-Za-z0-9+/=]+$/.test(text) && !/=\s*[^\s=]/.test(text) && isDer(der)) {
    return [fromDer(path, der)];
  }
  throw new StartupError(`${path} must hold ${FORMATS}.`);
}

/** No fault quotes the file, which may hold a secret by mistake. */
function fromJson({ path, text }: TextFile): JWK[] {
  const json = attempt((): unknown => JSON.parse(text));
  if (json === undefined) throw new StartupError(`${path} starts as JSON, but is not valid JSON.`);
  const { data: keys } = jwks.safeParse(json);
  if (keys === undefined) {
    throw new StartupError(
      text.includes('"jwks_uri"')
        ? `${path} describes an OpenID provider: give its "jwks_uri" as --jwks-url.`
        : `${path} must hold ${FORMATS}.`,
    );
  }
  for (const [index, key] of keys.entries()) {
    if ("d" in key) throw privateKeyIn(path);
    if (key.kty === "oct") {
      throw new StartupError(`${path} holds a shared secret: give that as --jwt-secret-file.`);
    }
    if (!["sig", "enc", undefined].includes(key.use as string)) {
      throw new StartupError(`${path}: the "use" of key ${index + 1} must be "sig" or "enc".`);
    }
    if (!attempt(() => createPublicKey({ key: key as JsonWebKey, format: "jwk" }))) {
      throw new StartupError(`${path}: key ${index + 1} is damaged, or of an unknown type.`);
    }
  }
  return keys;
}

function toJwk(path: string, key: KeyObject): JWK {
  const converted = attempt(() => key.export({ format: "jwk" }));
  if (converted !== undefined) return converted;
  throw new StartupError(`${path} has a key of type ${key.asymmetricKeyType}; use ${USABLE}.`);
}

function privateKeyIn(path: string): StartupError {
  return new StartupError(`${path} holds a private key: give Dunlin only the public one.`);
}

function attempt<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}
