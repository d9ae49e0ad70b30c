import { userOf, type Action, type Identity, type Permits } from "@dunlin/access";
import type { Message } from "@dunlin/protocol";
import type { Scope } from "@dunlin/runtime";
import { isBrokerTopic } from "@dunlin/topic";

/** A device may ask for the same thing all day. Past these, denials are counted but not logged. */
const PERIOD_MS = 60_000;
const LINES_EACH_CLIENT_MAX = 16;
const CLIENTS_MAX = 4096;
const TOPIC_CHARACTERS_MAX = 1024;

const RESERVED = "the topic belongs to the broker";

interface Denied {
  readonly clientId: string;
  readonly identity: Identity;
  readonly permits: Permits;
}

/** Logs what the rules refuse, with the client, its user, the topic and the rule. */
export class Denials {
  private readonly logged = new Map<string, Set<string>>();

  constructor(private readonly scope: Scope) {
    scope.every(PERIOD_MS, () => this.logged.clear());
  }

  /** `resource` is a topic, a filter or, for "connect", the client id. */
  log(client: Denied, action: Action, resource: string, msg = "access denied"): void {
    const { clientId, identity, permits } = client;
    const key = `${identity.tenant} ${clientId}`;
    if (!this.logged.has(key) && this.logged.size >= CLIENTS_MAX) return;
    const lines = this.logged.get(key) ?? new Set();
    const topic = resource.slice(0, TOPIC_CHARACTERS_MAX);
    if (lines.size >= LINES_EACH_CLIENT_MAX || lines.has(action + topic)) return;
    this.logged.set(key, lines.add(action + topic));

    const isReserved = action === "publish" && isBrokerTopic(resource);
    const rule = isReserved ? RESERVED : permits.explain(action, resource).rule;
    const facts = { tenant: identity.tenant, clientId, user: userOf(identity), action, rule };
    this.scope.log.warn(action === "connect" ? facts : { ...facts, topic }, msg);
  }

  logPublish(client: Denied, { topic }: Pick<Message, "topic">, msg?: string): void {
    const isOnlyRetain = !isBrokerTopic(topic) && client.permits.allows("publish", topic);
    this.log(client, isOnlyRetain ? "retain" : "publish", topic, msg);
  }
}
