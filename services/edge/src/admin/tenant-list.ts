// Which tenants there are: those in use on an edge, and those with something in the store.
import { mergePages, takePage, type Paging, type views } from "@dunlin/admin";
import type { Cluster } from "../cluster.ts";
import type { Journals } from "../journal/journals.ts";
import type { Tenants } from "../tenants/tenants.ts";
import type { DeviceTenants } from "./device-tenants.ts";
import { impatience } from "./impatience.ts";
import { sumOf } from "./totals.ts";

export interface TenantListDeps {
  readonly cluster: Cluster;
  readonly tenants: Pick<Tenants, "all">;
  readonly journals: Pick<Journals, "askAll">;
  readonly deviceTenants: Pick<DeviceTenants, "names" | "refresh">;
}

type TenantPage = views.Page<views.Tenant>;

const nameOf = ({ name }: views.Tenant): string => name;

export function serveTenants({ cluster, tenants }: TenantListDeps): void {
  cluster.mesh.serve({
    listTenants: (paging) => {
      const used = [...tenants.all].map(([name, { stats }]) => ({
        name,
        connections: stats.connections,
      }));
      return takePage(used, nameOf, paging);
    },
  });
}

/** The console needs this list to show anything, so it leaves out what does not come in time. */
export async function listTenants(
  { cluster, journals, deviceTenants }: TenantListDeps,
  paging: Paging,
  onlyTenant: string | undefined,
): Promise<TenantPage> {
  const { mesh, membership, scope } = cluster;
  const late = impatience(scope);
  const inTime = async <Answer>(asked: Promise<Answer | undefined>[]): Promise<Answer[]> => {
    const answers = await Promise.all(asked.map((each) => Promise.race([each, late])));
    return answers.filter((answer) => answer !== undefined);
  };
  const { edges, matchers } = membership.roster;
  if (onlyTenant !== undefined) {
    const figures = await inTime(edges.map((id) => mesh.call(id, "tenantFigures", onlyTenant)));
    const { connections } = sumOf(figures);
    return takePage([{ name: onlyTenant, connections }], nameOf, paging);
  }
  const [used, stored] = await Promise.all([
    inTime(edges.map((id) => mesh.call(id, "listTenants", paging))),
    inTime(matchers.length > 0 ? [journals.askAll("listStoredTenants", paging)] : []),
    inTime([deviceTenants.refresh()]),
  ]);
  const withDevices = deviceTenants.names.map((name) => ({ name, connections: 0 }));
  return merge([...used, ...stored.flat(), takePage(withDevices, nameOf, paging)], paging);
}

function merge(pages: readonly TenantPage[], paging: Paging): TenantPage {
  const totals = new Map<string, number>();
  for (const { name, connections } of pages.flatMap(({ items }) => items)) {
    totals.set(name, (totals.get(name) ?? 0) + connections);
  }
  const items = [...totals].map(([name, connections]) => ({ name, connections }));
  return mergePages([{ items }, ...pages.map(({ next }) => ({ items: [], next }))], nameOf, paging);
}
