// Files that are well formed, and with which handshakes would fail all the same.
import type { X509Certificate } from "node:crypto";
import { oneLine, type RevocationList } from "./x509.ts";

/** A file that was made a moment ago may be dated by a clock that is ahead of ours. */
const CLOCK_SKEW_MS = 5 * 60_000;

interface Dated {
  readonly what: string;
  readonly validFromMs: number;
  readonly validToMs: number;
}

function dated({ subject, validFrom, validTo }: X509Certificate): Dated {
  const what = `the certificate of "${oneLine(subject)}"`;
  return { what, validFromMs: Date.parse(validFrom), validToMs: Date.parse(validTo) };
}

function datedList({ issuer, validFromMs, validToMs }: RevocationList): Dated {
  return { what: `the revocation list of "${issuer}"`, validFromMs, validToMs };
}

function lapseOf({ what, validFromMs, validToMs }: Dated, nowMs: number): string | undefined {
  const when = (ms: number): string => new Date(ms).toISOString().replace(".000", "");
  if (validToMs < nowMs) return `${what} expired at ${when(validToMs)}`;
  if (validFromMs > nowMs + CLOCK_SKEW_MS) return `${what} is not valid until ${when(validFromMs)}`;
  return undefined;
}

/** The dates in one file. An old item that stands beside its renewal does no harm. */
export class Dates {
  /** Each item together with its renewals. */
  readonly #groups: Dated[][];

  private constructor(items: readonly Dated[]) {
    const groups = new Map<string, Dated[]>();
    for (const item of items) groups.set(item.what, [...(groups.get(item.what) ?? []), item]);
    this.#groups = [...groups.values()];
  }

  static ofCertificates(certificates: readonly X509Certificate[]): Dates {
    return new Dates(certificates.map(dated));
  }

  static ofLists(lists: readonly RevocationList[]): Dates {
    return new Dates(lists.map(datedList));
  }

  /** Infinite if nothing in the file expires. */
  get earliestExpiryMs(): number {
    const latest = (group: Dated[]): number => Math.max(...group.map((each) => each.validToMs));
    return Math.min(...this.#groups.map(latest));
  }

  lapses(nowMs: number): string[] {
    return this.#groups.flatMap((group) => {
      const lapses = group.map((each) => lapseOf(each, nowMs));
      return lapses.includes(undefined) ? [] : [lapses.at(-1)!];
    });
  }
}

export function isInDate(certificate: X509Certificate, nowMs: number): boolean {
  return lapseOf(dated(certificate), nowMs) === undefined;
}

/** Once it has any list, OpenSSL refuses every client under an authority that has none. */
export function missingLists(
  authorities: readonly X509Certificate[],
  lists: readonly RevocationList[],
  nowMs: number,
): string[] {
  return authorities
    .filter((each) => isInDate(each, nowMs) && !lists.some((list) => list.isFrom(each)))
    .map(({ subject }) => `there is no revocation list signed by "${oneLine(subject)}"`);
}
