// The endpoints for devices and bans.
import { z } from "zod";
import {
  BAN_KINDS,
  banSchema,
  CREDENTIALS_MAX,
  DEFAULT_TENANT,
  deviceFields,
  deviceSettings,
  namedDevice,
} from "@dunlin/access";
import type { Endpoint } from "../endpoint.ts";
import { count } from "../views/fields.ts";
import { pageOf } from "../views/index.ts";
import { done, paging } from "./fields.ts";

export const DEVICES_AT_ONCE_MAX = 5000;

const { name, fingerprint, attributeKey, rate } = deviceFields;
const tenant = deviceFields.tenant.default(DEFAULT_TENANT);

const deviceView = z.object({
  name: z.string(),
  tenant: z.string(),
  isEnabled: z.boolean(),
  type: z.string().optional(),
  certificates: z.array(z.string()).describe("SHA-256 fingerprints."),
  passwordIds: z.array(z.string()).describe("The oldest first."),
  policies: z.array(z.string()),
  attributes: z.record(z.string(), z.string()),
  messageRateMax: count.optional(),
  byteRateMax: count.optional(),
});
export type DeviceView = z.infer<typeof deviceView>;

const newPassword = {
  password: z.string().min(1).max(65_535).optional().describe("Only its hash is stored."),
  generatesPassword: z.boolean().default(false),
};
const withPassword = z.object({
  device: deviceView,
  password: z.string().optional().describe("The generated one. It cannot be shown again."),
});

/** What is absent stays as it is, and null removes a value. Removals come before additions. */
export const deviceChanges = z.strictObject({
  isEnabled: z.boolean().optional(),
  type: name.nullable().optional(),
  addCertificates: deviceSettings.shape.certificates,
  removeCertificates: z.array(fingerprint).max(CREDENTIALS_MAX).optional(),
  addPasswordHashes: deviceSettings.shape.passwordHashes,
  removePasswordIds: z.array(z.string().max(64)).max(CREDENTIALS_MAX).optional(),
  addPolicies: deviceSettings.shape.policies,
  removePolicies: deviceSettings.shape.policies,
  setAttributes: deviceSettings.shape.attributes,
  removeAttributes: z.array(attributeKey).max(100).optional(),
  messageRateMax: rate.nullable().optional(),
  byteRateMax: rate.nullable().optional(),
});
export type DeviceChanges = z.infer<typeof deviceChanges>;

export const deviceImport = z.strictObject({
  tenant,
  devices: z.array(namedDevice).min(1).max(DEVICES_AT_ONCE_MAX),
  existing: z
    .enum(["refuse", "skip", "replace"])
    .default("refuse")
    .describe("What to do with a device that is registered with other settings."),
  isDryRun: z.boolean().default(false).describe("Only look for problems."),
});

const imported = z.object({
  added: count,
  replaced: count,
  skipped: z.array(count).describe("The places of those that stay as they were."),
  problems: z
    .array(z.object({ index: count, problem: z.string() }))
    .describe("If there is one, nothing has changed."),
});
export type Imported = z.infer<typeof imported>;

const banName = {
  tenant: deviceFields.tenant.optional().describe("Absent for a ban in every tenant."),
  kind: z.enum(BAN_KINDS),
  value: z
    .string()
    .min(1)
    .max(1024)
    .describe("A client id, a user name, an address or range, or a SHA-256 fingerprint."),
};

const oneDevice = { scope: "tenant", request: z.strictObject({ tenant, name }) } as const;
const changeOfOne = { kind: "change", fields: ["name"] } as const;

