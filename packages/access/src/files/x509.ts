// What Node does not read: revocation lists, and names in a form that can be compared.
import { verify, type X509Certificate } from "node:crypto";
import { AsnConvert, AsnParser } from "@peculiar/asn1-schema";
import { AlgorithmIdentifier, Name, TBSCertList } from "@peculiar/asn1-x509";
import { BaseBlock, fromBER, Sequence } from "asn1js";

const SEQUENCE = 0x30;
const TIMES = [0x17, 0x18];
const EXPLICIT_VERSION = 0xa0;
const EXPLICIT_EXTENSIONS = 0xa3;

/** The hash of each signature algorithm that needs no parameters: RSA, ECDSA, then EdDSA. */
const HASHES: Partial<Record<string, string | null>> = {
  "1.2.840.113549.1.1.5": "sha1",
  "1.2.840.113549.1.1.11": "sha256",
  "1.2.840.113549.1.1.12": "sha384",
  "1.2.840.113549.1.1.13": "sha512",
  "1.2.840.10045.4.3.2": "sha256",
  "1.2.840.10045.4.3.3": "sha384",
  "1.2.840.10045.4.3.4": "sha512",
  "1.3.101.112": null,
  "1.3.101.113": null,
};

const { idBlock, lenBlock } = new BaseBlock();

export interface DerElement {
  readonly bytes: Buffer;
  readonly content: Buffer;
}

/**
 * The elements that follow one another in `bytes`, not parsed any deeper. The library's tree of a
 * list with 50,000 entries takes 600 MB and five seconds to build.
 */
export function* derElements(bytes: Buffer): Generator<DerElement> {
  for (let at = 0; at < bytes.length;) {
    const lengthAt = idBlock.fromBER(bytes, at, bytes.length - at);
    const start = lengthAt < 0 ? -1 : lenBlock.fromBER(bytes, lengthAt, bytes.length - lengthAt);
    const end = start + lenBlock.length;
    if (start < 0 || end > bytes.length) throw new RangeError("a DER element is cut short");
    yield { bytes: bytes.subarray(at, end), content: bytes.subarray(start, end) };
    at = end;
  }
}

export function fieldsOf(sequence: Buffer): DerElement[] {
  const [whole] = derElements(sequence);
  return [...derElements(whole!.content)];
}

/** A list of the certificates that one authority has revoked. Making one throws if it is damaged. */
export class RevocationList {
  /** For people. */
  readonly issuer: string;
  readonly validFromMs: number;
  readonly validToMs: number;
  /** As `serialOf` gives them. */
  readonly serials = new Set<string>();
  /** As `issuerNameOf` gives it. */
  readonly issuerName: string;

  constructor(readonly raw: Buffer) {
    const fields = fieldsOf(fieldsOf(raw)[0]!.bytes);
    const next = fields[fields.findLastIndex(({ bytes }) => TIMES.includes(bytes[0]!)) + 1];
    const entries = next?.bytes[0] === SEQUENCE ? next : undefined;
    const value = fields
      .filter((each) => each !== entries)
      .map(({ bytes }) => fromBER(bytes).result);
    const { issuer, thisUpdate, nextUpdate } = AsnParser.fromASN(
      new Sequence({ value }),
      TBSCertList,
    );
    this.issuer = partsOf(issuer)
      .map(({ value }) => value)
      .join(", ");
    this.issuerName = comparable(issuer);
    this.validFromMs = thisUpdate.getTime().getTime();
    this.validToMs = nextUpdate?.getTime().getTime() ?? Infinity;
    for (const entry of entries ? derElements(entries.content) : []) {
      const [serial] = derElements(entry.content);
      this.serials.add(serial!.content.toString("hex"));
    }
  }

  /** By its signature too, since an authority that gets a new key often keeps its name. */
  isFrom(authority: X509Certificate): boolean {
    if (this.issuerName !== subjectOf(authority)) return false;
    const [signed, algorithm, signature] = fieldsOf(this.raw);
    const hash = HASHES[AsnConvert.parse(algorithm!.bytes, AlgorithmIdentifier).algorithm];
    if (hash === undefined) return true;
    try {
      return verify(hash, signed!.bytes, authority.publicKey, signature!.content.subarray(1));
    } catch {
      // The key is of another kind than the signature.
      return false;
    }
  }
}

/** The fields of a certificate from its serial number on. */
function certificateFields({ raw }: X509Certificate): DerElement[] {
  const fields = fieldsOf(fieldsOf(raw)[0]!.bytes);
  return fields[0]!.bytes[0] === EXPLICIT_VERSION ? fields.slice(1) : fields;
}

/** The bytes as they are signed, in hexadecimal. Node's `serialNumber` drops a leading zero. */
export function serialOf(certificate: X509Certificate): string {
  return certificateFields(certificate)[0]!.content.toString("hex");
}

/** The value of each extension, by the bytes of its identifier in hexadecimal. */
export function extensionsOf(certificate: X509Certificate): Map<string, Buffer> {
  const list = certificateFields(certificate).find(({ bytes }) => bytes[0] === EXPLICIT_EXTENSIONS);
  const extensions = list ? fieldsOf(list.content).map(({ bytes }) => fieldsOf(bytes)) : [];
  return new Map(
    extensions.map((each) => [each[0]!.content.toString("hex"), each.at(-1)!.content]),
  );
}

export function issuerNameOf(certificate: X509Certificate): string {
  return comparable(AsnConvert.parse(certificateFields(certificate)[2]!.bytes, Name));
}

const subjects = new WeakMap<X509Certificate, string>();

function subjectOf(certificate: X509Certificate): string {
  let subject = subjects.get(certificate);
  if (subject === undefined) {
    subject = comparable(AsnConvert.parse(certificateFields(certificate)[4]!.bytes, Name));
    subjects.set(certificate, subject);
  }
  return subject;
}

function partsOf(name: Name): { type: string; value: string }[] {
  return [...name].flatMap((set) =>
    [...set].map(({ type, value }) => ({ type, value: value.toString() })),
  );
}

/** As in OpenSSL, a name is the same whatever its case, its spacing and its type of string. */
function comparable(name: Name): string {
  const fold = (text: string): string => text.trim().replace(/\s+/g, " ").toLowerCase();
  return JSON.stringify(partsOf(name).map(({ type, value }) => [type, fold(value)]));
}

/** A certificate's subject or issuer on one line. Node gives none for an empty name. */
export function oneLine(name: string | undefined): string {
  return name?.replaceAll("\n", ", ") ?? "";
}
