/**
 * Whether a subject is Dunlin's own, or one of NATS's: `$JS`, `$KV`, `$SYS` and the like, a client's
 * `_INBOX`, or the `_R_` and `_GR_` by which replies cross accounts and gateways.
 */
export function isReservedSubject(subject: string): boolean {
  return /^(\$|_[A-Z]|dunlin(\.|$))/.test(subject);
}
