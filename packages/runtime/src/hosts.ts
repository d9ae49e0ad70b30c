import { checkServerIdentity } from "node:tls";

/** Without the brackets that a URL puts around an IPv6 address. */
export function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[(.*)\]$/, "$1");
}

/**
 * A `checkServerIdentity` for the NATS library. For a server that is named by its IP address, that
 * library asks about the name "localhost", so the certificate may then be for any of the URLs' hosts.
 */
export function natsIdentityCheck(urls: readonly URL[]): typeof checkServerIdentity {
  const hosts = urls.map(hostOf);
  return (name, certificate) => {
    const names = name === "localhost" ? hosts : [name];
    const problems = names.map((each) => checkServerIdentity(each, certificate));
    return problems.includes(undefined) ? undefined : problems[0];
  };
}
