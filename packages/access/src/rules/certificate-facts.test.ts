import "reflect-metadata";
import { webcrypto, X509Certificate } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { expect, test } from "vitest";
import { certificateFacts } from "./certificate-facts.ts";
import { connectionFacts } from "./connection-facts.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);

async function certificateOf(subject: x509.JsonName, extensions: x509.Extension[] = []) {
  const { rawData } = await x509.X509CertificateGenerator.create({
    serialNumber: "0100000000000000ff",
    subject: new x509.Name(subject),
    issuer: "O=Maker",
    publicKey: keys.publicKey,
    signingKey: keys.privateKey,
    signingAlgorithm: ALGORITHM,
    extensions,
  });
  return new X509Certificate(Buffer.from(rawData));
}

test("a certificate's names are read as they are written, five of each at most", async () => {
  const alternatives = new x509.SubjectAlternativeNameExtension([
    ...[..."abcdef"].map((value) => ({ type: "dns" as const, value })),
    { type: "email", value: "a@example.com" },
    { type: "url", value: "urn:a, DNS:b" },
    { type: "ip", value: "192.0.2.1" },
    { type: "dn", value: "O=Acme, CN=pump" },
  ]);
  const ofIssuer = new x509.IssuerAlternativeNameExtension([{ type: "dns", value: "ca.example" }]);
  // The qualifier, serial number, title, surname, given name, initials, pseudonym and generation.
  const others = [46, 5, 12, 4, 42, 43, 65, 44].map((id) => ({ [`2.5.4.${id}`]: [`v${id}`] }));
  const subject = [
    { O: ["Bodø, Inc."] },
    { CN: ["pump"] },
    { CN: ["admin"] },
    { L: ["x"] },
    ...others,
  ];
  const certificate = await certificateOf(subject as x509.JsonName, [alternatives, ofIssuer]);
  expect(certificateFacts(certificate)).toEqual({
    id: [certificate.fingerprint256.replaceAll(":", "").toLowerCase()],
    serial: [`${2n ** 64n + 255n}`],
    "subject.O": ["Bodø, Inc."],
    "subject.CN": ["pump", "admin"],
    "subject.dnQualifier": ["v46"],
    "subject.serialNumber": ["v5"],
    "subject.title": ["v12"],
    "subject.SN": ["v4"],
    "subject.GN": ["v42"],
    "subject.initials": ["v43"],
    "subject.pseudonym": ["v65"],
    "subject.generationQualifier": ["v44"],
    "subject.DNS": [..."abcde"],
    "subject.email": ["a@example.com"],
    "subject.URI": ["urn:a, DNS:b"],
    "subject.IP": ["192.0.2.1"],
    "subject.DirName": ["O=Acme,CN=pump"],
    "issuer.O": ["Maker"],
    "issuer.DNS": ["ca.example"],
  });
});

test("one with no subject has its other facts", async () => {
  expect(Object.keys(certificateFacts(await certificateOf([])))).toEqual([
    "id",
    "serial",
    "issuer.O",
  ]);
});

test("one whose names are too long, or cannot be read, is refused", async () => {
  const long = await certificateOf([{ O: ["x".repeat(5000)] }]);
  expect(() => certificateFacts(long)).toThrow("more than 4096 characters");
  const damaged = await certificateOf(
    [],
    [new x509.Extension("2.5.29.18", false, Buffer.of(0x30, 5))],
  );
  expect(() => certificateFacts(damaged)).toThrow("cannot be read");
});

test("an address and a domain have one spelling", () => {
  expect(connectionFacts({ address: "::ffff:192.0.2.1", domain: "IoT.Example" })).toEqual({
    address: "192.0.2.1",
    domain: "iot.example",
  });
});
