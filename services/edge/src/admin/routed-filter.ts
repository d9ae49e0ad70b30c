import type { Access } from "@dunlin/access";
import { Refusal } from "@dunlin/admin";
import { filterProblem } from "@dunlin/topic";
import type { EdgeLimits } from "../options.ts";
import { filterAsRouted } from "../tenants/filters.ts";

export interface RoutedFilterDeps {
  readonly access: Access;
  readonly limits: Pick<EdgeLimits, "topicLevelsMax">;
}

/** Reads an operator's filter as the tenant's clients' are read, or refuses it. */
export function withRoutedFilter<Request extends { tenant: string; filter?: string }>(
  { access, limits }: RoutedFilterDeps,
  request: Request,
): Request {
  const { tenant, filter } = request;
  if (filter === undefined) return request;
  const problem = filterProblem(filter, limits.topicLevelsMax);
  if (problem !== undefined) throw new Refusal("invalid", `The filter is refused: ${problem}.`);
  return { ...request, filter: filterAsRouted(access.tenant(tenant), filter) };
}
