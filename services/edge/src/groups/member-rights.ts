import type { Access } from "@dunlin/access";
import type { GroupName, Principal } from "@dunlin/wire";
import { filterAsWritten } from "../tenants/filters.ts";
import { Rights } from "../tenants/rights.ts";

/** A member that may no longer subscribe to its group stays in it, and is passed over. */
export class MemberRights {
  private readonly rights: Rights;
  private isAllowed = false;

  constructor(
    private readonly access: Access,
    { identity, clientId }: Principal,
    private readonly group: GroupName,
  ) {
    this.rights = new Rights(access, identity, clientId);
    this.reload();
  }

  reload(): void {
    const { tenant, shareName, filter } = this.group;
    this.rights.reload();
    this.isAllowed = [filter, filterAsWritten(this.access.tenant(tenant), filter)].some((each) =>
      this.rights.maySubscribe(`$share/${shareName}/${each}`),
    );
  }

  mayReceive(topic: string): boolean {
    return this.isAllowed && this.rights.mayReceive(topic);
  }
}
