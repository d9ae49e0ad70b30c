import { userOf, type Identity } from "@dunlin/access";
import { createMessage, ReasonCode, reasonName } from "@dunlin/protocol";
import { RateLimiter, type Clock } from "@dunlin/runtime";
import { matchesUnder, topicProblem } from "@dunlin/topic";
import type { SessionRecord } from "@dunlin/wire";
import type { Drops } from "../observe/drops.ts";
import type { Publisher } from "../publish/publisher.ts";
import type { ConnectorRoutes } from "../routing/connector-routes.ts";
import type { Matchers } from "../routing/matchers.ts";
import type { Tenant, Tenants } from "../tenants/tenants.ts";
import { CLIENT_DISCONNECT, CONNECTION_LOST } from "./disconnection.ts";

const PRESENCE = "$aws/events/presence";
const CONNECT_FAILED = `${PRESENCE}/connect_failed`;
const SUBSCRIPTIONS = "$aws/events/subscriptions";

const TOPIC_BYTES_MAX = 65_535;
/** A SUBSCRIBE may be as large as any message, so its filters may need several events. */
const FILTERS_CHARACTERS_MAX = 16_384;
/** Nothing slows a client that is refused, so past these its events are dropped. */
const FAILURES_EACH_SECOND_MAX = 100;
const FAILURES_AT_ONCE_MAX = 1000;
const FAILED_ID_CHARACTERS_MAX = 1024;

const AWS_REASONS = new Map([
  [CLIENT_DISCONNECT, "CLIENT_INITIATED_DISCONNECT"],
  [CONNECTION_LOST, "CONNECTION_LOST"],
  [reasonName(ReasonCode.SessionTakenOver), "DUPLICATE_CLIENTID"],
  [reasonName(ReasonCode.KeepAliveTimeout), "MQTT_KEEP_ALIVE_TIMEOUT"],
  [reasonName(ReasonCode.NotAuthorized), "AUTH_ERROR"],
  [reasonName(ReasonCode.QuotaExceeded), "THROTTLED"],
  [reasonName(ReasonCode.ServerUnavailable), "SERVER_ERROR"],
  [reasonName(ReasonCode.UnspecifiedError), "SERVER_ERROR"],
  [reasonName(ReasonCode.ServerShuttingDown), "SERVER_INITIATED_DISCONNECT"],
  [reasonName(ReasonCode.UseAnotherServer), "SERVER_INITIATED_DISCONNECT"],
  [reasonName(ReasonCode.AdministrativeAction), "SERVER_INITIATED_DISCONNECT"],
]);

export interface PresenceDeps {
  readonly clock: Clock;
  readonly tenants: Pick<Tenants, "all" | "get">;
  readonly matchers: Pick<Matchers, "hasFilterUnder">;
  readonly connectorRoutes: Pick<ConnectorRoutes, "hasFilterUnder">;
  readonly publisher: Pick<Publisher, "publishOwn">;
  readonly drops: Pick<Drops, "count" | "countNamed">;
  readonly topicLevelsMax: number;
}

/** Whom an event is about. A session's record is one. */
interface Subject {
  readonly clientId: string;
  readonly identity: Identity;
  readonly connection?: SessionRecord["connection"];
}

export interface FailedConnect extends Subject {
  readonly address: string | undefined;
  readonly reason: "AUTHENTICATION_FAILED" | "AUTHORIZATION_FAILED";
}

/**
 * Lifecycle events, in AWS IoT's shape. The session's owner publishes them, so those of one client
 * are in order (P5). They cost nothing while no filter could match them.
 */
export class Presence {
  private readonly failureRates = new WeakMap<Tenant, RateLimiter>();
  private failureCount = 0;

  constructor(private readonly deps: PresenceDeps) {}

  onRouteChange(tenant: string, filter: string): void {
    const wanted = filter.startsWith("$aws/") && this.deps.tenants.all.get(tenant)?.wantedEvents;
    if (!wanted) return;
    for (const prefix of wanted.keys()) if (matchesUnder(filter, prefix)) wanted.delete(prefix);
  }

