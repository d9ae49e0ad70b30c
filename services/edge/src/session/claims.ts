import { KeyedMutex } from "@dunlin/runtime";
import { expiresAtMs } from "@dunlin/store";
import type { ReleaseCause, SessionRecord } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Journals } from "../journal/journals.ts";
import type { History } from "../observe/history.ts";
import { Claim } from "./claim.ts";
import type { ConnectSlot } from "./connect-slot.ts";
import { lossOfEdge } from "./disconnection.ts";

export interface ClaimRequest {
  /** Why a connected owner must let go. Undefined: leave such a session alone. */
  readonly cause: ReleaseCause | undefined;
  /** Whether to go on, given the record as it stands. */
  isWanted(found: SessionRecord | undefined, isHeld: boolean): boolean;
  /** Whether the record is another user's, whose connection must be left alone. */
  isForeign?(found: SessionRecord): boolean;
  /** Throws the refusal for another user's session that has not ended. */
  refuse?(found: SessionRecord): never;
  /** The record to take the session with, given what its last owner left. */
  plan(previous: SessionRecord | undefined): SessionRecord;
  readonly onRelease: (cause: ReleaseCause) => void;
  /** Begun before the store is asked anything. It is the caller's to end. */
  readonly slot?: ConnectSlot | undefined;
}

export function isResumable(record: SessionRecord | undefined, nowMs: number): boolean {
  return record?.state !== undefined && nowMs < expiresAtMs(record);
}

/** Takes sessions from their owners, on any edge, and gives up ours when asked. */
export class Claims {
  private readonly held = new Map<number, Claim>();
  private readonly mutex = new KeyedMutex();
  private lastNumber = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly journals: Pick<Journals, "of" | "readSession">,
    private readonly history: Pick<History, "addDeparture">,
  ) {
    cluster.mesh.serve({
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

  /** The claim must be given to `forget` in the end. Undefined if the request was withdrawn. */
  acquire(sessionKey: string, request: ClaimRequest): Promise<Claim | undefined> {
    return this.mutex.run(sessionKey, async () => {
      const { cluster, journals } = this;
      const number = ++this.lastNumber;
      const claim = new Claim(
        cluster,
        journals.of(sessionKey),
        sessionKey,
        number,
        request.onRelease,
      );
      // Registered first: a rival can read our write before we hear that it succeeded.
      this.held.set(number, claim);
      claim.isInUse = request.cause === "takeover";
      let isWon = false;
      try {
        isWon = await this.contend(claim, request);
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

  private async contend(claim: Claim, request: ClaimRequest): Promise<boolean> {
    const { membership, mesh, scope } = this.cluster;
    const { cause } = request;
    let askedAtRevision = 0;
    for (;;) {
      await request.slot?.begin();
      const found = await this.journals.readSession(claim.sessionKey);
      const { revision = 0, value: record } = found ?? {};
      const owner = record?.owner;
      // An owner that was asked to let go and wrote nothing has lost the claim, and counts as dead.
      const isHeld =
        owner !== undefined &&
        revision !== askedAtRevision &&
        (await membership.isAlive(owner.edge, owner.rosterRevision));
      if (!request.isWanted(record, isHeld)) return false;
      const isForeign = record !== undefined && request.isForeign?.(record) === true;
      if (isHeld) {
        if (cause === undefined) return false;
        request.slot?.end(); // a dead owner makes us wait for a whole lease
        if (!isForeign)
          await mesh.call(owner.edge, "releaseSession", { claim: owner.claim, cause });
        else if (await mesh.call(owner.edge, "isSessionInUse", owner.claim))
          request.refuse!(record);
        askedAtRevision = revision;
        continue;
      }
      const previous =
        owner === undefined ? record : await this.orphaned(claim.sessionKey, record!, revision);
      if (isForeign && isResumable(previous, scope.clock.nowMs())) request.refuse!(record);
      if (!(await claim.take(request.plan(previous), revision))) continue;
      claim.foundDrops = found?.drops;
      const isCutOff = owner !== undefined && record!.offlineSinceMs === undefined;
      if (previous !== undefined) this.remember(claim, previous, revision, isCutOff);
      return true;
    }
  }

  /** Unless the session is resumed, its record may be about to go, with how its connection ended. */
  private remember(
    claim: Claim,
    previous: SessionRecord,
    revision: number,
    isCutOff: boolean,
  ): void {
    const { state, offlineSinceMs } = previous;
    const lastDisconnect = isCutOff ? lossOfEdge(offlineSinceMs!) : state?.lastDisconnect;
    const isResumed =
      claim.isInUse && state !== undefined && state.inbox === claim.record.state?.inbox;
    if (lastDisconnect === undefined || isResumed) return;
    const departure = { revision, lastDisconnect, refusedFilters: state?.refusedFilters };
    this.history.addDeparture(claim.sessionKey, previous, departure);
  }

  /** The record as a dead owner would have left it. */
  private async orphaned(
    key: string,
    record: SessionRecord,
    revision: number,
  ): Promise<SessionRecord> {
    const { state, connection, offlineSinceMs = this.cluster.scope.clock.nowMs() } = record;
    const previous = {
      ...record,
      offlineSinceMs,
      connection: connection && { version: revision, ...connection },
    };
    if (state === undefined) return previous;
    const end = await this.journals.of(key).command({ name: "locate", inbox: state.inbox });
    const wasConnected = record.offlineSinceMs === undefined;
    const lastDisconnect = wasConnected ? lossOfEdge(offlineSinceMs) : state.lastDisconnect;
    return { ...previous, state: { ...state, unsureBefore: end.count, lastDisconnect } };
  }
}
