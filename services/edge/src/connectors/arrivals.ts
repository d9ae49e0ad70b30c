import { TENANT_NAME } from "@dunlin/access";
import { decodeMessage, type Message } from "@dunlin/protocol";
import { deferred } from "@dunlin/runtime";
import { isBrokerTopic, topicProblem } from "@dunlin/topic";
import type { ArrivalOutcome, EncodedArrival } from "@dunlin/wire";
import type { EdgeLimits } from "../options.ts";
import { Pipeline, type PipelineDeps } from "../publish/pipeline.ts";
import type { Publication } from "../publish/publication.ts";
import { sessionless } from "../publish/publisher.ts";
import type { Tenants } from "../tenants/tenants.ts";

export interface ArrivalsDeps {
  readonly pipeline: PipelineDeps;
  readonly tenants: Pick<Tenants, "get">;
  readonly limits: Pick<EdgeLimits, "packetBytesMax" | "topicLevelsMax">;
}

/** Publishes what a connector has brought, each tenant's in order. Its `in` filters are its rights. */
export async function publishArrivals(
  deps: ArrivalsDeps,
  connector: string,
  arrivals: readonly EncodedArrival[],
): Promise<ArrivalOutcome[]> {
  const failed = deferred<never>();
  const owner = { onSettled: () => {}, onError: failed.reject, onAborted: failed.reject };
  const pipelines = new Map<string, Pipeline>();
  const pipelineOf = (tenant: string): Pipeline => {
    if (!pipelines.has(tenant)) {
      const sender = { ...sessionless(tenant, `\0${connector}`), user: undefined, connector };
      const unlimited = { stats: deps.tenants.get(tenant).stats, rateLimiter: undefined };
      pipelines.set(tenant, new Pipeline(deps.pipeline, owner, sender, unlimited));
    }
    return pipelines.get(tenant)!;
  };

  const added = arrivals.map((arrival): Publication | { problem: string } => {
    const message = decodeMessage(Buffer.from(arrival.message, "base64"));
    const problem = problemOf(arrival.tenant, message, deps.limits);
    if (problem !== undefined) return { problem };
    const pipeline = pipelineOf(arrival.tenant);
    const publication = pipeline.createPublication(message, 0);
    pipeline.stats.messagesReceived++;
    pipeline.add(publication, arrival.traceparent);
    return publication;
  });
  const drained = Array.from(pipelines.values(), (pipeline) => pipeline.drained());
  await Promise.race([Promise.all(drained), failed.promise]);
  return added.map((each) => ("problem" in each ? each : outcomeOf(each)));
}

function outcomeOf({ isRefused, isOverTenantLimit }: Publication): ArrivalOutcome {
  if (!isRefused) return "published";
  return isOverTenantLimit ? "tenant-full" : "store-full";
}

function problemOf(
  tenant: string,
  message: Message,
  limits: ArrivalsDeps["limits"],
): string | undefined {
  if (!TENANT_NAME.test(tenant)) return "no tenant can have that name";
  if (message.size > limits.packetBytesMax) return `it is over ${limits.packetBytesMax} bytes`;
  if (isBrokerTopic(message.topic)) return "the topic belongs to the broker";
  return topicProblem(message.topic, limits.topicLevelsMax);
}
