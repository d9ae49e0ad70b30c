import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import type { EdgeOptions } from "../options.ts";

export type WebPagePolicy = Pick<
  EdgeOptions,
  "allowedOrigins" | "anonymousReach" | "checksSecrets"
>;

const LOOPBACK_NAME = /^(localhost|.+\.localhost|127(\.\d+){3}|\[::1\])$/;

/**
 * Why a request needs a password or token of its own, if it does. Any web page can have its
 * visitor's browser send to any address, with the visitor's certificate, and browsers leave refusing
 * that to us.
 */
export function webPageProblem(
  headers: IncomingHttpHeaders,
  policy: WebPagePolicy,
): string | undefined {
  const { allowedOrigins, anonymousReach } = policy;
  const { origin, host } = headers;
  if (allowedOrigins.includes("*")) return undefined;
  if (origin !== undefined && !isAllowedOrigin(origin, host, policy)) {
    return "the origin is not in allowed-origins";
  }
  // A page's owner can point its name at 127.0.0.1, and then only the name gives it away.
  if (anonymousReach === "loopback" && host !== undefined) {
    const name = URL.parse(`http://${host}`)?.hostname ?? "";
    const isListed = allowedOrigins.some((each) => new URL(each).hostname === name);
    if (!LOOPBACK_NAME.test(name) && !isListed) return "the host is not in allowed-origins";
  }
  return undefined;
}

function isAllowedOrigin(origin: string, host: string | undefined, policy: WebPagePolicy): boolean {
  if (policy.allowedOrigins.includes(origin)) return true;
  const page = URL.parse(origin);
  if (page === null || !/^https?:$/.test(page.protocol)) return false;
  if (LOOPBACK_NAME.test(page.hostname)) return true;

  // Paho and others send the broker's own address. A page can too, if a stranger owns the name.
  if (page.host !== URL.parse(`${page.protocol}//${host}`)?.host) return false;
  const isPublicName = page.hostname.includes(".") && isIP(page.hostname) === 0;
  return policy.anonymousReach === "none" || !isPublicName;
}
