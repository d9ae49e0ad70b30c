import { Refusal } from "@dunlin/admin";
import type { Answer, CallName, CallRequest } from "@dunlin/wire";
import type { Broker } from "../wiring.ts";

/** The answers of every edge that has one. An edge that hangs holds this up until its lease ends. */
export async function askEdges<Name extends CallName>(
  { node }: Broker,
  name: Name,
  request: CallRequest<Name>,
): Promise<NonNullable<Answer<Name>>[]> {
  const asked = node.membership.roster.edges.map((edge) => node.mesh.call(edge, name, request));
  const answers: (Answer<Name> | undefined)[] = await Promise.all(asked);
  return answers.filter((answer) => answer !== undefined && answer !== null);
}

/** Always the oldest matcher, so that what it has read from the store serves every edge. */
export async function askMatcher<Name extends CallName>(
  broker: Broker,
  name: Name,
  request: CallRequest<Name>,
): Promise<Answer<Name>> {
  needMatcher(broker);
  return broker.node.mesh.callAny("matchers", 0, name, request);
}

export function needMatcher({ node }: Broker): void {
  if (node.membership.roster.matchers.length > 0) return;
  throw new Refusal("unavailable", "No matcher is running.");
}
