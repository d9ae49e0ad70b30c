// Files that are well formed, and with which handshakes would fail all the same.
import type { X509Certificate } from "node:crypto";
import { oneLine, RevocationList } from "./x509.ts";

/** A file that was made a moment ago may be dated by a clock that is ahead of ours. */
const CLOCK_SKEW_MS = 5 * 60_000;

type Item = X509Certificate | RevocationList;

interface Dated {
  readonly what: string;
  readonly validFromMs: number;
  readonly validToMs: number;
}

function dated(item: Item): Dated {
  if (item instanceof RevocationList) {
    const { issuer, validFromMs, validToMs } = item;
    return { what: `the revocation list of "${issuer}"`, validFromMs, validToMs };
  }
  const what = `the certificate of "${oneLine(item.subject)}"`;
  return { what, validFromMs: Date.parse(item.validFrom), validToMs: Date.parse(item.validTo) };
}

function lapseOf({ what, validFromMs, validToMs }: Dated, nowMs: number): string | undefined {
  const when = (ms: number): string => new Date(ms).toISOString().replace(".000", "");
  if (validToMs < nowMs) return `${what} expired at ${when(validToMs)}`;
  if (validFromMs > nowMs + CLOCK_SKEW_MS) return `${what} is not valid until ${when(validFromMs)}`;
  return undefined;
}

/** Each item together with its renewals: an old one that stands beside its renewal does no harm. */
function withRenewals(items: readonly Item[]): Dated[][] {
  const groups = new Map<string, Dated[]>();
  for (const item of items.map(dated)) {
    groups.set(item.what, [...(groups.get(item.what) ?? []), item]);
  }
  return [...groups.values()];
}

/** Infinite if nothing in the file expires. */
export function earliestExpiryMs(items: readonly Item[]): number {
  const latest = (group: Dated[]): number => Math.max(...group.map((each) => each.validToMs));
  return Math.min(...withRenewals(items).map(latest));
}

export function lapsedDates(items: readonly Item[], nowMs: number): string[] {
  return withRenewals(items).flatMap((group) => {
    const lapses = group.map((each) => lapseOf(each, nowMs));
    return lapses.includes(undefined) ? [] : [lapses.at(-1)!];
  });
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
