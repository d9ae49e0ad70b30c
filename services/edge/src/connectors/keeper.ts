import type { StoredConnector, StoredConnectors } from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import { connectorKey } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Journals } from "../journal/journals.ts";
import type { Drops } from "../observe/drops.ts";
import { replayRetained, type RetainedReplayDeps } from "./retained-replay.ts";

/** How long a removed connector's messages wait for it to be put back. */
export const REMOVED_KEPT_MS = 7 * 24 * 3600 * 1000;

export interface KeeperDeps extends RetainedReplayDeps {
  readonly cluster: Cluster;
  readonly stored: StoredConnectors;
  readonly journals: Pick<Journals, "of" | "ask" | "askAll">;
  readonly drops: Pick<Drops, "count">;
}

/**
 * Does for connectors what needs no far side: gives a bridge its retained messages, and retires one
 * that has gone from the file. The cluster's first edge does it, so that no connector process need run.
 */
export class Keeper {
  private hasWarned = false;

  constructor(private readonly deps: KeeperDeps) {}

  readonly tend = coalesced(async (): Promise<void> => {
    const { cluster, stored } = this.deps;
    if (cluster.membership.roster.edges[0] !== cluster.id) return;
    const connectors = await stored.list();
    const declared = await this.declaredNames();
    if (declared === undefined) this.warnOfOrphans(connectors);
    for (const connector of connectors) {
      const { name, record } = connector;
      if (record.removedAtMs !== undefined) await this.deleteIfDue(connector, record.removedAtMs);
      // With no file anywhere, its process may only be down, and it goes on collecting.
      else if (declared?.has(name) === false) await this.markRemoved(connector);
      else if (record.unreplayed !== undefined) await this.replay(connector, record.unreplayed);
    }
  });

  /** The connectors in any live member's file. Undefined if no member has one. */
  async declaredNames(): Promise<Set<string> | undefined> {
    const { mesh, membership } = this.deps.cluster;
    const { edges, connectors } = membership.roster;
    const asked = [...edges, ...connectors].map((id) =>
      mesh.call(id, "listDeclaredConnectors", null),
    );
    const files = (await Promise.all(asked)).filter((names) => Array.isArray(names));
    return files.length === 0 ? undefined : new Set(files.flat());
  }

  /** Resolves when no edge routes to it, unless it has changed meanwhile or is in that edge's file. */
  async markRemoved(connector: StoredConnector): Promise<void> {
    const { cluster, stored } = this.deps;
    const record = { ...connector.record, removedAtMs: cluster.scope.clock.nowMs() };
    if (await stored.save({ ...connector, record }))
      cluster.scope.log.info(
        { connector: connector.name },
        "no file lists this connector any more",
      );
    await stored.announce();
  }

  /** How many messages went with it. Undefined if it has changed meanwhile, or still runs. */
  async delete(connector: StoredConnector): Promise<number | undefined> {
    const { stored, drops } = this.deps;
    if ((await stored.holderOf(connector)) !== undefined) return undefined;
    const count = await stored.delete(connector);
    drops.count("connector_deleted", { connector: connector.name }, count ?? 0);
    await stored.announce();
    return count;
  }

  private warnOfOrphans(all: readonly StoredConnector[]): void {
    const collecting = all.filter(({ record }) => record.removedAtMs === undefined);
    if (this.hasWarned || collecting.length === 0) return;
    this.hasWarned = true;
    this.deps.cluster.scope.log.warn(
      { connectors: collecting.map(({ name }) => name) },
      'no process has a connectors file, so messages only collect for these; "dunlin connectors delete" ends that',
    );
  }

  private async deleteIfDue(connector: StoredConnector, removedAtMs: number): Promise<void> {
    const { cluster, journals } = this.deps;
    const backlogs = await Promise.all(
      (["out", "set-aside"] as const)
        .map((inbox) => connectorKey(connector.name, inbox))
        .map((key) => journals.ask(key, "measureConnector", key)),
    );
    const isOverdue = cluster.scope.clock.nowMs() >= removedAtMs + REMOVED_KEPT_MS;
    if (isOverdue || backlogs.every(({ messages }) => messages === 0)) await this.delete(connector);
  }

  private async replay({ name, record }: StoredConnector, filters: string[]): Promise<void> {
    const { stored } = this.deps;
    // Every edge routes by the new filters first, so that no value falls between the two (P7).
    await stored.announce();
    await replayRetained(this.deps, name, record.tenant, filters);
    for (;;) {
      const current = (await stored.list()).find((each) => each.name === name);
      if (current?.record.tenant !== record.tenant) return;
      const left = current.record.unreplayed?.filter((filter) => !filters.includes(filter));
      const unreplayed = left?.length ? left : undefined;
      if (await stored.save({ ...current, record: { ...current.record, unreplayed } })) break;
    }
    await stored.announce();
  }
}
