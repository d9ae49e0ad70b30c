import { Refusal } from "@dunlin/admin";
import type { Cluster } from "../cluster.ts";

/** An operator is told at once, where a client would wait. */
export function needMatcher({ membership }: Cluster): void {
  if (membership.roster.matchers.length > 0) return;
  throw new Refusal("unavailable", "No matcher is running.");
}
