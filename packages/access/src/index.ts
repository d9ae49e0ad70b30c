export {
  type Access,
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
