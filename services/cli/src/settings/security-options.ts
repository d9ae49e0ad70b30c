import { readTextFile, readTlsFiles, type AccessOptions, type Secret } from "@dunlin/access";
import { Operators, type EdgeOptions } from "@dunlin/edge";
import type { NatsOptions } from "@dunlin/nats";
import { isLoopback, StartupError } from "@dunlin/runtime";
import type { Logger } from "@dunlin/telemetry";
import type { Settings } from "./schema.ts";
import {
  checkAdminToken,
  checkJwtSecret,
  readSecret,
  type RELOADED_SECRETS,
} from "./secret-files.ts";

function trustsCommonName(settings: Settings): boolean {
  return settings["tls-client-ca"] !== undefined && settings["tls-client-identity"] !== "none";
}

export function checksSecrets(settings: Settings): boolean {
  const others = settings["password-file"] ?? settings["mqtt-user"] ?? settings["auth-hook-url"];
  return settings["device-registry"] || (others ?? jwtKeys(settings)) !== undefined;
}

export function hasAuthentication(settings: Settings): boolean {
  return trustsCommonName(settings) || checksSecrets(settings);
}

export function anonymousReach(settings: Settings): EdgeOptions["anonymousReach"] {
  const isLocal = isLoopback(settings.host);
  const isAllowed = settings["allow-anonymous"] ?? (isLocal && !hasAuthentication(settings));
  if (!isAllowed) return "none";
  return isLocal ? "loopback" : "network";
}

function jwtKeys(settings: Settings): NonNullable<AccessOptions["jwt"]>["keys"] | undefined {
  const { "jwks-url": url, "jwt-key-file": file } = settings;
  if (url !== undefined) return { url };
  if (file !== undefined) return { file };
  const secret = secretOf(settings, "jwt-secret", checkJwtSecret);
  return secret === undefined ? undefined : { secret };
}

function secretOf(
  settings: Settings,
  name: (typeof RELOADED_SECRETS)[number],
  check?: (secret: string) => void,
): Secret | undefined {
  const path = settings[`${name}-file`];
  if (path === undefined || settings[name] === undefined) return settings[name];
  const read = (): string => {
    const secret = readSecret({ text: path, origin: `${name}-file` });
    check?.(secret);
    return secret;
  };
  return { path, read };
}

function userOf<T>(name?: string, password?: T): { name: string; password: T } | undefined {
  return name === undefined || password === undefined ? undefined : { name, password };
}

export function accessOptions(settings: Settings, log: Logger): AccessOptions {
  const keys = jwtKeys(settings);
  const url = settings["auth-hook-url"];
  const timeoutMs = Math.round(settings["auth-hook-timeout"] * 1000);
  return {
    allowsAnonymous: anonymousReach(settings) !== "none",
    trustsCommonName: trustsCommonName(settings),
    registry: settings["device-registry"]
      ? { trustsCertificates: settings["tls-client-identity"] !== "none" }
      : undefined,
    user: userOf(settings["mqtt-user"], secretOf(settings, "mqtt-password")),
    passwordFile: settings["password-file"],
    jwt: keys && {
      keys,
      issuer: settings["jwt-issuer"],
      audience: settings["jwt-audience"],
      usernameClaim: settings["jwt-username-claim"],
      tenantClaim: settings["jwt-tenant-claim"],
      policiesClaim: settings["jwt-policies-claim"],
    },
    hook: url === undefined ? undefined : { url, token: settings["auth-hook-token"], timeoutMs },
    aclFile: settings["acl-file"],
    policyFolder: settings["policy-dir"],
    tenantsFile: settings["tenants-file"],
    log,
  };
}

export function readOperators(settings: Settings, log: Logger, ownToken?: string): Operators {
  const adminToken = secretOf(settings, "admin-token", checkAdminToken);
  return new Operators({ adminToken, ownToken, operatorsFile: settings["operators-file"], log });
}

export function tlsOptions(settings: Settings): EdgeOptions["tls"] {
  const { "tls-cert": cert, "tls-key": key } = settings;
  if (cert === undefined || key === undefined) return undefined;
  return {
    cert,
    key,
    ca: settings["tls-client-ca"],
    crl: settings["tls-client-crl"],
    requiresClientCertificate: settings["tls-require-client-cert"],
  };
}

type NatsCredentials = Pick<NatsOptions, "natsToken" | "natsUser" | "natsCreds" | "natsTls">;

/** Reads the files once now, so that a bad one stops the start instead of looking like an outage. */
export function natsCredentials(settings: Settings): NatsCredentials {
  const { "nats-creds": creds, "nats-ca": ca, "nats-cert": cert, "nats-key": key } = settings;
  const natsCreds = creds === undefined ? undefined : () => readCreds(creds);
  const natsTls = (ca ?? cert) === undefined ? undefined : () => readTlsFiles({ ca, cert, key });
  natsCreds?.();
  natsTls?.();
  const natsUser = userOf(settings["nats-user"], settings["nats-password"]);
  return { natsToken: settings["nats-token"], natsUser, natsCreds, natsTls };
}

function readCreds(path: string): string {
  // The NATS client takes no space around its markers, and needs a line end after the last.
  const text = `${readTextFile(path)
    .text.replace(/\s*\n\s*/g, "\n")
    .trim()}\n`;
  if (/USER JWT-+\n\S+\n-+END.*USER NKEY SEED-+\nSU[A-Z2-7]{56}\n-+END/s.test(text)) return text;
  throw new StartupError(`${path}, named by --nats-creds, must hold a user's JWT and NKEY seed.`);
}
