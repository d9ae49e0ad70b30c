import { Refusal, type Parsed, type views } from "@dunlin/admin";
import type { Message } from "@dunlin/protocol";
import type { Store } from "@dunlin/store";
import { keys } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { EdgeLimits } from "../options.ts";
import { askMatcher } from "./ask-matcher.ts";
import { viewOf } from "./messages.ts";

/** A page ends once it has fetched this much. */
const PAGE_BYTES = 4 * 1024 * 1024;

export interface RetainedDeps {
  readonly cluster: Cluster;
  readonly store: Pick<Store, "retained">;
  readonly limits: EdgeLimits;
}

export async function listRetained(
  deps: RetainedDeps,
  request: Parsed<"listRetained">,
): Promise<views.Page<views.Message>> {
  const page = await askMatcher(deps.cluster, "pageRetained", request);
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
  { store, cluster }: RetainedDeps,
  tenant: string,
  topic: string,
  expectedBytes: number,
): Promise<Message | undefined> {
  const entry = await store.retained.get(keys.retained(tenant, topic), expectedBytes);
  const message = entry?.value.message;
  const nowMs = cluster.scope.clock.nowMs();
  return message?.payloadSize === 0 || message?.isExpired(nowMs) ? undefined : message;
}
