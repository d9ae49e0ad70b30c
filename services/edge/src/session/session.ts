import type { Identity, Login, Permits } from "@dunlin/access";
import type { Connect, ProtocolVersion } from "@dunlin/protocol";
import { Deliveries } from "../delivery/deliveries.ts";
import { Window } from "../delivery/window.ts";
import type { Connection } from "../mqtt/connection.ts";
import type { Outbox } from "../mqtt/outbox.ts";
import type { Stats } from "../observe/stats.ts";
import type { EdgeLimits } from "../options.ts";
import { Ingress } from "../publish/ingress.ts";
import { Replay, type ReplayCheckpoint } from "../subscribe/replay.ts";
import { Subscriptions } from "../subscribe/subscriptions.ts";
import type { Rights } from "../tenants/rights.ts";
import type { Tenant } from "../tenants/tenants.ts";
import type { Broker } from "../wiring.ts";
import { StoredSession } from "./checkpoints.ts";
import type { Claim } from "./claim.ts";
import type { Disconnection } from "./disconnection.ts";

export interface Terms {
  readonly claim: Claim;
  readonly login: Login;
  readonly certificateProblem: (() => string | undefined) | undefined;
  readonly rights: Rights;
  readonly connect: Connect;
  readonly keepAliveSeconds: number;
}

export function sessionExpiry(askedSeconds: number, limits: EdgeLimits): number {
  return Math.min(askedSeconds, limits.sessionExpirySecondsMax ?? Infinity);
}

/** A session while it has a connection on this edge: its parts, and the order in which they end. */
export class Session {
  readonly tenant: string;
  readonly clientId: string;
  readonly session: string;
  readonly version: ProtocolVersion;
  readonly keepAliveSeconds: number;
  readonly connectedAtMs = Date.now();
  readonly home: Tenant;
  readonly stats: Stats;
  readonly rights: Rights;
  /** Only a persistent session has an inbox and is stored. */
  readonly inbox: string | undefined;
  readonly stored: StoredSession | undefined;
  readonly ingress: Ingress;
  readonly deliveries: Deliveries;
  readonly subscriptions: Subscriptions;
  isClosed = false;
  private readonly claim: Claim;
  private readonly login: Login;
  private readonly certificateProblem: Terms["certificateProblem"];
  private mayConnect = true;
  private replaying: Replay | undefined;
  private lastReply: Promise<unknown> | undefined;

  constructor(
    private readonly broker: Broker,
    readonly connection: Connection,
    readonly outbox: Outbox,
    { claim, login, certificateProblem, rights, connect, keepAliveSeconds }: Terms,
  ) {
    const { tenant, clientId, state } = claim.record;
    this.tenant = tenant;
    this.clientId = clientId;
    this.session = claim.session;
    this.version = connect.version;
    this.keepAliveSeconds = keepAliveSeconds;
    this.claim = claim;
    this.login = login;
    this.certificateProblem = certificateProblem;
    this.rights = rights;
    this.home = broker.tenants.get(tenant);
    this.stats = this.home.stats;
    this.inbox = state?.inbox;
    const window = new Window(connect, broker.limits.inflightMax);
    this.deliveries = new Deliveries(broker, this, window);
    this.ingress = new Ingress(broker, this, state?.received);
    this.subscriptions = new Subscriptions(broker, this);
    this.stored = state && new StoredSession(broker, this, claim, state);
  }

  get identity(): Identity {
    return this.rights.identity;
  }

  get permits(): Permits {
    return this.rights.permits;
  }

  get address(): string | undefined {
    return this.connection.address;
  }

  /** Whether nothing is in flight in either direction. */
  get isQuiet(): boolean {
    const { ingress, deliveries } = this;
    return ingress.pipeline.isEmpty && deliveries.inflightCount + deliveries.backlogBytes === 0;
  }

  get replay(): Replay {
    return (this.replaying ??= this.deliveries.addSource(new Replay(this.broker, this)));
  }

