import { deferred } from "@dunlin/runtime";
import type { Counts, LedgerCopy, MemberId } from "@dunlin/wire";
import type { Member } from "./member.ts";

/** Of the edges that have left. Further accounts are not kept. */
const ACCOUNTS_MAX = 1024;

/**
 * What each edge last said that it had counted, and the sum of that for those that have left. Every
 * edge and matcher keeps one, and a newcomer copies a peer's, so totals last while any of them runs.
 */
export class Ledger {
  private readonly edges = new Map<MemberId, Map<string, Counts>>();
  private departed = new Map<string, Counts>();
  private isOpen = false;
  private readonly opened = deferred();

  constructor(private readonly cluster: Pick<Member, "scope" | "membership" | "mesh">) {
    const { scope, membership, mesh } = cluster;
    mesh.serve({
      noteCounts: (accounts, edge) => {
        this.edges.set(edge, new Map([...(this.edges.get(edge) ?? []), ...accounts]));
        return null;
      },
      copyLedger: () => (this.isOpen ? this.copy() : null),
    });
    membership.onChange(() => this.addUpDeparted());
    const asked = this.keepers.map(async (peer) =>
      this.open(await mesh.call(peer, "copyLedger", null)),
    );
    scope.spawn(Promise.all(asked).then(() => this.open({ edges: [], departed: [] })));
  }

  /** Resolves once this one has what its peers knew. */
  get whenOpen(): Promise<void> {
    return this.opened.promise;
  }

  /** Tells every ledger of those of this edge's accounts that have changed. */
  announce(accounts: [account: string, Counts][]): void {
    const { scope, mesh } = this.cluster;
    for (const peer of this.keepers) scope.spawn(mesh.call(peer, "noteCounts", accounts));
  }

  /** Over every edge that there has been, but for some that are still in the roster. */
  sum(account: string, leftOut: readonly MemberId[]): Counts {
    const others = [...this.edges].filter(([edge]) => !leftOut.includes(edge));
    return sumCounts([this.departed, ...others.map(([, all]) => all)].map((it) => it.get(account)));
  }

  private get keepers(): MemberId[] {
    const { edges, matchers } = this.cluster.membership.roster;
    return [...edges, ...matchers];
  }

  private copy(): LedgerCopy {
    const edges = Array.from(this.edges, ([edge, all]): LedgerCopy["edges"][number] => [
      edge,
      [...all],
    ]);
    return { edges, departed: [...this.departed] };
  }

  private open(copy: LedgerCopy | null | undefined): void {
    if (this.isOpen || !copy) return;
    const listed = new Map(copy.edges);
    // Our roster is at least as new as the peer's, which has added these up already.
    for (const edge of this.edges.keys())
      if (!listed.has(edge) && !this.cluster.membership.has(edge)) this.edges.delete(edge);
    for (const [edge, accounts] of listed)
      this.edges.set(edge, new Map([...accounts, ...(this.edges.get(edge) ?? [])]));
    this.departed = new Map(copy.departed);
    this.isOpen = true;
    this.addUpDeparted();
    this.opened.resolve();
  }

  private addUpDeparted(): void {
    if (!this.isOpen) return;
    const { edges, departed } = this;
    for (const [edge, accounts] of edges) {
      if (this.cluster.membership.has(edge)) continue;
      edges.delete(edge);
      for (const [account, counts] of accounts) {
        if (departed.has(account) || departed.size < ACCOUNTS_MAX)
          departed.set(account, sumCounts([departed.get(account), counts]));
      }
    }
  }
}

export function sumCounts(parts: readonly (Counts | undefined)[]): Counts {
  const sum: Record<string, number> = {};
  for (const part of parts)
    for (const [name, count] of Object.entries(part ?? {})) sum[name] = (sum[name] ?? 0) + count;
  return sum;
}