  async connected(record: SessionRecord, ipAddress: string | undefined): Promise<void> {
    if (!(await this.isWanted(record.tenant, PRESENCE))) return;
    const versionNumber = record.connection!.version;
    await this.publish(record, PRESENCE, "connected", { versionNumber, ipAddress });
  }

  async disconnected(record: SessionRecord, reason: string): Promise<void> {
    if (!(await this.isWanted(record.tenant, PRESENCE))) return;
    await this.publish(record, PRESENCE, "disconnected", {
      versionNumber: record.connection!.version,
      clientInitiatedDisconnect: reason === CLIENT_DISCONNECT,
      disconnectReason: AWS_REASONS.get(reason) ?? "CLIENT_ERROR",
    });
  }

  async subscriptionsChanged(
    record: SessionRecord,
    eventType: "subscribed" | "unsubscribed",
    filters: readonly string[],
  ): Promise<void> {
    if (filters.length === 0 || !(await this.isWanted(record.tenant, SUBSCRIPTIONS))) return;
    for (const topics of inBatches(filters)) {
      await this.publish(record, SUBSCRIPTIONS, eventType, { topics });
    }
  }

  async connectFailed(failure: FailedConnect): Promise<void> {
    const { address: ipAddress, reason: connectFailureReason } = failure;
    const { tenant } = failure.identity;
    // Under no client's id, or a flood would have a line of the log for each id that it makes up.
    const drop = (): void =>
      this.deps.drops.countNamed("event_refused", { tenant, clientId: "" }, 1);
    if (failure.clientId.length > FAILED_ID_CHARACTERS_MAX) return;
    if (this.failureCount >= FAILURES_AT_ONCE_MAX) return drop();
    this.failureCount++;
    try {
      if (!(await this.isWanted(tenant, CONNECT_FAILED))) return;
      if (!this.admitsFailure(this.deps.tenants.get(tenant))) return drop();
      await this.publish(failure, PRESENCE, "connect_failed", { connectFailureReason, ipAddress });
    } finally {
      this.failureCount--;
    }
  }

  private admitsFailure(tenant: Tenant): boolean {
    const rate =
      this.failureRates.get(tenant) ?? new RateLimiter(FAILURES_EACH_SECOND_MAX, undefined);
    this.failureRates.set(tenant, rate);
    return rate.admit(0, this.deps.clock.monotonicMs()) === 0;
  }

  private async publish(
    { clientId, identity, connection }: Subject,
    prefix: string,
    eventType: string,
    facts: object,
  ): Promise<void> {
    const { tenant } = identity;
    const topic = `${prefix}/${eventType}/${clientId}`;
    // As on AWS, a client id that cannot be part of a topic has no events.
    const problem = topicProblem(topic, this.deps.topicLevelsMax);
    if (problem !== undefined || Buffer.byteLength(topic) > TOPIC_BYTES_MAX) return;
    const timestamp = this.deps.clock.nowMs();
    const payload = JSON.stringify({
      clientId,
      thingName: identity.thing?.name,
      timestamp,
      eventType,
      sessionIdentifier: connection!.id,
      principalIdentifier: userOf(identity) ?? "",
      ...facts,
    });
    const message = createMessage({ topic, payload, qos: 1, retain: false }, timestamp);
    const reason = await this.deps.publisher.publishOwn(tenant, message);
    if (reason === ReasonCode.QuotaExceeded) {
      this.deps.drops.count("event_refused", { tenant, clientId });
    }
  }

  private isWanted(tenant: string, prefix: string): Promise<boolean> {
    const { tenants, matchers, connectorRoutes } = this.deps;
    if (connectorRoutes.hasFilterUnder(tenant, prefix)) return Promise.resolve(true);
    const { wantedEvents } = tenants.get(tenant);
    const isWanted = wantedEvents.get(prefix) ?? matchers.hasFilterUnder(tenant, prefix);
    wantedEvents.set(prefix, isWanted);
    return isWanted;
  }
}

function inBatches(filters: readonly string[]): string[][] {
  const batches: string[][] = [];
  let characters = Infinity;
  for (const filter of filters) {
    if (characters + filter.length > FILTERS_CHARACTERS_MAX) {
      batches.push([]);
      characters = 0;
    }
    batches.at(-1)!.push(filter);
    characters += filter.length;
  }
  return batches;
}
