import { userOf, type Login } from "@dunlin/access";
import type { Connect, ProtocolVersion, Subscribe, Unsubscribe } from "@dunlin/protocol";
import type { Scope } from "@dunlin/runtime";
import type { Departure, SessionState } from "@dunlin/wire";
import { Deliveries, type DeliveryDeps, type PublishSink } from "../delivery/deliveries.ts";
import { InboxFeed, type InboxFeedDeps } from "../delivery/inbox-feed.ts";
import { Window } from "../delivery/window.ts";
import type { Journals } from "../journal/journals.ts";
import { clip } from "../observe/clip.ts";
import { withGranted, withRefused, type RefusedFilters } from "../observe/refused-filters.ts";
import { Traffic } from "../observe/stats.ts";
import type { EdgeLimits } from "../options.ts";
import { Ingress, type AcknowledgementSink, type IngressDeps } from "../publish/ingress.ts";
import { Replay, type ReplayDeps } from "../subscribe/replay.ts";
import { Requests, type RequestDeps, type SubackSink } from "../subscribe/requests.ts";
import { Subscriptions, type SubscriptionDeps } from "../subscribe/subscriptions.ts";
import type { Rights } from "../tenants/rights.ts";
import type { Tenant } from "../tenants/tenants.ts";
import { Checkpoints, type SessionCheckpoint } from "./checkpoints.ts";
import type { Claim } from "./claim.ts";
import type { Disconnection } from "./disconnection.ts";
import type { Presence } from "./presence.ts";
import type { SessionStore } from "./session-store.ts";

/** What a session needs of whatever connects it to its client. */
export interface SessionClient {
  readonly address: string | undefined;
  /** Stops or resumes reading, as `Ingress.isFull` says. */
  applyBackPressure(): void;
  /** Ends the connection, and tells the client why. */
  fail(cause: unknown): void;
  /** Ends the connection because it holds too much memory. */
  giveUp(): void;
}

export type PacketSink = PublishSink & AcknowledgementSink & SubackSink;

export interface SessionDeps {
  readonly scope: Scope;
  readonly limits: Pick<EdgeLimits, "inflightMax" | "sessionExpirySecondsMax">;
  /** The sessions that are connected to this edge, by key. */
  readonly sessions: Map<string, Session>;
  readonly journals: Pick<Journals, "ask" | "of">;
  readonly sessionStore: Pick<SessionStore, "letGo">;
  readonly presence: Pick<Presence, "connected" | "subscriptionsChanged">;
  readonly delivery: DeliveryDeps;
  readonly feed: InboxFeedDeps;
  readonly ingress: IngressDeps;
  readonly subscriptions: SubscriptionDeps;
  readonly requests: RequestDeps;
  readonly replay: ReplayDeps;
}

/** What CONNECT established. */
export interface Admission {
  readonly claim: Claim;
  readonly tenantState: Tenant;
  readonly rights: Rights;
  readonly login: Login;
  readonly certificateProblem: (() => string | undefined) | undefined;
  readonly connect: Pick<Connect, "version" | "receiveMaximum" | "packetBytesMax">;
  readonly keepAliveSeconds: number;
}

export function sessionExpiry(askedSeconds: number, limits: SessionDeps["limits"]): number {
  return Math.min(askedSeconds, limits.sessionExpirySecondsMax ?? Infinity);
}

/** A session while this edge has it for a client: its parts, and the order in which they end. */
export class Session {
  readonly tenant: string;
  readonly clientId: string;
  /** Its key in the store. */
  readonly sessionKey: string;
  readonly version: ProtocolVersion;
  readonly keepAliveSeconds: number;
  /** Unset if its client takes any size. */
  readonly packetBytesMax: number | undefined;
  readonly connectedAtMs: number;
  readonly tenantState: Tenant;
  readonly rights: Rights;
  readonly traffic = new Traffic();
  readonly ingress: Ingress;
  readonly deliveries: Deliveries;
  readonly subscriptions: Subscriptions;
  // Only a persistent session has these three.
  readonly inbox: number | undefined;
  readonly feed: InboxFeed | undefined;
  readonly checkpoints: Checkpoints | undefined;
  refusedFilters: RefusedFilters;
  isClosed = false;
  private readonly claim: Claim;
  private readonly login: Login;
  private readonly certificateProblem: Admission["certificateProblem"];
  private readonly requests: Requests;
  private mayConnect = true;
  private replaying: Replay | undefined;

