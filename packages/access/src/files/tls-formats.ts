// Certificates, keys and revocation lists, from a file in PEM or DER.
import { createPrivateKey, X509Certificate, type KeyObject } from "node:crypto";
import { StartupError } from "@dunlin/runtime";
import { pemBlocks } from "./pem.ts";
import { faultAt, readFileBytes, toTextFile } from "./text-file.ts";
import { derElements, fieldsOf, RevocationList } from "./x509.ts";

const FILE_BYTES_MAX = 16 * 1024 * 1024;

interface Kind<T> {
  readonly name: string;
  /** How its PEM label ends. */
  readonly label: string;
  fromPem(pem: string): T;
  fromDer(der: Buffer): T;
  /** The `openssl` command that rewrites one, and the options that take one out of PKCS#12. */
  readonly tool: string;
  readonly pkcs12Options?: string;
}

export const CERTIFICATE: Kind<X509Certificate> = {
  name: "certificate",
  label: "CERTIFICATE",
  fromPem: (pem) => new X509Certificate(pem),
  fromDer: (der) => new X509Certificate(der),
  tool: "x509",
  pkcs12Options: "-nokeys",
};

export const PRIVATE_KEY: Kind<KeyObject> = {
  name: "private key",
  label: "PRIVATE KEY",
  // Given no passphrase at all, OpenSSL would ask the terminal for one.
  fromPem: (key) => createPrivateKey({ key, passphrase: "" }),
  fromDer: (key) => createPrivateKey({ key, format: "der", type: keyFormOf(key) }),
  tool: "pkey",
  pkcs12Options: "-nocerts -nodes",
};

export const REVOCATION_LIST: Kind<RevocationList> = {
  name: "revocation list",
  label: "X509 CRL",
  fromPem: (pem) => new RevocationList(Buffer.from(pem.replace(/^-----.*/gm, ""), "base64")),
  fromDer: (der) => new RevocationList(der),
  tool: "crl",
};

/** How each binary format starts, in hexadecimal. */
const SEQUENCE = "^30(?:[0-7].|80|81..|82.{4}|83.{6}|84.{8})";
const PKCS12 = new RegExp(`${SEQUENCE}020103`);
const PKCS7 = new RegExp(`${SEQUENCE}06092a864886f70d010702`);
const DER = new RegExp(`${SEQUENCE}(?:30|0201)`);
const JAVA_KEY_STORE = /^(?:feedfeed|cececece)/;

/** At least one. Throws a StartupError that says what else the file is, and how to convert it. */
export function readAll<T>(path: string, kind: Kind<T>): T[] {
  const bytes = readFileBytes(path, FILE_BYTES_MAX);
  const start = bytes.toString("hex", 0, 20);
  if (PKCS12.test(start)) {
    const { pkcs12Options: options } = kind;
    if (options === undefined) throw new StartupError(`${path} is PKCS#12, not a ${kind.name}.`);
    throw convertible(path, "PKCS#12", `openssl pkcs12 -in ${path} ${options} -out FILE.pem`);
  }
  if (PKCS7.test(start)) throw pkcs7(path, "der");
  if (JAVA_KEY_STORE.test(start)) {
    const command = `keytool -importkeystore -srckeystore ${path} -destkeystore FILE.p12`;
    throw convertible(path, "a Java key store", `${command}, then openssl pkcs12`);
  }
  return DER.test(start) ? readDer(path, bytes, kind) : readPem(path, bytes, kind);
}

/** Node must be told. What follows the version is an integer, an octet string or a sequence. */
function keyFormOf(der: Buffer): "pkcs1" | "sec1" | "pkcs8" {
  const tag = fieldsOf(der)[1]?.bytes[0];
  if (tag === 0x02) return "pkcs1";
  return tag === 0x04 ? "sec1" : "pkcs8";
}

function readDer<T>(path: string, bytes: Buffer, kind: Kind<T>): T[] {
  try {
    return [...derElements(bytes)].map((element) => kind.fromDer(element.bytes));
  } catch (cause) {
    const command = `openssl ${kind.tool} -inform der -in ${path} -out FILE.pem`;
    throw new StartupError(
      `${path} is DER, but is damaged, encrypted or not a ${kind.name}. ` +
        `If it is one, convert it to PEM: ${command}`,
      { cause },
    );
  }
}

function readPem<T>(path: string, bytes: Buffer, kind: Kind<T>): T[] {
  const all = pemBlocks(toTextFile(path, bytes));
  if (all.some(({ label }) => label === "PKCS7")) throw pkcs7(path, "pem");
  const blocks = all.filter(({ label }) => label.endsWith(kind.label));
  if (blocks.length === 0) {
    const found = all[0] ? `, only "BEGIN ${all[0].label}"` : "";
    throw new StartupError(`${path} has no "BEGIN ${kind.label}" line${found}.`);
  }
  return blocks.map(({ pem, line }) => {
    try {
      return kind.fromPem(pem);
    } catch {
      const cure = `has a passphrase; remove it with openssl pkey -in ${path} -out FILE.pem`;
      const cause = pem.includes("ENCRYPTED") ? cure : "is damaged";
      throw faultAt(path, line, `this ${kind.name} ${cause}`);
    }
  });
}

function pkcs7(path: string, form: "der" | "pem"): StartupError {
  const command = `openssl pkcs7 -inform ${form} -in ${path} -print_certs -out FILE.pem`;
  return convertible(path, "PKCS#7", command);
}

function convertible(path: string, format: string, command: string): StartupError {
  return new StartupError(`${path} is ${format}. Convert it to PEM: ${command}`);
}
