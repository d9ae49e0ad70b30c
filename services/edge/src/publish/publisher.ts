// Messages with no connection behind them: HTTP requests, wills, and the broker's own.
import type { Access, Identity } from "@dunlin/access";
import { ReasonCode, type Message } from "@dunlin/protocol";
import { deferred } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { isBrokerTopic } from "@dunlin/topic";
import { keys } from "@dunlin/wire";
import type { Sender } from "../observe/tracer.ts";
import { Rights } from "../tenants/rights.ts";
import type { Broker } from "../wiring.ts";
import { Publication } from "./publication.ts";
import { publisherHash, retain } from "./retainer.ts";
import { UsedLinks } from "./used-links.ts";

export type Published =
  "published" | "forbidden" | "reserved" | "rate-limited" | "store-full" | "unavailable";

export interface Manner {
  /** Nobody could be told of a refusal, so it may use the room that the store keeps in reserve. */
  readonly usesReserve?: boolean;
  /** In place of the ordinary write of a retained message. */
  readonly store?: () => Promise<void>;
  readonly traceparent?: string;
}

export function topicRefusal(
  access: Access,
  identity: Identity,
  message: Pick<Message, "topic" | "retain">,
): "reserved" | "forbidden" | undefined {
  if (isBrokerTopic(message.topic)) return "reserved";
  return new Rights(access, identity, "").mayPublish(message) ? undefined : "forbidden";
}

/** For a client that has no session. Resolves when a PUBACK would be sent. */
export async function publishFor(
  broker: Broker,
  identity: Identity,
  message: Message,
  traceparent?: string,
): Promise<Published> {
  const { node, options, tenants } = broker;
  const tenant = tenants.get(identity.tenant);
  // No client has an id with U+0000, so No Local never takes these for a client's own.
  const session = keys.session(tenant.name, `\0${identity.username ?? identity.commonName ?? ""}`);
  const refusal = topicRefusal(options.access, identity, message);
  if (refusal !== undefined) return refusal;
  if (!node.membership.hasLease() || !broker.isReady()) return "unavailable";
  for (const pace of [broker.paces.of(session), tenant.pace]) {
    if (pace?.admit(message.size, performance.now())) return "rate-limited";
  }
  tenant.stats.messagesReceived++;
  const sender = { tenant: tenant.name, session, clientId: "" };
  const reason = await publishOnce(broker, sender, message, { traceparent });
  if (reason === ReasonCode.QuotaExceeded) return "store-full";
  return reason >= ReasonCode.UnspecifiedError ? "unavailable" : "published";
}

/** With no access check, so on any topic. */
export function publishOwn(broker: Broker, tenant: string, message: Message): Promise<ReasonCode> {
  const sender = { tenant, session: keys.session(tenant, "\0"), clientId: "" };
  return publishOnce(broker, sender, message, {});
}

/** Resolves when every recipient has the message, or it is refused. */
export async function publishOnce(
  broker: Broker,
  sender: Sender,
  message: Message,
  manner: Manner,
): Promise<ReasonCode> {
  const { node, router, topics, origins, tracer, quota, tenants } = broker;
  let woken = deferred();
  const resume = (): void => woken.resolve();
  const { session } = sender;
  const { stats } = tenants.get(sender.tenant);
  const publisher = {
    session,
    hash: publisherHash(session),
    stats,
    usedLinks: new UsedLinks(),
    resume,
  };
  const topic = topics.get(sender.tenant, message.topic);
  const publication = new Publication(topic, message, 0, { resumeSoon: resume });
  if (tracer.isActive) publication.span = tracer.begin(sender, message, manner.traceparent);
  if (publication.span !== undefined) broker.lookups.trace(topic, publication.span);
  if (message.qos === 2) publication.origin = origins.create();

  if (message.retain) {
    await retain(broker, sender, message, manner.store).catch((error: unknown) => {
      if (!(error instanceof StoreRefusal)) throw error;
      publication.refuse(ReasonCode.QuotaExceeded);
    });
  }
  while (!publication.isRefused) {
    await node.membership.whenLeased();
    woken = deferred();
    if (router.route(publisher, publication, quota.isFull && !manner.usesReserve, Date.now()))
      break;
    await woken.promise;
  }
  while (publication.holds > 0) await (woken = deferred()).promise;
  await publisher.usedLinks.received();
  if (publication.origin !== undefined) origins.settle(publication.origin);
  if (publication.isRefused) broker.drops.countRefusal(publication.reason);
  publication.endSpan();
  return publication.reason;
}
