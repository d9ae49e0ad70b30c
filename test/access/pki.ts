import "reflect-metadata";
import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { LOOPBACK } from "../support/ports.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const HOUR_MS = 3_600_000;

/** In PEM. */
export interface Pair {
  readonly cert: string;
  readonly key: string;
}

export interface Authority {
  readonly cert: string;
  /** Good for a client, and for a server on loopback. */
  issue(commonName: string, hoursLeft?: number, hoursOld?: number): Promise<Pair>;
  /** An intermediate authority under this one. */
  delegate(name: string): Promise<Authority>;
  /** Another certificate for the same name and key. */
  renew(hoursLeft: number): Promise<string>;
  /** A revocation list. */
  revoke(revoked?: { cert: string } | { cert: string }[], hoursLeft?: number): Promise<string>;
}

interface Signer {
  readonly issuer: string;
  readonly signingKey: webcrypto.CryptoKey;
  readonly keyId: x509.Extension;
}

const newKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
const inHours = (hours: number) => new Date(Date.now() + hours * HOUR_MS);
const basics = (hoursLeft: number, hoursOld = 2) => ({
  // With the first bit set, DER puts a zero byte before it.
  serialNumber: `81${randomBytes(8).toString("hex")}`,
  notBefore: inHours(-hoursOld),
  notAfter: inHours(hoursLeft),
  signingAlgorithm: ALGORITHM,
});

/** A certificate authority that lasts for one run. */
export async function createAuthority(name: string, parent?: Signer): Promise<Authority> {
  const keys = await newKeys();
  const keyId = await x509.AuthorityKeyIdentifierExtension.create(keys.publicKey);
  const signer = { issuer: `CN=${name}`, signingKey: keys.privateKey, keyId };
  const renew = async (hoursLeft: number) => {
    const certificate = await x509.X509CertificateGenerator.create({
      ...basics(hoursLeft),
      ...(parent ?? signer),
      subject: signer.issuer,
      publicKey: keys.publicKey,
      extensions: [
        new x509.BasicConstraintsExtension(true, undefined, true),
        await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
        (parent ?? signer).keyId,
      ],
    });
    return `${certificate.toString("pem")}\n`;
  };

  return {
    cert: await renew(1),
    renew,
    delegate: (name) => createAuthority(name, signer),

    async issue(commonName, hoursLeft = 1, hoursOld) {
      const { publicKey, privateKey } = await newKeys();
      const certificate = await x509.X509CertificateGenerator.create({
        ...basics(hoursLeft, hoursOld),
        ...signer,
        subject: new x509.Name([{ CN: [commonName] }]),
        publicKey,
        extensions: [
          new x509.SubjectAlternativeNameExtension([{ type: "ip", value: LOOPBACK }]),
          keyId,
        ],
      });
      const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" });
      return { cert: `${certificate.toString("pem")}\n`, key: key.toString() };
    },

    async revoke(revoked = [], hoursLeft = 1) {
      const list = await x509.X509CrlGenerator.create({
        ...signer,
        signingAlgorithm: ALGORITHM,
        extensions: [keyId],
        thisUpdate: inHours(-2),
        nextUpdate: inHours(hoursLeft),
        entries: [revoked]
          .flat()
          .map(({ cert }) => ({ serialNumber: new x509.X509Certificate(cert).serialNumber })),
      });
      return `${x509.PemConverter.encode(list.rawData, "X509 CRL")}\n`;
    },
  };
}
