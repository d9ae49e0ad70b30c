import type { ConnectionFacts, Credentials } from "../access.ts";

/** As in DNS. TLS would carry a longer one. */
const DOMAIN_LENGTH_MAX = 253;

/** What policies can read of how a client connected. */
export function connectionFacts(credentials: Omit<Credentials, "clientId">): ConnectionFacts {
  const { address, domain, isSecure, isPersistent, willTopic } = credentials;
  return {
    // A socket that takes both families gives an IPv4 address in IPv6's form.
    address: address?.replace(/^::ffff:(?=\d+\.)/i, ""),
    domain: domain?.slice(0, DOMAIN_LENGTH_MAX).toLowerCase(),
    isSecure,
    isPersistent,
    willTopic,
  };
}
