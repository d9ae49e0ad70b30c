import { userOf, type Identity } from "@dunlin/access";
import { ProtocolError, ReasonCode } from "@dunlin/protocol";
import { Limiter, type Random, type Scope } from "@dunlin/runtime";
import { expiresAtMs, nextDueAtMs, willDueAtMs } from "@dunlin/store";
import {
  newSessionState,
  type DueSession,
  type ReleaseCause,
  type SessionRecord,
} from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";
import type { DropReason } from "../observe/drop-reason.ts";
import type { Drops } from "../observe/drops.ts";
import type { EdgeOptions } from "../options.ts";
import type { Publisher } from "../publish/publisher.ts";
import type { Claim } from "./claim.ts";
import { isResumable, type Claims } from "./claims.ts";
import { CONNECTS_AT_ONCE, ConnectSlot } from "./connect-slot.ts";
import { CONNECTION_LOST } from "./disconnection.ts";
import type { Presence } from "./presence.ts";

const EARLY_WAIT_MS_MAX = 1000;

export interface SessionStoreDeps {
  readonly scope: Scope;
  readonly claims: Pick<Claims, "acquire" | "forget">;
  readonly journals: Pick<Journals, "readSession" | "session">;
  readonly drops: Pick<Drops, "count" | "inherit">;
  readonly presence: Pick<Presence, "disconnected">;
  readonly publisher: Pick<Publisher, "publishWill">;
  readonly sessionOwner: EdgeOptions["sessionOwner"];
}

export interface OpenRequest {
  readonly identity: Identity;
  readonly clientId: string;
  readonly cleanStart: boolean;
  readonly expirySeconds: number;
  readonly will: SessionRecord["will"];
  readonly address: string | undefined;
  readonly isWanted: (isTakeover: boolean) => boolean;
  readonly onRelease: (cause: ReleaseCause) => void;
  readonly slot: ConnectSlot;
}

interface LetGoOptions {
  /** How long it is known to have been offline, whatever the clock says. */
  readonly offlineForMs?: number;
  /** Why its messages are lost, if it ends now. */
  readonly endReason?: DropReason;
}

/** A session's record: the session begins, is resumed, is left, has its will published, and ends. */
export class SessionStore {
  private readonly slots = new Limiter(CONNECTS_AT_ONCE);

  constructor(private readonly deps: SessionStoreDeps) {}

  /** For `open`. The caller ends it once the client has its answer. */
  newConnectSlot(): ConnectSlot {
    return new ConnectSlot(this.slots, this.deps.scope.clock);
  }

  async isConnected(sessionKey: string): Promise<boolean> {
    return (await this.deps.journals.session(sessionKey))?.owner !== undefined;
  }

  /** Resolves after the old connection has let go and any will that is due has been routed. */
  async open(
    sessionKey: string,
    request: OpenRequest,
  ): Promise<{ claim: Claim; isResumed: boolean } | undefined> {
    const { scope, claims, publisher } = this.deps;
    let successor!: SessionRecord;
    let isResumed = false;
    let endReason: DropReason = "clean_start";
    let unfinished: SessionRecord | undefined;
    const plan = (previous: SessionRecord | undefined): SessionRecord => {
      const nowMs = scope.clock.nowMs();
      isResumed = !request.cleanStart && isResumable(previous, nowMs);
      successor = successorOf(isResumed ? previous : undefined, request, scope.random);
      endReason = isResumable(previous, nowMs) ? "clean_start" : "session_expired";
      // A will whose delay has not passed is withdrawn by a resumption [MQTT5-3.1.3-9].
      const isWillDue =
        previous?.will !== undefined && (!isResumed || nowMs >= willDueAtMs(previous));
      const isUnfinished = previous && (isWillDue || previous.connection !== undefined);
      unfinished = isUnfinished
        ? { ...previous, will: isWillDue ? previous.will : undefined }
        : undefined;
      return unfinished ?? successor;
    };
    const claim = await claims.acquire(sessionKey, {
      cause: "takeover",
      isWanted: (_, isHeld) => request.isWanted(isHeld),
      isForeign: (found) => this.isForeign(found, request),
      refuse: (found) => this.refuse(found, request),
      plan,
      onRelease: request.onRelease,
      slot: request.slot,
    });
    if (claim === undefined) return undefined;
    try {
      if (unfinished !== undefined) {
        await this.announceEnd(unfinished, CONNECTION_LOST);
        if (unfinished.will !== undefined) await publisher.publishWill(sessionKey, unfinished);
        await claim.write(successor);
      }
      const connection = { id: successor.connection!.id, version: claim.revision };
      claim.record = { ...claim.record, connection };
      if (!isResumed) this.onEnded(claim, successor, endReason);
    } catch (error) {
      claims.forget(claim);
      throw error;
    }
    return { claim, isResumed };
  }