  /** A client that the rules have shut out could read nothing, and would only lose its backlog. */
  get isInboxHeld(): boolean {
    return !this.mayConnect || this.replaying?.hasResends === true;
  }

  /** Why it would be refused if it connected now, if it would. */
  accessProblem(): string | undefined {
    const problem = this.login.problem() ?? this.certificateProblem?.();
    return problem ?? (this.mayConnect ? undefined : "the rules no longer let this client connect");
  }

  replayCheckpoint(): ReplayCheckpoint | undefined {
    return this.replaying?.checkpoint();
  }

  /** Makes the client known, and a resumed session routed. Nothing is sent until CONNACK is. */
  async arrive(isResumed: boolean): Promise<void> {
    const { stats, broker, claim } = this;
    broker.connections.clients.set(this.session, this);
    stats.connects++;
    stats.connectionsPeak = Math.max(++stats.connections, stats.connectionsPeak);
    this.onRulesChanged(); // they may have, while it waited for its session
    await broker.presence.connected(claim.record, this.address);
    if (!isResumed) return;
    const { inbox, replay } = claim.record.state!;
    await this.subscriptions.restore(inbox);
    const due = this.subscriptions
      .all()
      .filter(({ replayNumber = 0 }) => replayNumber > replay.doneThrough);
    const hasReplayed = replay.doneThrough > 0 || replay.after !== undefined;
    if (hasReplayed || due.length + replay.open.length > 0) this.replay.restore(replay, due);
    await this.stored!.catchUpWithWriters();
  }

  onRulesChanged(): void {
    this.rights.reload();
    this.mayConnect = this.rights.mayConnect();
    this.subscriptions.onRulesChanged();
    if (this.connection.isOpen) this.deliveries.pump();
  }

  /** CONNACK has been written. */
  begin(): void {
    this.replaying?.start();
  }

  /** Goes on after a write, or ends the connection if that fails. */
  after(work: Promise<unknown>, next: () => void): Promise<void> {
    return work.then(next, (error: unknown) => this.connection.fail(error));
  }

  /** SUBSCRIBE and UNSUBSCRIBE are worked on together, but answered in order. */
  async inReplyOrder<T>(
    work: Promise<T>,
    reply: (result: T) => Promise<void> | void,
  ): Promise<void> {
    const { lastReply } = this;
    const replied = work.finally(() => lastReply).then(reply);
    this.lastReply = replied;
    await replied;
    if (this.lastReply === replied) this.lastReply = undefined;
  }

  /** All that this connection will ever do is done before the session is let go (P5). */
  async leave(disconnection: Disconnection, onAnswered?: () => void): Promise<void> {
    try {
      await this.letGo(disconnection, onAnswered);
    } finally {
      this.home.holders--;
    }
  }

  private async letGo(
    { reason, keepsWill, sessionExpirySeconds }: Disconnection,
    onAnswered: (() => void) | undefined,
  ): Promise<void> {
    this.isClosed = true;
    this.claim.isInUse = false;
    this.broker.connections.clients.delete(this.session);
    this.stats.connections--;
    this.home.seats--;
    this.deliveries.close();
    this.stored?.feed.close();
    // Whatever fails here, the session must be let go, or its client could never come back.
    const { node, sessions, limits } = this.broker;
    const report = (error: unknown): void => node.scope.report(error);
    await this.ingress.answered().catch(report);
    onAnswered?.();
    await this.subscriptions.close().catch(report);
    const final = await this.stored?.close();
    const { record } = this.claim;
    const expirySeconds = sessionExpiry(
      sessionExpirySeconds ?? record.state?.expirySeconds ?? 0,
      limits,
    );
    const offline = {
      ...record,
      offlineSinceMs: Date.now(),
      will: keepsWill ? record.will : undefined,
      state: final && { ...final.state, expirySeconds },
    };
    await sessions.letGo(this.claim, offline, reason);
    if (this.claim.hasLostState) return;
    final?.onSaved();
    await this.stored?.feed.reader.deleteSpent();
  }
}
