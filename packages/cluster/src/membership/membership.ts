import { coalesced, deferred, StartupError, type Scope } from "@dunlin/runtime";
import type { Bucket } from "@dunlin/store";
import { findMismatch, keys, subjects, type MemberId } from "@dunlin/wire";
import type { Transport } from "../ports.ts";
import { Registry } from "./registry.ts";
import { EMPTY_ROSTER, membersOf, withMember, type Newcomer, type Roster } from "./roster.ts";

const RENEWALS_EACH_TERM = 8;

type RosterListener = (roster: Roster, previous: Roster) => void;

/** This process's lease, its watch on the leases of its peers, and its view of the roster. */
export class Membership {
  roster = EMPTY_ROSTER;
  revision = 0;
  private readonly registry: Registry;
  private readonly listeners: RosterListener[] = [];
  /** Each peer's lease as we last saw it, and since when. */
  private readonly peerLeases = new Map<MemberId, { revision: number; sinceMs: number }>();
  private members = new Set<MemberId>();
  private changed = deferred();
  private renewed = deferred();
  private leaseRevision = 0;
  private renewals = 0;
  private renewedAtMs = -Infinity;
  private isLeaving = false;

  constructor(
    readonly id: MemberId,
    private readonly scope: Scope,
    members: Bucket,
    private readonly transport: Transport,
    private readonly leaseMs: number,
  ) {
    this.registry = new Registry(members, transport);
  }

  get release(): string {
    return this.roster.profiles[this.id]!.release;
  }

  async join(newcomer: Newcomer): Promise<void> {
    // The roster comes first: a lease with no member is erased.
    await this.registry.change((roster) => withMember(checked(roster), this.id, newcomer));
    await this.renew();
    await this.refresh();
    this.scope.signal.throwIfAborted();
    this.transport.subscribe(subjects.rosterChanged, () => this.scope.spawn(this.refresh()));
    this.scope.spawn(this.keepRenewing().finally(() => this.isLeaving || this.scope.end()));
  }

  async leave(): Promise<void> {
    this.isLeaving = true;
    this.renewedAtMs = -Infinity;
    await this.registry.remove(this.id);
  }

  /** Resolves when our own view of the roster has the change. */
  async changeRoster(edit: (roster: Roster) => Roster): Promise<void> {
    await this.registry.change(edit);
    await this.refresh();
  }

  /** False once peers could have marked us dead. Until it is true again we must not act. */
  hasLease(): boolean {
    return this.scope.clock.monotonicMs() - this.renewedAtMs < this.leaseMs && !this.scope.isOver;
  }

  async whenLeased(): Promise<void> {
    while (!this.hasLease()) await this.renewed.promise;
  }

  has(member: MemberId): boolean {
    return this.members.has(member);
  }

  /** Whether a member is alive, given a roster revision at which it had joined. */
  async isAlive(member: MemberId, joinedByRevision: number): Promise<boolean> {
    if (this.revision < joinedByRevision) await this.refresh();
    return this.has(member);
  }

  onChange(listener: RosterListener): void {
    this.listeners.push(listener);
  }

  /** A connector process counts as an edge here, since it too writes to partitions and reads feeds. */
  onEdgeLoss(listener: () => void): void {
    this.onChange((_, { edges, connectors = [] }) => {
      if ([...edges, ...connectors].some((member) => !this.has(member))) listener();
    });
  }

  nextChange(): Promise<void> {
    return this.changed.promise;
  }

  readonly refresh = coalesced(async (): Promise<void> => {
    const { revision, roster } = await this.registry.read();
    // Revision 0: somebody has removed the roster, and so everyone who was on it.
    if (revision !== 0 && revision <= this.revision) return;
    const members = new Set(membersOf(roster));
    if (!members.has(this.id)) return this.expelled();
    const previous = this.roster;
    this.revision = revision;
    this.roster = roster;
    this.members = members;
    for (const listener of this.listeners) listener(roster, previous);
    this.changed.resolve();
    this.changed = deferred();
  });

  private async keepRenewing(): Promise<void> {
    const watchPeers = coalesced(() => this.watchPeers());
    const tidy = coalesced(() => this.registry.eraseStrayLeases());
    for (;;) {
      await this.scope.sleep(this.leaseMs / RENEWALS_EACH_TERM);
      if (this.isLeaving) return;
      await this.renew();
      this.scope.spawn(watchPeers());
      const [first] = this.members;
      if (first === this.id && this.renewals % RENEWALS_EACH_TERM === 0) this.scope.spawn(tidy());
    }
  }

  private async renew(): Promise<void> {
    const { leases } = this.registry;
    // Peers count from when they see the write, so counting from before it errs on the safe side.
    const startedAtMs = this.scope.clock.monotonicMs();
    const lease = { isAlive: true, renewals: ++this.renewals };
    const revision = await leases.compareAndSet(keys.lease(this.id), lease, this.leaseRevision);
    if (revision === undefined || this.isLeaving) return this.expelled();
    // An outage that held us up held up our peers too: give them a full term again.
    if (!this.isRenewingSteadily()) this.peerLeases.clear();
    this.leaseRevision = revision;
    this.renewedAtMs = startedAtMs;
    this.renewed.resolve();
    this.renewed = deferred();
  }

  private isRenewingSteadily(): boolean {
    return this.scope.clock.monotonicMs() - this.renewedAtMs < this.leaseMs / 2;
  }

  private async watchPeers(): Promise<void> {
    await this.refresh();
    for (const peer of this.peerLeases.keys()) if (!this.has(peer)) this.peerLeases.delete(peer);
    const peers = [...this.members].filter((member) => member !== this.id);
    await Promise.all(peers.map((peer) => this.watch(peer)));
  }

  private async watch(peer: MemberId): Promise<void> {
    const lease = await this.registry.leases.get(keys.lease(peer));
    const revision = lease?.revision ?? 0;
    const seen = this.peerLeases.get(peer);
    if (seen?.revision !== revision) {
      this.peerLeases.set(peer, { revision, sinceMs: this.scope.clock.monotonicMs() });
    } else if (lease?.value.isAlive === false) {
      await this.registry.markDead(peer, revision); // whoever marked it did not finish
    } else if (
      this.scope.clock.monotonicMs() - seen.sinceMs >= this.leaseMs &&
      this.isRenewingSteadily()
    ) {
      if (await this.registry.markDead(peer, revision)) {
        this.scope.log.warn({ peer }, "a peer's lease ran out, so it is marked dead");
      }
    }
  }

  private expelled(): void {
    if (this.isLeaving || this.scope.isOver) return;
    this.scope.log.warn("the cluster marked this process dead; it rejoins under a new id");
    this.scope.end();
  }
}

/** Members that cannot read each other's frames would wait for each other for ever. */
function checked(roster: Roster): Roster {
  for (const { release, formats } of Object.values(roster.profiles)) {
    const format = findMismatch(formats);
    if (format === undefined) continue;
    throw new StartupError(
      `A member of the cluster runs release ${release}, whose version of the ${format} format does not suit this one: see docs/upgrading.md.`,
    );
  }
  return roster;
}
