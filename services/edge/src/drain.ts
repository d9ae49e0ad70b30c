import type { Membership } from "@dunlin/cluster";
import type { Scope } from "@dunlin/runtime";
import { DRAINING, type Draining } from "@dunlin/wire";
import type { Directory } from "./groups/directory.ts";
import type { Connections } from "./mqtt/connections.ts";
import type { EdgeOptions } from "./options.ts";

const MATCHER_WAIT_MS = 2000;

/** Graceful shutdown: takes no new work, disconnects clients at a set rate, hands over groups. */
export class Drain {
  /** Set once clients are no longer accepted. */
  isStopping = false;
  isDraining = false;
  private readonly unfinished = new Set<Promise<unknown>>();

  constructor(
    private readonly scope: Scope,
    private readonly membership: Pick<Membership, "roster">,
    private readonly options: EdgeOptions["drain"],
    private readonly connections: Pick<Connections, "count" | "closeAll">,
    private readonly directory: Pick<Directory, "handOverAll">,
  ) {}

  /** Runs a job for a matcher. If this edge is draining, the matcher asks another. */
  async unlessDraining(work: () => Promise<unknown>): Promise<null | Draining> {
    if (this.isDraining) return DRAINING;
    await this.track(work());
    return null;
  }

  /** Makes shutdown wait for the work. */
  track<T>(work: Promise<T>): Promise<T> {
    this.unfinished.add(work);
    return work.finally(() => this.unfinished.delete(work));
  }

  expectedMs(): number {
    const { delayMs, connectionsPerSecond } = this.options;
    return delayMs + (this.connections.count * 1000) / connectionsPerSecond;
  }

  async run(): Promise<void> {
    const { delayMs, connectionsPerSecond } = this.options;
    this.isDraining = true;
    // A load balancer goes on sending clients until it has seen readiness fail.
    if (delayMs > 0) await this.scope.sleep(delayMs);
    this.isStopping = true;
    await Promise.race([this.letGo(connectionsPerSecond), this.whenUnaided()]);
  }

  private async letGo(connectionsPerSecond: number): Promise<void> {
    await this.connections.closeAll(connectionsPerSecond);
    await Promise.allSettled(this.unfinished);
    await this.directory.handOverAll();
  }

  /** With no matcher, no session can be let go. The next one will see to them, as after a crash. */
  private async whenUnaided(): Promise<void> {
    do await this.scope.sleep(MATCHER_WAIT_MS);
    while (this.membership.roster.matchers.length > 0);
  }
}