  constructor(
    private readonly deps: SessionDeps,
    readonly client: SessionClient,
    sink: PacketSink,
    admission: Admission,
  ) {
    const { claim, connect } = admission;
    const { tenant, clientId, state } = claim.record;
    this.tenant = tenant;
    this.clientId = clientId;
    this.sessionKey = claim.sessionKey;
    this.version = connect.version;
    if (Number.isFinite(connect.packetBytesMax)) this.packetBytesMax = connect.packetBytesMax;
    this.keepAliveSeconds = admission.keepAliveSeconds;
    this.connectedAtMs = deps.scope.clock.nowMs();
    this.tenantState = admission.tenantState;
    this.rights = admission.rights;
    this.claim = claim;
    this.login = admission.login;
    this.certificateProblem = admission.certificateProblem;
    this.inbox = state?.inbox;
    this.refusedFilters = state?.refusedFilters;
    const window = new Window(connect, deps.limits.inflightMax);
    this.deliveries = new Deliveries(deps.delivery, this, sink, window);
    this.ingress = new Ingress(deps.ingress, this, sink, state?.received);
    this.subscriptions = new Subscriptions(deps.subscriptions, this);
    this.requests = new Requests(deps.requests, this, sink);
    if (state === undefined) return;
    this.checkpoints = new Checkpoints(deps.scope, claim, this);
    this.feed = this.deliveries.addSource(new InboxFeed(deps.feed, this, state));
  }

  get user(): string | undefined {
    return userOf(this.rights.identity);
  }

  /** Whether nothing is in flight in either direction. */
  get isQuiet(): boolean {
    const { ingress, deliveries } = this;
    return ingress.pipeline.isEmpty && deliveries.inflightCount + deliveries.backlogBytes === 0;
  }

  get replay(): Replay {
    return (this.replaying ??= this.deliveries.addSource(new Replay(this.deps.replay, this)));
  }

  get isInboxHeld(): boolean {
    return this.replaying?.hasResends === true;
  }

  /**
   * Registers the session, and restores a resumed one. Nothing is sent before CONNACK.
   * Resolves with how many messages its inbox has missed.
   */
  async attach(isResumed: boolean): Promise<number> {
    const { stats } = this.tenantState;
    const { record } = this.claim;
    this.deps.sessions.set(this.sessionKey, this);
    stats.connects++;
    stats.connectionsPeak = Math.max(++stats.connections, stats.connectionsPeak);
    this.onRulesChanged(); // the rules may have changed while it waited for its claim
    await this.deps.presence.connected(record, this.client.address);
    if (!isResumed) return 0;
    const { inbox, replay } = record.state!;
    const stored = await this.deps.journals.ask(this.sessionKey, "resumeSession", inbox);
    await this.subscriptions.restore(stored.subscriptions);
    const due = this.subscriptions
      .all()
      .filter(({ replayNumber = 0 }) => replayNumber > replay.doneThrough);
    const hasReplayed = replay.doneThrough > 0 || replay.after !== undefined;
    if (hasReplayed || due.length + replay.open.length > 0) this.replay.restore(replay, due);
    return stored.missedCount;
  }

  /** Call once the client has been told of them. */
  forgetMissed(count: number): void {
    const command = { name: "forgetMissed", inbox: this.inbox!, count } as const;
    void this.deps.journals.of(this.sessionKey).command(command);
  }

  /** Call once CONNACK has been written. */
  begin(): void {
    this.replaying?.start();
  }

  subscribe(packet: Subscribe): void {
    this.ingress.pipeline.addRequest(this.requests.subscribe(packet));
  }

  unsubscribe(packet: Unsubscribe): void {
    this.ingress.pipeline.addRequest(this.requests.unsubscribe(packet));
  }

  onRulesChanged(): void {
    this.rights.reload();
    this.mayConnect = this.rights.mayConnect();
    this.subscriptions.onRulesChanged();
    const { rateLimiters } = this.deps.ingress;
    this.ingress.pipeline.rateLimiter = rateLimiters.of(this.sessionKey, this.rights.device);
  }

