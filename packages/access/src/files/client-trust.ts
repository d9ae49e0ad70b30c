// OpenSSL judges a client's certificate once, in a full handshake. This judges it again: for a
// resumed session, and for as long as the connection lasts.
import { createHash, hash, type X509Certificate } from "node:crypto";
import { issuerNameOf, oneLine, type RevocationList, serialOf } from "./x509.ts";

/** Past this, the issuer that was met longest ago is forgotten. */
const KNOWN_ISSUERS_MAX = 256;
const SENT_CERTIFICATES_MAX = 8;

/** An authority that signs clients' certificates. All its clients share one of these. */
interface Issuer {
  readonly certificate: X509Certificate;
  /** The authorities that its clients send along with their own certificates. */
  readonly sent: readonly X509Certificate[];
}

/** What a connection keeps of its client's certificate. */
export interface ClientChain {
  readonly serial: string;
  readonly validToMs: number;
  /**
   * A resumed session has only the client's own certificate. If we have never met its issuer, this
   * is the `revision` under which the session was verified.
   */
  readonly issuer: Issuer | string;
}

/** How a revocation list would name a certificate. It is hashed, since a name can have any length. */
interface Mention {
  readonly issuerHash: string;
  readonly serial: string;
}

/** Whether an issuer leads to a root, and what it has revoked. */
interface Standing {
  readonly problem: string | undefined;
  readonly lists: readonly RevocationList[];
  /** When it must be worked out again, because a certificate above it expires. */
  readonly validToMs: number;
}

const NO_ROOT = "its authority is no longer in tls-client-ca";

/** One version of the clients' authorities and their revocation lists. */
export class ClientTrust {
  /** Changes with the authorities and with what is revoked, but not when a list is only renewed. */
  readonly #revision: string;
  readonly #standings = new WeakMap<Issuer, Standing>();
  readonly #listsByAuthority = new WeakMap<X509Certificate, RevocationList[]>();
  readonly #listsByIssuerHash = new Map<string, RevocationList[]>();
  #known = new Map<string, Issuer>();

  constructor(
    private readonly authorities: readonly X509Certificate[],
    private readonly lists: readonly RevocationList[],
  ) {
    const digest = createHash("sha256");
    for (const { raw } of authorities) digest.update(raw);
    for (const { issuer, serials } of lists) digest.update(JSON.stringify([issuer, ...serials]));
    this.#revision = digest.digest("base64");
    for (const list of lists) {
      const key = hashOf(list.issuerName);
      this.#listsByIssuerHash.set(key, [...(this.#listsByIssuerHash.get(key) ?? []), list]);
    }
  }

  /** Takes over the issuers that an earlier version has met. */
  inherit(earlier: ClientTrust): void {
    this.#known = earlier.#known;
  }

  /** For a certificate that OpenSSL has verified against this version, now or in an earlier session. */
  chainOf(certificate: X509Certificate, nowMs: number): ClientChain {
    const issuer = this.#issuerOf(certificate, nowMs) ?? this.#revision;
    return { serial: serialOf(certificate), validToMs: Date.parse(certificate.validTo), issuer };
  }

  /** Why the certificate is not good under this version. A few lookups, once its issuer is judged. */
  problemOf({ serial, validToMs, issuer }: ClientChain, nowMs: number): string | undefined {
    if (nowMs > validToMs) return `the certificate with serial ${shown(serial)} has expired`;
    if (typeof issuer === "string") {
      if (issuer === this.#revision) return undefined;
      return `the certificate with serial ${shown(serial)} must be verified again`;
    }
    const { problem, lists } = this.#standingOf(issuer, nowMs);
    if (problem === undefined && !lists.some(({ serials }) => serials.has(serial)))
      return undefined;
    const name = `the certificate with serial ${shown(serial)} from ${quoted(issuer.certificate)}`;
    return problem === undefined ? `${name} is revoked` : `${name} is void: ${problem}`;
  }

  /** What a connection keeps of a certificate that OpenSSL could not verify, and of those sent with it. */
  mentionsOf(certificate: X509Certificate): Mention[] {
    return [certificate, ...sentWith(certificate)].map((each) => ({
      issuerHash: hashOf(issuerNameOf(each)),
      serial: serialOf(each),
    }));
  }

  /** By name alone: a client can leave out the authority whose key would check a list's signature. */
  revocationOf(mentions: readonly Mention[]): string | undefined {
    for (const { issuerHash, serial } of mentions) {
      const list = this.#listsByIssuerHash
        .get(issuerHash)
        ?.find((each) => each.serials.has(serial));
      if (list)
        return `the certificate with serial ${shown(serial)} from "${list.issuer}" is revoked`;
    }
    return undefined;
  }

  #issuerOf(certificate: X509Certificate, nowMs: number): Issuer | undefined {
    const sent = sentWith(certificate);
    let lapsed: Issuer | undefined;
    for (const issuer of this.#candidates(certificate, sent)) {
      const { problem } = this.#standingOf(issuer, nowMs);
      if (problem === undefined) return issuer;
      if (problem !== NO_ROOT) lapsed ??= issuer;
    }
    return lapsed;
  }

