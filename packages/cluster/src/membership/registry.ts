import { z } from "zod";
import { Records, type Bucket } from "@dunlin/store";
import { keys, subjects, type MemberId } from "@dunlin/wire";
import type { Transport } from "../ports.ts";
import { EMPTY_ROSTER, membersOf, rosterSchema, withoutMember, type Roster } from "./roster.ts";

const leaseSchema = z.object({
  isAlive: z.boolean(),
  /** Makes each write differ from the last, so that its writer can recognise it. */
  renewals: z.number(),
});

export interface RosterVersion {
  readonly revision: number;
  readonly roster: Roster;
}

export async function readRoster(members: Bucket): Promise<RosterVersion> {
  const entry = await new Records(members, "roster", rosterSchema).get(keys.roster);
  return { revision: entry?.revision ?? 0, roster: entry?.value ?? EMPTY_ROSTER };
}

/** The members bucket: the roster, and a lease for each member. */
export class Registry {
  readonly leases: Records<z.infer<typeof leaseSchema>>;
  private readonly rosters: Records<Roster>;

  constructor(
    private readonly members: Bucket,
    private readonly transport: Transport,
  ) {
    this.leases = new Records(members, "lease", leaseSchema);
    this.rosters = new Records(members, "roster", rosterSchema);
  }

  read(): Promise<RosterVersion> {
    return readRoster(this.members);
  }

  async change(edit: (roster: Roster) => Roster): Promise<void> {
    for (;;) {
      const { revision, roster } = await this.read();
      const edited = edit(roster);
      if (edited === roster) return;
      if (await this.rosters.compareAndSet(keys.roster, edited, revision)) break;
    }
    // Only a hint: each member also reads the roster whenever it renews its lease.
    this.transport.publish(subjects.rosterChanged);
  }

  /** Ends a membership, unless its lease has moved on from `revision`. */
  async markDead(id: MemberId, revision: number): Promise<boolean> {
    const mark = { isAlive: false, renewals: 0 };
    const marked = await this.leases.compareAndSet(keys.lease(id), mark, revision);
    if (marked === undefined) return false;
    await this.change((roster) => withoutMember(roster, id));
    await this.members.erase(marked);
    return true;
  }

  /** A process that dies halfway through `markDead`, or joins too slowly, leaves a lease with no member. */
  async eraseStrayLeases(): Promise<void> {
    const found = await this.members.keys(keys.lease("*"));
    // Read second: a member is on the roster before it has a lease.
    const inUse = membersOf((await this.read()).roster).map(keys.lease);
    for (const key of found.filter((each) => !inUse.includes(each))) {
      const lease = await this.leases.get(key);
      if (lease !== undefined) await this.members.erase(lease.revision);
    }
  }

  /** Ends the membership of a process that is known to have stopped its work. */
  async remove(id: MemberId): Promise<void> {
    for (;;) {
      const lease = await this.leases.get(keys.lease(id));
      if (await this.markDead(id, lease?.revision ?? 0)) return;
    }
  }
}
