import { createMessage, ReasonCode, reasonName } from "@dunlin/protocol";
import type { SessionRecord } from "@dunlin/store";
import { topicProblem } from "@dunlin/topic";
import { publishOwn } from "../publish/publisher.ts";
import type { Broker } from "../wiring.ts";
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

/**
 * Connect and disconnect events, in AWS IoT's shape. The session's owner publishes them, so those
 * of one client are in order (P5). They cost nothing while no filter could match them.
 */
export class Presence {
  constructor(private readonly broker: Broker) {}

  onRouteChange(tenant: string, filter: string): void {
    const known = filter.startsWith(`${ROOT_LEVEL}/`) && this.broker.tenants.all.get(tenant);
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
    const problem = topicProblem(topic, this.broker.limits.topicLevelsMax);
    if (problem !== undefined || Buffer.byteLength(topic) > TOPIC_BYTES_MAX) return;
    const timestamp = Date.now();
    const payload = JSON.stringify({
      clientId,
      timestamp,
      eventType,
      sessionIdentifier: connection!.id,
      principalIdentifier: identity.username ?? identity.commonName ?? "",
      versionNumber: connection!.version,
      ...facts,
    });
    const message = createMessage({ topic, payload, qos: 1, retain: false }, timestamp);
    const reason = await publishOwn(this.broker, tenant, message);
    if (reason === ReasonCode.QuotaExceeded) this.broker.drops.count("event_refused", record);
  }

  private isWanted(tenant: string): Promise<boolean> {
    const { tenants, matchers } = this.broker;
    return (tenants.get(tenant).wantsPresence ??= matchers.hasFilterUnder(tenant, ROOT_LEVEL));
  }
}