  /** Why its client would be refused if it connected now, if it would. */
  accessProblem(): string | undefined {
    const problem = this.login.problem() ?? this.certificateProblem?.();
    return problem ?? (this.mayConnect ? undefined : "the rules no longer let this client connect");
  }

  checkpoint(): SessionCheckpoint {
    const stored = this.claim.record.state!;
    const { state: received, onSaved } = this.ingress.exactlyOnce!.checkpoint();
    // With every field: on Node 20, a copy that adds one gets a hidden class of its own.
    const state = {
      inbox: stored.inbox,
      expirySeconds: stored.expirySeconds,
      sentBefore: this.feed!.sentBefore,
      unsureBefore: stored.unsureBefore,
      received,
      replay: this.replaying?.checkpoint() ?? stored.replay,
      lastDisconnect: stored.lastDisconnect,
      refusedFilters: this.refusedFilters,
    } satisfies Record<keyof SessionState, unknown>;
    return { state, onSaved };
  }

  /** What operators are told of a connection that ends now. */
  departure({ reason, cause }: Disconnection): Departure {
    return {
      revision: this.claim.revision,
      lastDisconnect: [reason, clip(cause), this.deps.scope.clock.nowMs()],
      refusedFilters: this.refusedFilters,
    };
  }

  /**
   * Finishes all of this connection's work, and only then lets go of the session (P5). `onAnswered`
   * is called earlier, once the client has been sent the answers to all its packets.
   */
  async detach(disconnection: Disconnection, onAnswered?: () => void): Promise<void> {
    try {
      await this.letGo(disconnection, onAnswered);
    } finally {
      // Last, since the will and the disconnect event still count towards the tenant's figures.
      this.tenantState.holders--;
    }
  }

  private async letGo(disconnection: Disconnection, onAnswered?: () => void): Promise<void> {
    const { reason, keepsWill, sessionExpirySeconds } = disconnection;
    const { lastDisconnect } = this.departure(disconnection);
    const { scope, sessions, sessionStore, limits } = this.deps;
    const { claim, tenantState } = this;
    this.isClosed = true;
    claim.isInUse = false;
    sessions.delete(this.sessionKey);
    tenantState.stats.connections--;
    tenantState.connectionCount--;
    this.deliveries.close();
    this.feed?.close();
    // Whatever fails here, the session must be let go, or its client could never come back.
    const report = (error: unknown): void => scope.report(error);
    await this.ingress.answered().catch(report);
    onAnswered?.();
    await this.subscriptions.close().catch(report);
    const final = await this.checkpoints?.close();
    const { record } = claim;
    const askedSeconds = sessionExpirySeconds ?? record.state?.expirySeconds ?? 0;
    const expirySeconds = sessionExpiry(askedSeconds, limits);
    const offline = {
      ...record,
      offlineSinceMs: scope.clock.nowMs(),
      will: keepsWill && !this.login.isBanned ? record.will : undefined,
      state: final && { ...final.state, expirySeconds, lastDisconnect },
    };
    await sessionStore.letGo(claim, offline, reason);
    final?.onSaved();
  }

  // What its parts ask of each other, and of the client.

  filterFor(topic: string): string | undefined {
    return this.subscriptions.filterFor(topic);
  }

  forbiddenFilterFor(topic: string): string | undefined {
    return this.subscriptions.forbiddenFor(topic)?.text;
  }

  onFilterRefused(filter: string, rule: string): void {
    const atMs = this.deps.scope.clock.nowMs();
    this.refusedFilters = withRefused(this.refusedFilters, { filter, rule, atMs });
    this.checkpoints?.saveSoon();
  }

  onFilterGranted(filter: string): void {
    const before = this.refusedFilters;
    this.refusedFilters = withGranted(before, filter);
    if (this.refusedFilters !== before) this.checkpoints?.saveSoon();
  }

  publishEvent(eventType: "subscribed" | "unsubscribed", filters: string[]): Promise<void> {
    return this.deps.presence.subscriptionsChanged(this.claim.record, eventType, filters);
  }

  fail(cause: unknown): void {
    this.client.fail(cause);
  }

  giveUp(): void {
    this.client.giveUp();
  }
}
