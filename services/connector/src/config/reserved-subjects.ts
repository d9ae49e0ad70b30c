/**
 * Whether a subject is Dunlin's own, or one of NATS's: `$JS`, `$KV`, `$SYS` and the like, a client's
 * `_INBOX`, or the `_R_` and `_GR_` by which replies cross accounts and gateways.
 * A stream that lists no subject has its name for one, and Dunlin's start with `dunlin_`.
 */
export function isReservedSubject(subject: string): boolean {
  return /^(\$|_[A-Z]|dunlin(\.|$|_\w*$))/.test(subject);
}
