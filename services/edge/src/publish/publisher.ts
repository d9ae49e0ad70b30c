import { userOf, type Access, type Identity } from "@dunlin/access";
import { decodeMessage, isFailure, ReasonCode, type Message } from "@dunlin/protocol";
import { deferred } from "@dunlin/runtime";
import { isBrokerTopic } from "@dunlin/topic";
import { keys, type SessionRecord } from "@dunlin/wire";
import type { Sender } from "../observe/tracer.ts";
import { Rights } from "../tenants/rights.ts";
import type { Tenants } from "../tenants/tenants.ts";
import type { IngressDeps } from "./ingress.ts";
import { Pipeline } from "./pipeline.ts";

export type Published =
  "published" | "forbidden" | "reserved" | "rate-limited" | "store-full" | "unavailable";

export function topicRefusal(
  access: Access,
  identity: Identity,
  message: Pick<Message, "topic" | "retain">,
): "reserved" | "forbidden" | undefined {
  if (isBrokerTopic(message.topic)) return "reserved";
  return new Rights(access, identity, "").mayPublish(message) ? undefined : "forbidden";
}

export interface PublisherDeps extends Omit<IngressDeps, "receiveMaximum" | "origins"> {
  readonly access: Access;
  readonly tenants: Pick<Tenants, "get">;
}

/** Publishes for HTTP, wills and the broker itself. Calls resolve when a PUBACK would be sent. */
export class Publisher {
  constructor(private readonly deps: PublisherDeps) {}

  /** For an HTTP request, which is refused where a connection would wait. */
  async publishFor(identity: Identity, message: Message, traceparent?: string): Promise<Published> {
    const { pipeline, access, tenants, rateLimiters } = this.deps;
    const tenant = tenants.get(identity.tenant);
    const sender = sessionless(tenant.name, userOf(identity));
    const refusal = topicRefusal(access, identity, message);
    if (refusal !== undefined) return refusal;
    if (!pipeline.lease.hasLease()) return "unavailable";
    const own = rateLimiters.of(sender.sessionKey, access.devices?.deviceOf(identity));
    for (const limiter of [own, tenant.rateLimiter]) {
      if (limiter?.admit(message.size, pipeline.scope.clock.monotonicMs())) return "rate-limited";
    }
    tenant.stats.messagesReceived++;
    const reason = await this.publish(sender, message, false, traceparent);
    if (reason === ReasonCode.QuotaExceeded) return "store-full";
    return isFailure(reason) ? "unavailable" : "published";
  }

  /** For the broker and its operators: with no access check, so on any topic. */
  publishOwn(tenant: string, message: Message): Promise<ReasonCode> {
    return this.publish(sessionless(tenant), message, false);
  }

  /** Resolves when every recipient has the will (P6). */
  async publishWill(
    sessionKey: string,
    { tenant, clientId, identity, will }: SessionRecord,
  ): Promise<void> {
    const { pipeline, access, drops, denials } = this.deps;
    const sender = { tenant, sessionKey, clientId, user: userOf(identity) };
    const stored = decodeMessage(Buffer.from(will!.message, "base64"));
    const message = stored.restartedAt(pipeline.scope.clock.nowMs());
    // It was allowed at CONNECT, but the rules may have changed since.
    await access.devices?.follow(identity);
    const rights = new Rights(access, identity, clientId);
    if (access.bans.has({ clientId }, tenant, sender.user))
      return drops.count("not_authorized", sender);
    if (!rights.mayPublish(message)) {
      denials.logPublish(rights, message, "a will is void");
      return drops.count("not_authorized", sender);
    }
    const reason = await this.publish(sender, message, true);
    if (reason === ReasonCode.QuotaExceeded) drops.count("will_refused", sender);
  }

  private async publish(
    sender: Sender,
    message: Message,
    isWill: boolean,
    traceparent?: string,
  ): Promise<ReasonCode> {
    const { tenants, drops } = this.deps;
    const failed = deferred<never>();
    const owner = { onSettled: () => {}, onError: failed.reject, onAborted: failed.reject };
    const unlimited = { stats: tenants.get(sender.tenant).stats, rateLimiter: undefined };
    const pipeline = new Pipeline(this.deps.pipeline, owner, sender, unlimited);
    const publication = pipeline.createPublication(message, 0);
    publication.isWill = isWill;
    pipeline.add(publication, traceparent);
    await Promise.race([pipeline.drained(), failed.promise]);
    if (publication.isRefused) drops.countRefusal(publication.reason);
    return publication.reason;
  }
}

/** No client has an id with U+0000, so No Local never takes these messages for a client's own. */
export function sessionless(tenant: string, user?: string): Sender {
  return { tenant, sessionKey: keys.session(tenant, `\0${user ?? ""}`), clientId: "", user };
}