  /** Publishes a due will, stores or ends the offline session, and gives up the claim. */
  async letGo(
    claim: Claim,
    offline: SessionRecord,
    reason = CONNECTION_LOST,
    { offlineForMs = 0, endReason = "session_expired" }: LetGoOptions = {},
  ): Promise<void> {
    const { scope, claims, publisher } = this.deps;
    try {
      let record = await this.announceEnd(offline, reason);
      const nowMs = Math.max(scope.clock.nowMs(), (record.offlineSinceMs ?? 0) + offlineForMs);
      if (nowMs >= willDueAtMs(record)) {
        await publisher.publishWill(claim.sessionKey, record);
        record = { ...record, will: undefined };
      }
      if (nowMs < expiresAtMs(record)) return await claim.writeUnowned(record);
      // Its inbox may have had more drops during the connection that ends it.
      if (offline.state !== undefined && offline.connection !== undefined)
        claim.foundDrops = (await this.deps.journals.readSession(claim.sessionKey))?.drops;
      await claim.erase();
      this.onEnded(claim, record, endReason);
    } finally {
      claims.forget(claim);
    }
  }

  /** For a session that a matcher found due, or whose edge has died. */
  async handleDue(due: DueSession): Promise<void> {
    const { session: sessionKey, offlineSinceMs, offlineForMs } = due;
    const found = await this.deps.journals.session(sessionKey);
    if (found === undefined) return;
    // If our clock is behind the matcher's, we would hand it back and be asked again at once.
    const nowMs = Math.max(this.deps.scope.clock.nowMs(), (offlineSinceMs ?? 0) + offlineForMs);
    const earlyMs = found.owner === undefined ? nextDueAtMs(found) - nowMs : 0;
    const waitMs = Math.min(Math.max(earlyMs, 0), EARLY_WAIT_MS_MAX);
    if (waitMs > 0) await this.deps.scope.sleep(waitMs);
    const claim = await this.deps.claims.acquire(sessionKey, {
      cause: undefined,
      isWanted: (record) => record !== undefined,
      plan: (previous) => previous!,
      onRelease: () => {},
    });
    if (claim === undefined) return;
    const isSameAbsence = claim.record.offlineSinceMs === offlineSinceMs;
    const options = { offlineForMs: isSameAbsence ? offlineForMs + waitMs : 0 };
    await this.letGo(claim, claim.record, CONNECTION_LOST, options);
  }

  /** Ends a session, connected or not, unless it has had a new inbox since. */
  async endOverflowing(sessionKey: string, inbox: number): Promise<void> {
    const ended = await this.end(
      sessionKey,
      "inbox-full",
      (record) => record.state?.inbox === inbox,
    );
    if (ended === undefined) return;
    const { tenant, clientId } = ended;
    this.deps.scope.log.warn({ tenant, clientId }, "an inbox is full, so its session ends");
  }

  /** Ends a session, connected or not. False if there was none. */
  async remove(sessionKey: string): Promise<boolean> {
    let wasThere = false;
    await this.end(sessionKey, "removal", () => (wasThere = true));
    return wasThere;
  }

  private async end(
    sessionKey: string,
    cause: ReleaseCause,
    isTheOne: (record: SessionRecord) => boolean,
  ): Promise<SessionRecord | undefined> {
    const claim = await this.deps.claims.acquire(sessionKey, {
      cause,
      isWanted: (record) => record !== undefined && isTheOne(record),
      plan: (previous) => ({
        ...previous!,
        state: previous!.state && { ...previous!.state, expirySeconds: 0 },
      }),
      onRelease: () => {},
    });
    const endReason = cause === "removal" ? "session_deleted" : "inbox_full";
    if (claim !== undefined) await this.letGo(claim, claim.record, CONNECTION_LOST, { endReason });
    return claim?.record;
  }

  /** A session belongs to its user (P12). An anonymous one belongs to whoever has its id. */
  private isForeign({ identity }: SessionRecord, request: OpenRequest): boolean {
    const owner = userOf(identity);
    if (this.deps.sessionOwner !== "user" || owner === undefined) return false;
    return owner !== userOf(request.identity);
  }

  /** Only the log is told who the owner is. */
  private refuse(found: SessionRecord, { identity, address }: OpenRequest): never {
    const { tenant, clientId } = found;
    const owner = userOf(found.identity);
    const facts = { tenant, clientId, address, user: userOf(identity), owner };
    this.deps.scope.log.warn(facts, "a client was refused another user's session");
    throw new ProtocolError(ReasonCode.NotAuthorized, "this client id belongs to another user");
  }

  private async announceEnd(record: SessionRecord, reason: string): Promise<SessionRecord> {
    if (record.connection === undefined) return record;
    await this.deps.presence.disconnected(record, reason);
    return { ...record, connection: undefined };
  }

  /** Call when a session has ended, with any inbox that it had. */
  private onEnded(claim: Claim, { tenant, clientId }: SessionRecord, reason: DropReason): void {
    const { drops } = this.deps;
    if (claim.foundDrops !== undefined) drops.inherit(claim.sessionKey, claim.foundDrops);
    drops.count(reason, { tenant, clientId }, claim.lostCount);
    claim.foundDrops = undefined;
    claim.lostCount = 0;
  }
}

function successorOf(
  resumed: SessionRecord | undefined,
  { identity, clientId, will, expirySeconds }: OpenRequest,
  random: Random,
): SessionRecord {
  let state;
  if (resumed !== undefined) state = { ...resumed.state!, expirySeconds };
  else if (expirySeconds > 0) state = newSessionState(expirySeconds);
  // With every field: on Node 20, a copy that adds one gets a hidden class of its own.
  return {
    tenant: identity.tenant,
    clientId,
    identity,
    connection: { id: random.uuid() },
    owner: undefined,
    offlineSinceMs: undefined,
    will,
    state,
  };
}
