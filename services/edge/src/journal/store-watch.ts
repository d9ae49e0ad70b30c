import type { Access } from "@dunlin/access";
import { Poller } from "@dunlin/runtime";
import type { StoreLimits } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

const ASK_INTERVAL_MS = 500;

/**
 * Tells the matchers of our limits on the store, and learns whether it is full. An owner refuses only
 * for itself, and by then live subscribers have the message. Knowing it here, we send it to nobody.
 */
export class StoreWatch {
  isFull = false;
  /** What each matcher last said. */
  private readonly answers = new Map<string, boolean>();

  /** Make it before any request is sent to a partition, so that the limits arrive first. */
  constructor(
    private readonly cluster: Cluster,
    private readonly access: Pick<Access, "tenants">,
    private readonly storeBytesMax: number | undefined,
  ) {
    const { scope, membership } = cluster;
    membership.onChange(({ edges, matchers }, previous) => {
      // A matcher keeps the limits that it heard last. After a rollout, those must be of an edge that is left.
      const hasEdgeLeft = previous.edges.some((id) => !edges.includes(id));
      this.tellLimits(matchers.filter((id) => hasEdgeLeft || !previous.matchers.includes(id)));
    });
    const poller = new Poller<string>(scope);
    scope.every(ASK_INTERVAL_MS, () =>
      poller.poll(membership.roster.matchers, (matcher) => this.ask(matcher)),
    );
    this.tellLimits();
  }

  /** Call when the tenants' settings may have changed. */
  tellLimits(matchers: readonly string[] = this.cluster.membership.roster.matchers): void {
    if (matchers.length === 0) return;
    const { scope, mesh } = this.cluster;
    const { listed, others } = this.access.tenants();
    const limits: StoreLimits = {
      bytesMax: this.storeBytesMax ?? null,
      tenants: listed
        .filter(([, { storedBytesMax }]) => storedBytesMax !== others.storedBytesMax)
        .map(([name, { storedBytesMax }]) => [name, storedBytesMax ?? null]),
      otherTenants: others.storedBytesMax ?? null,
    };
    for (const id of matchers) scope.spawn(mesh.call(id, "limitStore", limits));
  }

  private async ask(matcher: string): Promise<void> {
    const { scope, membership, mesh } = this.cluster;
    this.answers.set(matcher, (await mesh.call(matcher, "isStoreFull", null)) ?? false);
    for (const id of this.answers.keys()) if (!membership.has(id)) this.answers.delete(id);
    const isFull = [...this.answers.values()].includes(true);
    if (isFull && !this.isFull)
      scope.log.warn("the store is full, so publishes that need it are refused");
    else if (this.isFull && !isFull) scope.log.info("the store has room again");
    this.isFull = isFull;
  }
}