export const registryEndpoints = {
  listDevices: {
    method: "GET",
    path: "/devices",
    summary: "Registered devices, by name. A page that is not the last may be short, or empty.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({
      tenant,
      search: z.string().default("").describe("Text that the name contains, in any case."),
      certificate: fingerprint.optional().describe("Only the device that has this one."),
      ...paging,
    }),
    response: pageOf(deviceView),
  },
  showDevice: {
    method: "GET",
    path: "/device",
    summary: "A registered device.",
    role: "viewer",
    audit: "refusals",
    ...oneDevice,
    response: deviceView,
  },
  addDevice: {
    method: "POST",
    path: "/devices",
    summary: "Registers a device. Its name is its user name, and is unique among all tenants.",
    role: "admin",
    scope: "tenant",
    audit: {
      kind: "change",
      fields: ["name", "certificates", "policies", "generatesPassword"],
      secrets: ["password", "passwordHashes", "attributes"],
    },
    request: z.strictObject({ tenant, ...namedDevice.shape, ...newPassword }),
    response: withPassword,
  },
  updateDevice: {
    method: "POST",
    path: "/device",
    summary: "Changes a device. A client whose certificate or password is removed is disconnected.",
    role: "admin",
    scope: "tenant",
    audit: {
      kind: "change",
      fields: [
        "name",
        "isEnabled",
        "type",
        "addCertificates",
        "removeCertificates",
        "generatesPassword",
        "removePasswordIds",
        "addPolicies",
        "removePolicies",
        "removeAttributes",
        "messageRateMax",
        "byteRateMax",
      ],
      secrets: ["password", "addPasswordHashes", "setAttributes"],
    },
    request: z.strictObject({ tenant, name, ...deviceChanges.shape, ...newPassword }),
    response: withPassword,
  },
  disableDevice: {
    method: "POST",
    path: "/device/disable",
    summary: "Disconnects a device and keeps it out. Its will is void, and its inbox gets nothing.",
    role: "operator",
    audit: changeOfOne,
    ...oneDevice,
    response: deviceView,
  },
  enableDevice: {
    method: "POST",
    path: "/device/enable",
    summary: "Lets a disabled device connect again.",
    role: "operator",
    audit: changeOfOne,
    ...oneDevice,
    response: deviceView,
  },
  deleteDevice: {
    method: "DELETE",
    path: "/device",
    summary: "Removes a device from the registry, and disconnects it.",
    role: "admin",
    audit: changeOfOne,
    ...oneDevice,
    response: done,
  },
  importDevices: {
    method: "POST",
    path: "/devices/import",
    summary: "Registers many devices: all of them, or none.",
    role: "admin",
    scope: "tenant",
    audit: { kind: "change", fields: ["devices.name", "existing"] },
    request: deviceImport,
    response: imported,
  },
  exportDevices: {
    method: "GET",
    path: "/devices/export",
    summary: "Devices as `importDevices` takes them, with the hashes of their passwords.",
    role: "admin",
    scope: "tenant",
    audit: { kind: "export", fields: ["after"] },
    request: z.strictObject({ tenant, ...paging }),
    response: pageOf(namedDevice),
  },
  listBans: {
    method: "GET",
    path: "/bans",
    summary: "The bans in force: all of them, or those that were made for one tenant.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({ tenant: deviceFields.tenant.optional(), ...paging }),
    response: pageOf(banSchema),
  },
  addBan: {
    method: "POST",
    path: "/bans",
    summary: "Disconnects the clients that match, and refuses them. It replaces a ban of the same.",
    role: "operator",
    scope: "tenant",
    audit: { kind: "change", fields: ["kind", "value", "seconds", "reason"] },
    request: z.strictObject({
      ...banName,
      seconds: z.number().positive().max(1e10).optional().describe("Absent: until it is removed."),
      reason: z.string().max(256).optional().describe("For operators. The client is not told."),
    }),
    response: banSchema,
  },
  removeBan: {
    method: "DELETE",
    path: "/ban",
    summary: "Lifts a ban.",
    role: "operator",
    scope: "tenant",
    audit: { kind: "change", fields: ["kind", "value"] },
    request: z.strictObject(banName),
    response: done,
  },
} as const satisfies Record<string, Endpoint>;
