import type { Member } from "@dunlin/cluster";
import { KeyedMutex } from "@dunlin/runtime";
import { expiresAtMs, type SessionRecord, type Store } from "@dunlin/store";
import type { ReleaseCause } from "@dunlin/wire";
import { Claim } from "./claim.ts";
import type { ConnectSlot } from "./connect-slot.ts";

export interface ClaimRequest {
  /** Why a connected owner must let go. Undefined: leave such a session alone. */
  readonly cause: ReleaseCause | undefined;
  /** Whether to go on, given the record as it stands. */
  isWanted(found: SessionRecord | undefined, isHeld: boolean): boolean;
  /** Whether the record is another user's, whose connection must be left alone. */
  isForeign?(found: SessionRecord): boolean;
  /** Throws, for such a session that has not ended. */
  refuse?(found: SessionRecord): never;
  /** The record to take the session with, given what its last owner left. */
  plan(left: SessionRecord | undefined): SessionRecord;
  readonly onRelease: (cause: ReleaseCause) => void;
  /** Begun before the store is asked anything. It is the bidder's to end. */
  readonly turn?: ConnectSlot | undefined;
}

/** Takes sessions from their owners, on any edge, and gives up ours when asked. */
export class Claims {
  private readonly held = new Map<number, Claim>();
  private readonly lanes = new KeyedMutex();
  private lastNumber = 0;

  constructor(
    private readonly node: Member,
    private readonly store: Store,
  ) {
    node.mesh.serve({
      releaseSession: async ({ claim, cause }) => {
        await this.held.get(claim)?.release(cause);
        return null;
      },
      isSessionInUse: async (number) => {
        const claim = this.held.get(number);
        if (claim?.isInUse) return true;
        await claim?.whenReleased();
        return false;
      },
    });
  }

  /** The claim must be given to `forget` in the end. Undefined if the bid was withdrawn. */
  win(session: string, bid: ClaimRequest): Promise<Claim | undefined> {
    return this.lanes.run(session, async () => {
      const { node, store } = this;
      const claim = new Claim(node, store.sessions, session, ++this.lastNumber, bid.onRelease);
      // Registered first: a rival can read our write before we hear that it succeeded.
      this.held.set(claim.number, claim);
      claim.isInUse = bid.cause === "takeover";
      let isWon = false;
      try {
        isWon = await this.contend(claim, bid);
      } finally {
        if (!isWon) this.forget(claim);
      }
      return isWon ? claim : undefined;
    });
  }

  forget(claim: Claim): void {
    this.held.delete(claim.number);
    claim.markReleased();
  }

  private async contend(claim: Claim, bid: ClaimRequest): Promise<boolean> {
    const { membership, mesh } = this.node;
    let askedAtRevision = 0;
    for (;;) {
      await bid.turn?.begin();
      const found = await this.store.sessions.get(claim.session);
      const { revision = 0, value: record } = found ?? {};
      const owner = record?.owner;
      // An owner that was asked and changed nothing does not know this claim: it is as good as dead.
      const isHeld =
        owner !== undefined &&
        revision !== askedAtRevision &&
        (await membership.isAlive(owner.edge, owner.rosterRevision));
      if (!bid.isWanted(record, isHeld)) return false;
      const isForeign = record !== undefined && bid.isForeign?.(record) === true;
      if (isHeld) {
        if (bid.cause === undefined) return false;
        bid.turn?.end(); // a dead owner keeps us for a whole lease
        if (!isForeign)
          await mesh.call(owner.edge, "releaseSession", { claim: owner.claim, cause: bid.cause });
        else if (await mesh.call(owner.edge, "isSessionInUse", owner.claim)) bid.refuse!(record);
        askedAtRevision = revision;
        continue;
      }
      const left = owner === undefined ? record : await this.orphaned(record!, revision);
      if (isForeign && left!.state !== undefined && Date.now() < expiresAtMs(left!))
        bid.refuse!(record);
      if (await claim.take(bid.plan(left), revision)) return true;
    }
  }

  /** The record as a dead owner would have left it. */
  private async orphaned(record: SessionRecord, revision: number): Promise<SessionRecord> {
    const { state, connection, offlineSinceMs = Date.now() } = record;
    const left = {
      ...record,
      offlineSinceMs,
      connection: connection && { version: revision, ...connection },
    };
    if (state === undefined) return left;
    const progress = { ...state.progress, unsureThrough: await this.store.lastInboxRevision() };
    return { ...left, state: { ...state, progress } };
  }
}
