// Why a client is not among a message's recipients at all.
import type { Access } from "@dunlin/access";
import type { views } from "@dunlin/admin";
import { matches, parseSubscriptionFilter } from "@dunlin/topic";
import type { ClientName, Miss } from "@dunlin/wire";
import { REFUSED_FILTERS_MAX } from "../../observe/refused-filters.ts";
import type { SubscriptionSpec } from "../../subscribe/subscriptions.ts";
import { filterAsRouted } from "../../tenants/filters.ts";
import type { Rights } from "../../tenants/rights.ts";
import type { ClientsDeps } from "../clients.ts";
import { nearestOf } from "./near-miss.ts";
import { summaryOfMiss } from "./summaries.ts";

export type Judgement = Omit<views.Verdict, keyof views.History>;

export interface NonRecipientDeps extends Pick<ClientsDeps, "cluster" | "journals"> {
  readonly access: Access;
}

export function missOf(
  { permits }: Rights,
  subscriptions: readonly SubscriptionSpec[],
  topic: string,
): Miss {
  const { isAllowed, rule } = permits.explain("receive", topic);
  return { nearest: nearestOf(subscriptions, topic), rule: isAllowed ? undefined : rule };
}

/** `miss` is undefined if the client is not connected and has no session. */
export async function judgeNonRecipient(
  deps: NonRecipientDeps,
  { tenant, clientId, topic }: ClientName & { topic: string },
  miss: Miss | undefined,
  { refusedFilters = [], lastDisconnect }: views.History,
  seesOtherTenants: boolean,
): Promise<Judgement> {
  const settings = deps.access.tenant(tenant);
  const refused = refusedFilters.findLast(({ filter }) =>
    matches(filterAsRouted(settings, parseSubscriptionFilter(filter).filter), topic),
  );
  if (refused !== undefined) {
    const { filter, rule } = refused;
    const summary = `It asked for ${JSON.stringify(filter)}, and that SUBSCRIBE was refused.`;
    return {
      clientId,
      edge: miss?.edge,
      edgeName: miss?.edgeName,
      outcome: "subscribe_refused",
      summary,
      filter,
      rule,
    };
  }
  if (miss !== undefined) {
    const doubt =
      refusedFilters.length < REFUSED_FILTERS_MAX
        ? ""
        : ` It may have been refused one that does: only its last ${REFUSED_FILTERS_MAX} refusals are remembered.`;
    const summary = summaryOfMiss(miss.nearest) + doubt;
    return { clientId, outcome: "not_subscribed", summary, ...miss };
  }

  const tenants = seesOtherTenants ? await otherTenantsOf(deps, { tenant, clientId }) : [];
  if (tenants.length > 0) {
    const summary = `It is in another tenant, which shares no topics with this one: ${tenants.join(", ")}.`;
    return { clientId, outcome: "other_tenant", summary, tenants };
  }
  if (lastDisconnect !== undefined)
    return { clientId, outcome: "offline", summary: "It is offline, and its session has ended." };
  const summary = "No client with this id is connected or has a session.";
  return { clientId, outcome: "unknown", summary };
}

async function otherTenantsOf(
  { cluster, journals }: NonRecipientDeps,
  { tenant, clientId }: ClientName,
): Promise<string[]> {
  const found = await Promise.all([
    cluster.mesh.callEdges("findConnected", clientId),
    journals.askAll("findOffline", clientId),
  ]);
  return [...new Set(found.flat(2))].filter((each) => each !== tenant).sort();
}
