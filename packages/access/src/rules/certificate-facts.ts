// What policies can read of a client's certificate.
import { hash, type X509Certificate } from "node:crypto";
import { AsnConvert } from "@peculiar/asn1-schema";
import { type GeneralName, GeneralNames } from "@peculiar/asn1-x509";
import { AccessRefusal, type CertificateFacts } from "../access.ts";
import { extensionsOf } from "../files/x509.ts";

/** AWS ignores any more of one field. */
const VALUES_MAX = 5;
/** The facts are in each record of the client's session, and in each of its routes. */
const CHARACTERS_MAX = 4096;

/** The parts of a name, as AWS calls them and as OpenSSL does. */
const NAME_PARTS = {
  DistinguishedNameQualifier: "dnQualifier",
  Country: "C",
  Organization: "O",
  OrganizationalUnit: "OU",
  State: "ST",
  CommonName: "CN",
  SerialNumber: "serialNumber",
  Title: "title",
  Surname: "SN",
  GivenName: "GN",
  Initials: "initials",
  Pseudonym: "pseudonym",
  GenerationQualifier: "generationQualifier",
};

const ALTERNATIVE_NAMES: Record<string, [string, (name: GeneralName) => string | undefined]> = {
  RFC822Name: ["email", (name) => name.rfc822Name],
  DNSName: ["DNS", (name) => name.dNSName],
  UniformResourceIdentifier: ["URI", (name) => name.uniformResourceIdentifier],
  IPAddress: ["IP", (name) => name.iPAddress],
  DirectoryName: ["DirName", directoryNameOf],
};

/** With the identifier of the extension that holds its alternative names, in DER. */
const PARTIES = [
  ["Subject", "551d11"],
  ["Issuer", "551d12"],
] as const;

/** The name of each fact, by what follows `iot:Certificate.` in a policy. */
export const CERTIFICATE_FIELDS: ReadonlyMap<string, string> = new Map([
  ["SerialNumber", "serial"],
  ...PARTIES.flatMap(([party]) =>
    [
      ...Object.entries(NAME_PARTS),
      ...Object.entries(ALTERNATIVE_NAMES).map(([key, [fact]]) => [`AlternativeName.${key}`, fact]),
    ].map(([key, fact]) => [`${party}.${key}`, `${party.toLowerCase()}.${fact}`] as const),
  ),
]);

/** Throws an AccessRefusal rather than leave out a fact, which a Deny may depend on. */
export function certificateFacts(certificate: X509Certificate): CertificateFacts {
  let facts: CertificateFacts;
  try {
    facts = readFacts(certificate);
  } catch {
    // OpenSSL takes some encodings that DER forbids.
    throw new AccessRefusal("not-authorized", "the names in the certificate cannot be read");
  }
  if (Object.values(facts).flat().join("").length <= CHARACTERS_MAX) return facts;
  const cause = `the names in the certificate have more than ${CHARACTERS_MAX} characters`;
  throw new AccessRefusal("not-authorized", cause);
}

function readFacts(certificate: X509Certificate): CertificateFacts {
  const facts: Record<string, string[]> = {
    id: [hash("sha256", certificate.raw)],
    serial: [certificate.serialNumber.replace(/\w+/, (hex) => `${BigInt(`0x${hex}`)}`)],
  };
  const add = (fact: string, values: (string | undefined)[]): void => {
    const present = values.filter((value) => value !== undefined);
    if (present.length > 0) facts[fact] = present.slice(0, VALUES_MAX);
  };
  const parsed = certificate.toLegacyObject();
  const extensions = extensionsOf(certificate);
  for (const [title, extension] of PARTIES) {
    const party = title.toLowerCase() as Lowercase<typeof title>;
    const name: Partial<Record<string, string | string[]>> = { ...parsed[party] };
    for (const part of Object.values(NAME_PARTS)) add(`${party}.${part}`, [name[part]].flat());
    const bytes = extensions.get(extension);
    if (bytes === undefined) continue;
    const names = [...AsnConvert.parse(bytes, GeneralNames)];
    for (const [fact, read] of Object.values(ALTERNATIVE_NAMES)) {
      add(`${party}.${fact}`, names.map(read));
    }
  }
  return facts;
}

const DIRECTORY_PARTS: Partial<Record<string, string>> = {
  "2.5.4.3": "CN",
  "2.5.4.6": "C",
  "2.5.4.7": "L",
  "2.5.4.8": "ST",
  "2.5.4.10": "O",
  "2.5.4.11": "OU",
};

/** Such as `O=Acme,CN=pump`, in the certificate's order. */
function directoryNameOf({ directoryName }: GeneralName): string | undefined {
  const parts = directoryName && [...directoryName].flatMap((set) => [...set]);
  return parts
    ?.map(({ type, value }) => `${DIRECTORY_PARTS[type] ?? type}=${value.toString()}`)
    .join();
}
