import { coalesced, deferred, StartupError, type Scope } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { findMismatch, keys, subjects, type MemberId } from "@dunlin/wire";
import { StoreLoss } from "../ports.ts";
import { MemberRecords, type MemberPorts } from "./member-records.ts";
import {
  comebacksOf,
  EMPTY_ROSTER,
  isOfLostStore,
  membersOf,
  withComeback,
  withMember,
  type Newcomer,
  type Roster,
} from "./roster.ts";

const RENEWALS_EACH_TERM = 8;
const REFUSED_RETRY_MS = 1000;

type RosterListener = (roster: Roster, previous: Roster) => void;

/** This process's lease, its watch on the leases of its peers, and its view of the roster. */
export class Membership {
  roster = EMPTY_ROSTER;
  revision = 0;
  /** Why NATS would not store the change of the roster that we are waiting for. */
  refusal: string | undefined;
  private readonly records: MemberRecords;
  private readonly listeners: RosterListener[] = [];
  /** Each peer's lease as we last saw it, and since when. */
  private readonly peerLeases = new Map<MemberId, { version: string; sinceMs: number }>();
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
    private readonly ports: MemberPorts,
    private readonly leaseMs: number,
  ) {
    this.records = new MemberRecords(ports);
  }

  get release(): string {
    return this.roster.profiles[this.id]!.release;
  }

  /** What people call a member. For one that has left, only its id is known. */
  nameOf(member: MemberId): string {
    return this.roster.profiles[member]?.name ?? member;
  }

  /** `onLoss` hears that a journal was deleted under the members, all of whom must now rejoin. */
  async join(newcomer: Newcomer, onLoss: () => void): Promise<void> {
    let isLoss = false;
    // The roster comes first: a lease with no member is erased.
    await this.whenStored(() =>
      this.records.change((roster) => {
        isLoss = isOfLostStore(roster, newcomer) && membersOf(roster).length > 0;
        return withMember(checked(roster), this.id, newcomer);
      }),
    );
    if (isLoss) onLoss();
    await this.whenStored(() => this.renew());
    await this.refresh();
    this.scope.signal.throwIfAborted();
    this.ports.transport.subscribe(subjects.rosterChanged, () => this.scope.spawn(this.refresh()));
    this.scope.spawn(this.keepRenewing().finally(() => this.isLeaving || this.scope.end()));
  }

  async leave(): Promise<void> {
    this.isLeaving = true;
    this.renewedAtMs = -Infinity;
    await this.records.remove(this.id).catch(unlessRefused);
  }

  /** Resolves when our own view of the roster has the change. */
  async changeRoster(edit: (roster: Roster) => Roster): Promise<void> {
    await this.whenStored(() => this.records.change(edit));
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
    this.onChange((_, { edges, connectors }) => {
      if ([...edges, ...connectors].some((member) => !this.has(member))) listener();
    });
  }

  nextChange(): Promise<void> {
    return this.changed.promise;
  }

  readonly refresh = coalesced(async (): Promise<void> => {
    const { revision, roster } = await this.records.read();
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
    const tidy = coalesced(() => this.records.eraseStrayLeases());
    for (;;) {
      await this.scope.sleep(this.leaseMs / RENEWALS_EACH_TERM);
      if (this.isLeaving) return;
      await this.whenStored(() => this.renew());
      this.scope.spawn(watchPeers());
      const [first] = this.members;
      if (first === this.id && this.renewals % RENEWALS_EACH_TERM === 0) this.scope.spawn(tidy());
    }
  }

  private async renew(): Promise<void> {
    // Peers count from when they see the write, so counting from before it errs on the safe side.
    const startedAtMs = this.scope.clock.monotonicMs();
    const outcome = await this.writeLease();
    if (outcome === "dead" || this.isLeaving) return this.expelled();
    if (outcome === "rewritten") await this.checkRoster();
    if (this.revision > 0 && !this.hasLease()) await this.comeBack();
    if (this.isLeaving) return;
    // An outage that held us up held up our peers too: give them a full term again.
    if (outcome === "rewritten" || !this.isRenewingSteadily()) this.peerLeases.clear();
    this.renewedAtMs = startedAtMs;
    this.renewed.resolve();
    this.renewed = deferred();
  }

  /** "rewritten": NATS had forgotten it, as it does when a bucket in memory is restarted. */
  private async writeLease(): Promise<"renewed" | "rewritten" | "dead"> {
    const { leases } = this.records;
    const key = keys.lease(this.id);
    for (let isFirst = true; !this.isLeaving; isFirst = false) {
      const lease = { isAlive: true, renewals: ++this.renewals };
      const revision = await leases.compareAndSet(key, lease, this.leaseRevision);
      if (revision !== undefined) {
        this.leaseRevision = revision;
        return isFirst ? "renewed" : "rewritten";
      }
      const found = await leases.get(key);
      if (found?.value.isAlive === false) break;
      this.leaseRevision = found?.revision ?? 0;
    }
    return "dead";
  }

  /** Our lease was gone: peers may have erased it with us, or NATS may have lost more than leases. */
  private async checkRoster(): Promise<void> {
    const known = this.revision;
    const { revision } = await this.records.read();
    if (revision < known) this.scope.fail(new StoreLoss(this.ports.members.name));
    else await this.refresh();
  }

  /**
   * While our lease was out, a peer may have set a mark that NATS has since forgotten, and be about
   * to remove us. Either that comes first, and we see it, or this does, and it fails. A disk that
   * has no room for our change has none for the peer's.
   */
  private async comeBack(): Promise<void> {
    await this.records.change((roster) => withComeback(roster, this.id)).catch(unlessRefused);
    await this.refresh();
  }

  /** Waits for room, since only others can make it. */
  private async whenStored(write: () => Promise<void>): Promise<void> {
    for (; ; await this.scope.sleep(REFUSED_RETRY_MS)) {
      try {
        await write();
        return void (this.refusal = undefined);
      } catch (error) {
        if (!(error instanceof StoreRefusal)) throw error;
        if (this.refusal === undefined)
          this.scope.log.warn(
            { cause: error.message },
            "NATS has no room for the roster; still trying",
          );
        this.refusal = error.message;
      }
    }
  }

  private isRenewingSteadily(): boolean {
    return this.scope.clock.monotonicMs() - this.renewedAtMs < this.leaseMs / 2;
  }

  private async watchPeers(): Promise<void> {
    const { clock } = this.scope;
    const startedAtMs = clock.monotonicMs();
    await this.refresh();
    // The roster can be out while the leases are not, and a peer may need it before it can renew.
    if (clock.monotonicMs() - startedAtMs >= this.leaseMs / 2) this.peerLeases.clear();
    for (const peer of this.peerLeases.keys()) if (!this.has(peer)) this.peerLeases.delete(peer);
    const peers = [...this.members].filter((member) => member !== this.id);
    await Promise.all(peers.map((peer) => this.watch(peer).catch(unlessRefused)));
  }

  private async watch(peer: MemberId): Promise<void> {
    const comebacks = comebacksOf(this.roster, peer);
    const lease = await this.records.leases.get(keys.lease(peer));
    const revision = lease?.revision ?? 0;
    const version = `${revision} ${lease?.value.renewals} ${comebacks}`;
    const seen = this.peerLeases.get(peer);
    if (seen?.version !== version) {
      this.peerLeases.set(peer, { version, sinceMs: this.scope.clock.monotonicMs() });
    } else if (lease?.value.comebacks === comebacks) {
      await this.records.markDead(peer, revision, comebacks); // whoever marked it did not finish
    } else if (
      this.scope.clock.monotonicMs() - seen.sinceMs >= this.leaseMs &&
      this.isRenewingSteadily()
    ) {
      if (await this.records.markDead(peer, revision, comebacks)) {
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

function unlessRefused(error: unknown): void {
  if (!(error instanceof StoreRefusal)) throw error;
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
