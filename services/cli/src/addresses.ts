import { isIPv6 } from "node:net";

const loopbackOfAny: Partial<Record<string, string>> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

/** Where this machine reaches what is bound to `host`. */
export function reachableAt(host: string): string {
  return loopbackOfAny[host] ?? host;
}

export function urlOf(scheme: string, host: string, port: number): string {
  return `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** A browser sends a fragment to no server, and the console takes the token out of its address. */
export function consoleLink(base: string, token: string | undefined): string {
  return token === undefined ? `${base}/` : `${base}/#/?token=${encodeURIComponent(token)}`;
}
