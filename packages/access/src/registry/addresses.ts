// Addresses as 128-bit numbers. One of IPv4 is its IPv4-mapped one, which is how a listener on "::" sees it.
import { isIP, SocketAddress } from "node:net";

const IPV4_MAPPED = 0xffffn << 32n;
const IPV4_OFFSET = 96;

export interface Range {
  readonly address: bigint;
  /** How many of its leading bits count. */
  readonly bits: number;
}

export function parseAddress(text: string): bigint | undefined {
  const address = text.split("%")[0]!;
  const family = isIP(address);
  if (family === 0) return undefined;
  if (family === 4) return IPV4_MAPPED | BigInt(`0x${hexOfIpv4(address)}`);
  const groups = address.replace(/[\d.]+\.\d+$/, (end) => hexOfIpv4(end).replace(/..../, "$&:"));
  const [before = "", after = ""] = groups
    .split("::")
    .map((half) => half.replace(/([^:]+):?/g, (_, group: string) => group.padStart(4, "0")));
  return BigInt(`0x${before.padEnd(32 - after.length, "0")}${after}`);
}

/** Of an address, or one with a prefix length, such as `10.0.0.0/8`. */
export function parseRange(text: string): Range | undefined {
  const [, given = "", length] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const address = parseAddress(given);
  const offset = isIP(given) === 4 ? IPV4_OFFSET : 0;
  const bits = length === undefined ? 128 : Number(length) + offset;
  if (address === undefined || bits > 128) return undefined;
  return { address: networkOf(address, bits), bits };
}

export function networkOf(address: bigint, bits: number): bigint {
  const rest = BigInt(128 - bits);
  return (address >> rest) << rest;
}

export function isIpv4(address: bigint): boolean {
  return networkOf(address, IPV4_OFFSET) === IPV4_MAPPED;
}

/** The one way in which a range is written. */
export function rangeText({ address, bits }: Range): string {
  const groups = address.toString(16).padStart(32, "0").match(/..../g)!;
  const text = new SocketAddress({ address: groups.join(":"), family: "ipv6" }).address;
  const [shown, length] = isIpv4(address)
    ? [text.replace("::ffff:", ""), bits - IPV4_OFFSET]
    : [text, bits];
  return bits === 128 ? shown : `${shown}/${length}`;
}

function hexOfIpv4(text: string): string {
  return Buffer.from(text.split(".").map(Number)).toString("hex");
}
