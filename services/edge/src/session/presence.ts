import { userOf } from "@dunlin/access";
import { createMessage, ReasonCode, reasonName } from "@dunlin/protocol";
import type { Clock } from "@dunlin/runtime";
import { topicProblem } from "@dunlin/topic";
import type { SessionRecord } from "@dunlin/wire";
import type { Drops } from "../observe/drops.ts";
import type { Publisher } from "../publish/publisher.ts";
import type { ConnectorRoutes } from "../routing/connector-routes.ts";
import type { Matchers } from "../routing/matchers.ts";
import type { Tenants } from "../tenants/tenants.ts";
import { CLIENT_DISCONNECT, CONNECTION_LOST } from "./disconnection.ts";

const ROOT_LEVEL = "$aws";
const TOPIC_BYTES_MAX = 65_535;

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
  readonly drops: Pick<Drops, "count">;
  readonly topicLevelsMax: number;
}

/**
 * Connect and disconnect events, in AWS IoT's shape. The session's owner publishes them, so those
 * of one client are in order (P5). They cost nothing while no filter could match them.
 */
export class Presence {
  constructor(private readonly deps: PresenceDeps) {}

  onRouteChange(tenant: string, filter: string): void {
    const known = filter.startsWith(`${ROOT_LEVEL}/`) && this.deps.tenants.all.get(tenant);
    if (known) known.wantsPresence = undefined;
  }

  connected(record: SessionRecord, ipAddress: string | undefined): Promise<void> {
    return this.publish(record, "connected", { ipAddress });
  }

  disconnected(record: SessionRecord, reason: string): Promise<void> {
    return this.publish(record, "disconnected", {
      clientInitiatedDisconnect: reason === CLIENT_DISCONNECT,
      disconnectReason: AWS_REASONS.get(reason) ?? "CLIENT_ERROR",
    });
  }

  private async publish(record: SessionRecord, eventType: string, facts: object): Promise<void> {
    const { tenant, clientId, identity, connection } = record;
    if (!(await this.isWanted(tenant))) return;
    const topic = `${ROOT_LEVEL}/events/presence/${eventType}/${clientId}`;
    // As on AWS, a client id that cannot be part of a topic has no events.
    const problem = topicProblem(topic, this.deps.topicLevelsMax);
    if (problem !== undefined || Buffer.byteLength(topic) > TOPIC_BYTES_MAX) return;
    const timestamp = this.deps.clock.nowMs();
    const payload = JSON.stringify({
      clientId,
      timestamp,
      eventType,
      sessionIdentifier: connection!.id,
      principalIdentifier: userOf(identity) ?? "",
      versionNumber: connection!.version,
      ...facts,
    });
    const message = createMessage({ topic, payload, qos: 1, retain: false }, timestamp);
    const reason = await this.deps.publisher.publishOwn(tenant, message);
    if (reason === ReasonCode.QuotaExceeded) this.deps.drops.count("event_refused", record);
  }

  private isWanted(tenant: string): Promise<boolean> {
    const { tenants, matchers, connectorRoutes } = this.deps;
    if (connectorRoutes.hasFilterUnder(tenant, ROOT_LEVEL)) return Promise.resolve(true);
    return (tenants.get(tenant).wantsPresence ??= matchers.hasFilterUnder(tenant, ROOT_LEVEL));
  }
}
