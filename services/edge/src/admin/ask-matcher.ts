import { Refusal } from "@dunlin/admin";
import type { Answer, CallName, CallRequest } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

/** Always the oldest matcher, so that what it has read from the store serves every edge. */
export async function askMatcher<Name extends CallName>(
  cluster: Cluster,
  name: Name,
  request: CallRequest<Name>,
): Promise<Answer<Name>> {
  needMatcher(cluster);
  return cluster.mesh.callAny("matchers", 0, name, request);
}

export function needMatcher({ membership }: Cluster): void {
  if (membership.roster.matchers.length > 0) return;
  throw new Refusal("unavailable", "No matcher is running.");
}
