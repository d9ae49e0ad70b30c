export {
  AccessRefusal,
  type Action,
  type Credentials,
  type Identity,
  type Login,
  type Permits,
  type TenantSettings,
  type Thing,
  userOf,
} from "./access.ts";
export { CERTIFICATE, readAll } from "./files/tls-formats.ts";
export { type Ban, BAN_KINDS, type BanKind, Bans, banSchema, banValueOf } from "./registry/bans.ts";
export * from "./registry/device.ts";
export type { DeviceSource } from "./registry/devices.ts";
export { generatePassword, passwordIdOf } from "./registry/generated-password.ts";
export type { Access } from "./access-service.ts";
export { ConfiguredAccess } from "./configured-access.ts";
export { toBytes } from "./files/byte-size.ts";
export { toSeconds } from "./files/duration.ts";
export { Reloading, type Source } from "./files/reloading.ts";
export * from "./files/secrets.ts";
export * from "./files/text-file.ts";
export * from "./files/document.ts";
export {
  hashPassword,
  ITERATIONS,
  ITERATIONS_MAX,
  parsePasswordFile,
  usernameProblem,
} from "./identity/password-file.ts";
export type { AccessOptions, Secret } from "./options.ts";
export { DEFAULT_TENANT, TENANT_NAME } from "./tenants.ts";
export * from "./files/tls-files.ts";
