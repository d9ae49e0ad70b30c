import type { Access } from "@dunlin/access";
import type { Principal, Targets } from "@dunlin/wire";
import type { Denials } from "../observe/denials.ts";
import { WITHHELD_NAMED_MAX, type Drops } from "../observe/drops.ts";
import { Rights } from "../tenants/rights.ts";

const READS_AT_ONCE = 256;

/** The rights of persistent subscribers, wherever they are, so that nothing is stored in vain. */
export class StoredReaders {
  /** The keys belong to cached routes, and go with them. */
  private rights = new WeakMap<Principal, Rights>();

  constructor(
    private readonly access: Access,
    private readonly drops: Drops,
    private readonly denials: Denials,
  ) {}

  /** A stored subscription has its device's rights as they were, so the registry is asked for them. */
  async prepare(filters: Iterable<Targets>): Promise<void> {
    const reads: Promise<void>[] = [];
    for (const { inboxes = [], groups = [] } of filters) {
      const members = groups.flatMap(([, , , storedMembers]) => storedMembers);
      for (const { identity } of [...inboxes.map((target) => target[6]), ...members]) {
        const read = this.access.devices?.follow(identity);
        if (read !== undefined && reads.push(read) >= READS_AT_ONCE)
          await Promise.all(reads.splice(0));
      }
    }
    await Promise.all(reads);
  }

  mayReceive(principal: Principal, topic: string): boolean {
    return this.rightsOf(principal).mayReceive(topic);
  }

  /** Counts a message that was not stored for these subscribers, who may not read it. */
  countWithheld(principals: readonly Principal[], tenant: string, topic: string): void {
    for (const principal of principals.slice(0, WITHHELD_NAMED_MAX)) {
      const rights = this.rightsOf(principal);
      this.drops.count("not_authorized", rights);
      this.denials.log(rights, "receive", topic);
    }
    this.drops.countUnnamed(tenant, principals.length - WITHHELD_NAMED_MAX);
  }

  onRulesChanged(): void {
    this.rights = new WeakMap();
  }

  private rightsOf(principal: Principal): Rights {
    let rights = this.rights.get(principal);
    if (rights === undefined) {
      rights = new Rights(this.access, principal.identity, principal.clientId);
      this.rights.set(principal, rights);
    }
    return rights;
  }
}
