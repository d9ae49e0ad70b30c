// What the store has of the clients in a question: the publisher, and those who are offline.
import type { Access } from "@dunlin/access";
import type { views } from "@dunlin/admin";
import { isBrokerTopic } from "@dunlin/topic";
import { keys, type Hypothesis } from "@dunlin/wire";
import type { Route } from "../../routing/route.ts";
import type { SubscriptionSpec } from "../../subscribe/subscriptions.ts";
import { Rights } from "../../tenants/rights.ts";
import { subscriptionsOf, type ClientsDeps } from "../clients.ts";

export interface StoredClientsDeps extends ClientsDeps {
  readonly access: Access;
}

/** The ids of the route's persistent subscribers and members, connected or not. */
export function storedIdsOf({ inboxes, groups }: Route): string[] {
  const ids = inboxes.map(({ target }) => target.principal.clientId);
  const memberIds = groups.flatMap(([, , , members]) => members.map(({ clientId }) => clientId));
  return memberIds.length === 0 ? ids : [...new Set([...ids, ...memberIds])];
}

/** A publisher that is not connected and has no session has no rights to judge by. */
export async function refusalByRules(
  deps: StoredClientsDeps,
  { tenant, topic, from }: Hypothesis,
): Promise<views.Explanation["refusal"]> {
  if (from === undefined) return undefined;
  const reason = "not_authorized";
  if (isBrokerTopic(topic))
    return {
      reason,
      summary: "The publisher would be refused, since the topic belongs to the broker.",
    };
  const record = await deps.journals.session(keys.session(tenant, from));
  const rights = record && (await rightsOf(deps, record));
  if (!rights || rights.mayPublish({ topic, retain: false })) return undefined;
  const { rule } = rights.permits.explain("publish", topic);
  return {
    reason,
    summary: "An access rule does not let the publisher publish to this topic.",
    rule,
  };
}

async function rightsOf(
  { access }: StoredClientsDeps,
  { identity, clientId }: Pick<Rights, "identity" | "clientId">,
): Promise<Rights> {
  await access.devices?.follow(identity);
  return new Rights(access, identity, clientId);
}

export async function offlineSession(
  deps: StoredClientsDeps,
  tenant: string,
  clientId: string,
): Promise<[Rights, SubscriptionSpec[]] | undefined> {
  const record = await deps.journals.session(keys.session(tenant, clientId));
  if (record?.state === undefined) return undefined;
  return Promise.all([rightsOf(deps, record), subscriptionsOf(deps, record)]);
}
