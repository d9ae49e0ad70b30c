import { isDeepStrictEqual } from "node:util";
import {
  recordOf,
  type Member,
  type StoredConnector,
  type StoredConnectors,
} from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import type { MemberId } from "@dunlin/wire";
import type { ConnectorConfig } from "../config/connector.ts";
import { RunningConnector, type RunningDeps } from "./running-connector.ts";
import { shareOut } from "./share-out.ts";
import { Tally } from "./tally.ts";

const FAILED_RETRY_MS = 1000;

export interface ClaimsDeps extends RunningDeps {
  readonly member: Pick<Member, "id" | "scope" | "membership" | "mesh" | "spans">;
  readonly stored: StoredConnectors;
  readonly file: { readonly current: readonly ConnectorConfig[] };
}

/**
 * Runs this process's share of the connectors. A connector's record names the one process that may
 * run it, and another claims it only when that one has let go or is dead.
 */
export class Claims {
  readonly running = new Map<string, RunningConnector>();
  /** They outlast a change of configuration. */
  readonly tallies = new Map<string, Tally>();
  /** Whether the connectors of the file have had their inboxes, and the edges have routed to them. */
  hasSettled = false;
  private isStopping = false;

  constructor(private readonly deps: ClaimsDeps) {
    const { mesh, membership, scope } = deps.member;
    mesh.serve({
      connectorsChanged: () => (this.settleSoon(), null),
      listDeclaredConnectors: () =>
        this.isStopping ? null : deps.file.current.map(({ name }) => name),
      describeConnector: (name) => this.running.get(name)?.describe() ?? null,
    });
    membership.onChange((roster, previous) => {
      if (!isDeepStrictEqual(roster.connectors, previous.connectors)) this.settleSoon();
    });
    scope.onEnd(() => this.running.forEach((each) => scope.spawn(each.abort())));
    this.settleSoon();
  }

  /** The other processes must hear of it too, since the shares may change. */
  onReload(): void {
    this.deps.member.scope.spawn(this.deps.stored.announce());
  }

  async handOverAll(): Promise<void> {
    this.isStopping = true;
    // With no matcher no claim can be released, but then leaving the roster does that.
    if (this.deps.member.membership.roster.matchers.length > 0) await this.settle();
  }

  private settleSoon(): void {
    const { scope } = this.deps.member;
    this.settle().catch((error: unknown) => {
      scope.report(error);
      scope.after(FAILED_RETRY_MS, () => this.settleSoon());
    });
  }

  private readonly settle = coalesced(async (): Promise<void> => {
    const { stored, file } = this.deps;
    for (let hasWritten = true; hasWritten;) {
      const configs = this.isStopping ? [] : file.current;
      const { connectors, wasChanged } = await stored.listWith(configs);
      const runners = shareOut(
        connectors.map(({ name }) => name),
        this.isStopping ? new Map() : await this.declared(),
      );
      const written = await Promise.all(
        connectors.map((connector) => {
          const isOurs = runners.get(connector.name) === this.deps.member.id;
          const config = configs.find(({ name }) => name === connector.name);
          return isOurs && config ? this.hold(connector, config) : this.release(connector);
        }),
      );
      hasWritten = wasChanged || written.includes(true);
      if (hasWritten) await stored.announce();
    }
    this.hasSettled = true;
  });

  /** What each process's file lists, in the roster's order. */
  private async declared(): Promise<Map<MemberId, string[]>> {
    const { mesh, membership } = this.deps.member;
    const asked = membership.roster.connectors.map(
      async (id) => [id, (await mesh.call(id, "listDeclaredConnectors", null)) ?? []] as const,
    );
    return new Map(await Promise.all(asked));
  }

  /** Claims it, stores our definition, and runs it. True if it has tried to write, and must look again. */
  private async hold(connector: StoredConnector, config: ConnectorConfig): Promise<boolean> {
    const { member, stored } = this.deps;
    const { name, inbox } = connector;
    const current = await stored.holderOf(connector);
    if (current !== undefined && current !== member.id) return false;
    const record = recordOf(config, connector.record);
    if (current === undefined || !isDeepStrictEqual(record, connector.record)) {
      const holder = { edge: member.id, rosterRevision: member.membership.revision };
      await stored.save({ ...connector, record, holder });
      return true;
    }
    const running = this.running.get(name);
    if (running?.inbox === inbox && isDeepStrictEqual(running.config, config)) return false;
    await this.stop(name);
    // Or the far side's retained messages could come in first, and be replayed to it as ours.
    if (record.unreplayed !== undefined) return false;
    await stored.addSetAsideInbox(name);
    member.scope.signal.throwIfAborted();
    const tally = this.tallies.get(name) ?? new Tally(member.scope.log.child({ connector: name }));
    this.tallies.set(name, tally);
    this.running.set(name, new RunningConnector(this.deps, config, inbox, tally));
    member.scope.log.info({ connector: name, address: config.address }, "running a connector");
    return false;
  }

  /** Its result is like that of `hold`. */
  private async release(connector: StoredConnector): Promise<boolean> {
    const { member, stored } = this.deps;
    await this.stop(connector.name);
    this.tallies.delete(connector.name);
    if (connector.holder?.edge !== member.id) return false;
    // This follows our acknowledgements to the partition, so the next holder repeats none of them.
    await stored.save({ ...connector, holder: undefined });
    return true;
  }

  private async stop(name: string): Promise<void> {
    await this.running.get(name)?.stop();
    this.running.delete(name);
  }
}
