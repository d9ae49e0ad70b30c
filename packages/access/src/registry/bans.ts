import { z } from "zod";
import { isIpv4, networkOf, parseAddress, parseRange, rangeText } from "./addresses.ts";
import { toFingerprint } from "./device.ts";

export const BAN_KINDS = ["client", "user", "address", "certificate"] as const;
export type BanKind = (typeof BAN_KINDS)[number];

export const banSchema = z.object({
  kind: z.enum(BAN_KINDS),
  value: z.string(),
  tenant: z.string().optional().describe("Absent if it holds in every tenant."),
  reason: z.string().optional(),
  atMs: z.number(),
  untilMs: z.number().optional().describe("Absent if it holds until it is removed."),
});
export type Ban = z.infer<typeof banSchema>;

/** What is known of a client. Before it has been authenticated, that is neither tenant nor user. */
export interface Suspect {
  readonly clientId: string;
  readonly address?: string | undefined;
  readonly fingerprint?: string | undefined;
}

/** The value as a ban has it. Undefined if it is not one of that kind. */
export function banValueOf(kind: BanKind, text: string): string | undefined {
  if (kind === "certificate") return toFingerprint(text);
  if (kind !== "address") return text;
  const range = parseRange(text);
  return range && rangeText(range);
}

/** All the bans of the cluster. A check costs the same however many there are. */
export class Bans {
  /** Rejects with an AccessRefusal if the bans cannot be read. Unset once they have been. */
  whenRead: (() => Promise<void>) | undefined;
  #byValue = new Map<string, Ban[]>();
  /** Of the ranges that are banned. */
  #prefixLengths = new Set<number>();

  replace(bans: readonly Ban[]): void {
    [this.#byValue, this.#prefixLengths] = [new Map<string, Ban[]>(), new Set<number>()];
    for (const ban of bans) {
      const range = ban.kind === "address" ? parseRange(ban.value) : undefined;
      if (range) this.#prefixLengths.add(range.bits);
      const key = range ? keyOf(range.address, range.bits) : `${ban.kind} ${ban.value}`;
      this.#byValue.set(key, [...(this.#byValue.get(key) ?? []), ban]);
    }
  }

  has({ clientId, address, fingerprint }: Suspect, tenant?: string, user?: string): boolean {
    if (this.#byValue.size === 0) return false;
    const holds = (key: string): boolean =>
      this.#byValue
        .get(key)
        ?.some(
          (ban) => (ban.tenant ?? tenant) === tenant && Date.now() < (ban.untilMs ?? Infinity),
        ) ?? false;
    if (holds(`client ${clientId}`) || holds(`certificate ${fingerprint}`)) return true;
    if (user !== undefined && holds(`user ${user}`)) return true;
    const from = this.#prefixLengths.size > 0 ? parseAddress(address ?? "") : undefined;
    if (from === undefined) return false;
    // A range of IPv6 never takes in IPv4.
    const lengths = [...this.#prefixLengths].filter((bits) => bits >= 96 || !isIpv4(from));
    return lengths.some((bits) => holds(keyOf(networkOf(from, bits), bits)));
  }
}

/** Text, since V8 hashes a large integer by its low bits, which in a range are all zero. */
function keyOf(network: bigint, bits: number): string {
  return `address ${network.toString(16)}/${bits}`;
}
