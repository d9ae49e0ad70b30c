import { z } from "zod";
import { Records, type Bucket } from "@dunlin/store";
import { keys, subjects, type MemberId } from "@dunlin/wire";
import type { LeaseConnection, Transport } from "../ports.ts";
import {
  comebacksOf,
  EMPTY_ROSTER,
  membersOf,
  rosterSchema,
  withoutMember,
  type Roster,
} from "./roster.ts";

const leaseSchema = z.object({
  isAlive: z.boolean(),
  /** Makes each write differ from the last, so that its writer can recognise it. */
  renewals: z.number(),
  /** In the mark of a dead member: its comebacks, as the roster had them when it was last watched. */
  comebacks: z.number().optional(),
});

export type MemberPorts = Pick<LeaseConnection, "members" | "leases" | "transport">;

export interface RosterVersion {
  readonly revision: number;
  readonly roster: Roster;
}

export async function readRoster(members: Bucket): Promise<RosterVersion> {
  const entry = await new Records(members, "roster", rosterSchema).get(keys.roster);
  return { revision: entry?.revision ?? 0, roster: entry?.value ?? EMPTY_ROSTER };
}

/** The roster, and a lease for each member. */
export class MemberRecords {
  readonly leases: Records<z.infer<typeof leaseSchema>>;
  private readonly rosters: Records<Roster>;

  private readonly members: Bucket;
  private readonly transport: Transport;

  constructor({ members, leases, transport }: MemberPorts) {
    [this.members, this.transport] = [members, transport];
    this.leases = new Records(leases, "lease", leaseSchema);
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

  /**
   * Ends a membership, unless its lease has moved on from `revision`. The mark alone would not do,
   * since NATS may forget it. So the member stays if it has had more `comebacks` by now.
   */
  async markDead(id: MemberId, revision: number, comebacks: number): Promise<boolean> {
    const mark = { isAlive: false, renewals: 0, comebacks };
    const marked = await this.leases.compareAndSet(keys.lease(id), mark, revision);
    if (marked === undefined) return false;
    let isDead = false;
    await this.change((roster) => {
      isDead = !membersOf(roster).includes(id) || comebacksOf(roster, id) === comebacks;
      return isDead ? withoutMember(roster, id) : roster;
    });
    if (isDead) await this.leases.bucket.erase(marked);
    return isDead;
  }

  /** A process that dies halfway through `markDead`, or joins too slowly, leaves a lease with no member. */
  async eraseStrayLeases(): Promise<void> {
    const found = await this.leases.bucket.keys(keys.lease("*"));
    // Read second: a member is on the roster before it has a lease.
    const inUse = membersOf((await this.read()).roster).map(keys.lease);
    for (const key of found.filter((each) => !inUse.includes(each))) {
      const lease = await this.leases.get(key);
      if (lease !== undefined) await this.leases.bucket.erase(lease.revision);
    }
  }

  /** Ends the membership of a process that is known to have stopped its work. */
  async remove(id: MemberId): Promise<void> {
    for (;;) {
      const comebacks = comebacksOf((await this.read()).roster, id);
      const lease = await this.leases.get(keys.lease(id));
      if (await this.markDead(id, lease?.revision ?? 0, comebacks)) return;
    }
  }
}
