import { TENANT_NAME } from "@dunlin/access";
import { matches, topicProblem } from "@dunlin/topic";
import { ALL_TENANTS, type ConnectorConfig } from "../config/connector.ts";

export interface NearTopic {
  readonly tenant: string;
  readonly topic: string;
}

export const NO_TOPIC_LEFT = 'nothing is left of its topic without the "strip-prefix"';

/** Between Dunlin's topics and the far side's: PREFIX/TENANT/REST, where the first two are optional. */
export class TopicMap {
  constructor(
    private readonly config: Pick<ConnectorConfig, "tenant" | "stripPrefix" | "prefix" | "in">,
  ) {}

  /** Empty if nothing is left. */
  toFar(tenant: string, topic: string): string {
    const { prefix, stripPrefix } = this.config;
    const hasTenant = this.config.tenant === ALL_TENANTS;
    if (!hasTenant && prefix === "" && stripPrefix === "") return topic;
    const levels = prefix === "" ? [] : [prefix];
    if (hasTenant) levels.push(tenant);
    const rest = after(stripPrefix, topic);
    if (rest !== null) levels.push(rest ?? topic);
    return levels.join("/");
  }

  filterToFar(filter: string): string {
    return this.toFar("+", filter);
  }

  /** Undefined unless the topic is one that `in` asks for. */
  toNear(farTopic: string): NearTopic | undefined {
    const { prefix, stripPrefix } = this.config;
    let { tenant } = this.config;
    let rest = after(prefix, farTopic);
    if (rest === undefined) return undefined;
    if (tenant === ALL_TENANTS) {
      tenant = rest?.split("/", 1)[0] ?? "";
      if (!TENANT_NAME.test(tenant)) return undefined;
      rest = after(tenant, rest!) ?? null;
    }
    const topic = [stripPrefix || null, rest].filter((part) => part !== null).join("/");
    const isAsked = this.config.in.some((filter) => matches(filter, topic));
    return isAsked && !topicProblem(topic, Infinity) ? { tenant, topic } : undefined;
  }
}

/** The levels after a prefix: null if there are none, and undefined if it is not the topic's. */
function after(prefix: string, topic: string): string | null | undefined {
  if (prefix === "") return topic;
  if (topic === prefix) return null;
  return topic.startsWith(`${prefix}/`) ? topic.slice(prefix.length + 1) : undefined;
}
