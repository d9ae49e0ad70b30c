/** What one tenant has stored in a partition. A message that waits in many inboxes counts once. */
export class Account {
  inboxBytes = 0;
  retainedBytes = 0;
  /** Its inboxes and retained topics. */
  holderCount = 0;

  constructor(readonly tenant: string) {}
}

/** The accounts of the tenants that have an inbox or a retained topic in a partition. */
export class Accounts {
  readonly byTenant = new Map<string, Account>();

  /** For a new inbox or retained topic, which must `close` it in the end. */
  open(tenant: string): Account {
    let account = this.byTenant.get(tenant);
    if (account === undefined) this.byTenant.set(tenant, (account = new Account(tenant)));
    account.holderCount++;
    return account;
  }

  close(account: Account): void {
    if (--account.holderCount === 0) this.byTenant.delete(account.tenant);
  }
}
