import type { StoredConnector, StoredConnectors } from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import type { ConnectorDefinition } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { EdgeOptions } from "../options.ts";
import type { ConnectorRoutes } from "../routing/connector-routes.ts";

export interface CatalogDeps {
  readonly cluster: Cluster;
  readonly stored: Pick<StoredConnectors, "listWith" | "announce">;
  readonly routes: Pick<ConnectorRoutes, "replace">;
  readonly file: EdgeOptions["connectorsFile"];
  /** Called after each reading of the store. */
  onRefreshed(): void;
}

/**
 * The connectors that this edge routes to: those in the store, and those in its own file, to which
 * it gives inboxes. While the two differ, as in a rollout, it routes by both.
 */
export class Catalog {
  /** As last read. */
  connectors: readonly StoredConnector[] = [];
  private declared: readonly ConnectorDefinition[] | undefined;

  constructor(private readonly deps: CatalogDeps) {
    const { mesh, membership, scope } = deps.cluster;
    this.declared = deps.file?.current;
    mesh.serve({
      connectorsChanged: () => this.refresh().then(() => null),
      listDeclaredConnectors: () => this.declared?.map(({ name }) => name) ?? null,
    });
    // It may have died between a change and the announcement of that.
    membership.onEdgeLoss(() => scope.spawn(this.refresh()));
    scope.spawn(this.refresh());
  }

  /** Call when the file may have been read again. */
  onReload(): void {
    const { file, cluster, stored } = this.deps;
    if (file?.current === this.declared) return;
    this.declared = file?.current;
    cluster.scope.spawn(stored.announce());
  }

  private readonly refresh = coalesced(async (): Promise<void> => {
    const { cluster, stored, routes } = this.deps;
    const { declared = [] } = this;
    const { connectors, wasChanged } = await stored.listWith(declared);
    const inUse = connectors.filter(({ record }) => record.removedAtMs === undefined);
    this.connectors = connectors;
    routes.replace([...declared, ...inUse.map(({ name, record }) => ({ name, ...record }))]);
    if (wasChanged) cluster.scope.spawn(stored.announce());
    this.deps.onRefreshed();
  });
}
