import { mergePages, Refusal, type Parsed, type views } from "@dunlin/admin";
import type { Message } from "@dunlin/protocol";
import { keys } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Journals } from "../journal/journals.ts";
import type { RetainedStore } from "../journal/retained.ts";
import type { EdgeLimits } from "../options.ts";
import { viewOf } from "./messages.ts";
import { needMatcher } from "./need-matcher.ts";

/** A page ends once it has fetched this much. */
const PAGE_BYTES = 4 * 1024 * 1024;

export interface RetainedDeps {
  readonly cluster: Cluster;
  readonly retained: Pick<RetainedStore, "list" | "get">;
  readonly journals: Pick<Journals, "askAll">;
  readonly limits: EdgeLimits;
}

export async function listRetained(
  deps: RetainedDeps,
  request: Parsed<"listRetained">,
): Promise<views.Page<views.Message>> {
  needMatcher(deps.cluster);
  const page = await deps.retained.list(request.tenant, request.filter, request);
  let bytesSoFar = 0;
  const wanted = page.items.filter(([, bytes]) => (bytesSoFar += bytes) - bytes < PAGE_BYTES);
  const messages = await Promise.all(
    wanted.map(([topic, bytes]) => fetchRetained(deps, request.tenant, topic, bytes)),
  );
  return {
    items: messages.flatMap((message) => (message ? viewOf(message, request.payloadBytes) : [])),
    next: wanted.length < page.items.length ? wanted.at(-1)![0] : page.next,
  };
}

/** Several partitions may have topics under one level. */
export async function browseRetained(
  { cluster, journals }: RetainedDeps,
  request: Parsed<"browseRetained">,
): Promise<views.Page<views.TopicNode>> {
  needMatcher(cluster);
  const pages = await journals.askAll("browseRetained", request);
  const nodes = new Map<string, views.TopicNode>();
  for (const node of pages.flatMap(({ items }) => items)) {
    const { isRetained, hasChildren } = nodes.get(node.topic) ?? node;
    nodes.set(node.topic, {
      ...node,
      isRetained: isRetained || node.isRetained,
      hasChildren: hasChildren || node.hasChildren,
    });
  }
  const merged = [
    { items: [...nodes.values()] },
    ...pages.map(({ next }) => ({ items: [], next })),
  ];
  return mergePages(merged, ({ topic }) => topic, { limit: request.limit });
}

export async function getRetained(
  deps: RetainedDeps,
  tenant: string,
  topic: string,
): Promise<Message> {
  const message = await fetchRetained(deps, tenant, topic, deps.limits.packetBytesMax);
  if (message === undefined) throw new Refusal("missing", "This topic has no retained message.");
  return message;
}

async function fetchRetained(
  { retained, cluster }: RetainedDeps,
  tenant: string,
  topic: string,
  expectedBytes: number,
): Promise<Message | undefined> {
  needMatcher(cluster);
  const message = (await retained.get(keys.retained(tenant, topic), expectedBytes))?.message;
  const nowMs = cluster.scope.clock.nowMs();
  return message?.isExpired(nowMs) ? undefined : message;
}
