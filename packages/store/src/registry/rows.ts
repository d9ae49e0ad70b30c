// What the registry's table holds. A device and the rows of its certificates change in one commit.
import type { Ban, Device } from "@dunlin/access";
import type { Row } from "./pages.ts";

/** A ban, by what it bans. A certificate's row has its device's name. A device, by its name. */
export const PREFIXES = { ban: "b/", certificate: "c/", device: "d/" } as const;

export const rowKeys = {
  ban: ({ kind, value, tenant }: Pick<Ban, "kind" | "value" | "tenant">) =>
    PREFIXES.ban + JSON.stringify([kind, value, tenant ?? ""]),
  certificate: (fingerprint: string) => PREFIXES.certificate + fingerprint,
  device: (name: string) => PREFIXES.device + name,
} as const;

/** The same device is always the same text, with nothing in it that is empty or the default. */
export function encodeDevice(device: Device): string {
  const { tenant, type, messageRateMax, byteRateMax } = device;
  const listed = (list: string[] = []): string[] | undefined =>
    list.length === 0 ? undefined : [...new Set(list)];
  const attributes = Object.entries(device.attributes ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  return JSON.stringify({
    tenant,
    isEnabled: device.isEnabled === false ? false : undefined,
    type,
    certificates: listed(device.certificates),
    passwordHashes: listed(device.passwordHashes),
    policies: listed(device.policies),
    attributes: attributes.length === 0 ? undefined : Object.fromEntries(attributes),
    messageRateMax,
    byteRateMax,
    hasYieldingName: device.hasYieldingName === true ? true : undefined,
    yieldingCertificates: listed(device.yieldingCertificates),
  });
}

/** It was validated when it was written, and its page has a checksum. */
export function decodeDevice([key, value]: Row): Device {
  return {
    name: key.slice(PREFIXES.device.length),
    ...(JSON.parse(value) as Omit<Device, "name">),
  };
}

export function decodeBan([, value]: Row): Ban {
  return JSON.parse(value) as Ban;
}