  *#candidates(certificate: X509Certificate, sent: X509Certificate[]): Generator<Issuer> {
    for (const signer of [...this.authorities, ...sent]) {
      // A self-signed client certificate may itself be listed as an authority.
      const isListed = signer.raw.equals(certificate.raw);
      if (isListed || isSignedBy(certificate, signer)) yield this.#shared(signer, sent);
    }
    for (const issuer of [...this.#known.values()]) {
      if (isSignedBy(certificate, issuer.certificate)) yield issuer;
    }
  }

  #shared(certificate: X509Certificate, sent: X509Certificate[]): Issuer {
    const key = [certificate, ...sent].map(({ fingerprint256 }) => fingerprint256).join();
    const issuer = this.#known.get(key) ?? { certificate, sent };
    this.#known.delete(key);
    this.#known.set(key, issuer);
    if (this.#known.size > KNOWN_ISSUERS_MAX) this.#known.delete(this.#known.keys().next().value!);
    return issuer;
  }

  #standingOf(issuer: Issuer, nowMs: number): Standing {
    let standing = this.#standings.get(issuer);
    if (standing === undefined || nowMs > standing.validToMs) {
      const { certificate, sent } = issuer;
      // By name and key, so that an authority's renewed certificate stands in for its old one.
      const isIssuer = ({ subject, publicKey }: X509Certificate): boolean =>
        subject === certificate.subject && publicKey.equals(certificate.publicKey);
      const unvisited = new Set([...this.authorities, ...sent]);
      const outcome = this.#pathToRoot(isIssuer, undefined, unvisited, nowMs);
      const lists = this.#listsOf(certificate);
      standing =
        typeof outcome === "string"
          ? { problem: outcome, lists, validToMs: Infinity }
          : { problem: undefined, lists, validToMs: outcome };
      this.#standings.set(issuer, standing);
    }
    return standing;
  }

  /** Until when some path from a fitting authority up to a root is good, or why none is. */
  #pathToRoot(
    fits: (authority: X509Certificate) => boolean,
    below: X509Certificate | undefined,
    unvisited: Set<X509Certificate>,
    nowMs: number,
  ): number | string {
    let problem = NO_ROOT;
    for (const authority of unvisited) {
      if (!fits(authority)) continue;
      const validToMs = Date.parse(authority.validTo);
      const isRoot = authority.subject === authority.issuer && this.authorities.includes(authority);
      const revoked = [below, isRoot ? authority : undefined].find(
        (each) =>
          each && this.#listsOf(authority).some(({ serials }) => serials.has(serialOf(each))),
      );
      if (revoked) problem = `${quoted(revoked)} is revoked`;
      else if (nowMs > validToMs) problem = `${quoted(authority)} has expired`;
      else if (isRoot) return validToMs;
      else {
        unvisited.delete(authority);
        const signed = (signer: X509Certificate): boolean => isSignedBy(authority, signer);
        const above = this.#pathToRoot(signed, authority, unvisited, nowMs);
        if (typeof above === "number") return Math.min(above, validToMs);
        if (above !== NO_ROOT) problem = above;
      }
    }
    return problem;
  }

  #listsOf(authority: X509Certificate): RevocationList[] {
    let lists = this.#listsByAuthority.get(authority);
    if (lists === undefined) {
      lists = this.lists.filter((list) => list.isFrom(authority));
      this.#listsByAuthority.set(authority, lists);
    }
    return lists;
  }
}

/** Node links these in the order in which they came, and has verified none of the links. */
function sentWith(certificate: X509Certificate): X509Certificate[] {
  const sent: X509Certificate[] = [];
  let next = certificate.issuerCertificate;
  for (; next && sent.length < SENT_CERTIFICATES_MAX; next = next.issuerCertificate)
    sent.push(next);
  return sent.filter(({ ca }) => ca);
}

function isSignedBy(certificate: X509Certificate, signer: X509Certificate): boolean {
  return certificate.checkIssued(signer) && certificate.verify(signer.publicKey);
}

const hashOf = (name: string): string => hash("sha256", name, "base64");

const quoted = ({ subject }: X509Certificate): string => `"${oneLine(subject)}"`;

/** As `openssl x509 -serial` prints it. */
const shown = (serial: string): string => serial.replace(/^00(?=.)/, "").toUpperCase();
