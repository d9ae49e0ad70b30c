// TLS on the admin port, for the process that serves it and for the commands that call it.
import { X509Certificate } from "node:crypto";
import { checkCertificateDates, readTlsFiles, type Source, type TlsPems } from "@dunlin/access";
import type { Trust } from "@dunlin/admin";
import type { Settings } from "../settings/schema.ts";

export function adminScheme(settings: Settings): "http" | "https" {
  return settings["admin-tls-cert"] === undefined ? "http" : "https";
}

/** Undefined if the port has no TLS. */
export function adminTlsFiles(settings: Settings): Source<TlsPems> | undefined {
  const { "admin-tls-cert": cert, "admin-tls-key": key } = settings;
  if (cert === undefined || key === undefined) return undefined;
  const load = (): TlsPems => {
    const pems = readTlsFiles({ cert, key });
    checkCertificateDates(cert);
    return pems;
  };
  return { setting: "admin-tls-cert", paths: () => [cert, key], load };
}

/**
 * Beside a broker, a command calls a loopback address, which no real certificate names. So it
 * accepts the very certificate that the broker's settings name, and no other.
 */
export function trustInOwnPort(settings: Settings): Trust | undefined {
  const cert = settings["admin-tls-cert"];
  if (cert === undefined) return undefined;
  const chain = readTlsFiles({ ca: cert }).ca!;
  const { raw } = new X509Certificate(chain[0]!);
  return {
    ca: chain,
    allowPartialTrustChain: true,
    checkServerIdentity: (_, shown) =>
      shown.raw.equals(raw) ? undefined : new Error("its certificate is not admin-tls-cert"),
  };
}

/** For a port that is called by the name in its certificate. */
export function trustInAuthorities(settings: Settings): Trust | undefined {
  const ca = settings["admin-tls-ca"];
  return ca === undefined ? undefined : { ca: readTlsFiles({ ca }).ca };
}
