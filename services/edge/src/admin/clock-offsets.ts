import type { MemberId } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

/** How far each member's clock is ahead of this edge's, so that a trace has one time line. */
export class ClockOffsets {
  private readonly offsetsMs = new Map<MemberId, number>();
  private readonly asked = new Set<MemberId>();

  constructor(private readonly cluster: Cluster) {}

  of(member: MemberId): number {
    return this.offsetsMs.get(member) ?? 0;
  }

  /** Asks each member for its time, unless it has yet to answer the last such question. */
  async measure(): Promise<void> {
    const { membership } = this.cluster;
    for (const id of this.offsetsMs.keys()) if (!membership.has(id)) this.offsetsMs.delete(id);
    const due = Object.keys(membership.roster.profiles).filter((id) => !this.asked.has(id));
    await Promise.all(due.map((id) => this.ask(id)));
  }

  private async ask(member: MemberId): Promise<void> {
    const { mesh, scope } = this.cluster;
    this.asked.add(member);
    const askedAtMs = scope.clock.nowMs();
    const theirsMs = await mesh
      .call(member, "readClock", null)
      .finally(() => this.asked.delete(member));
    if (theirsMs === undefined) return;
    // It read its clock at some time during the round trip. An offset that agrees with that stays,
    // so that a slow answer moves nothing.
    const [leastMs, mostMs] = [theirsMs - scope.clock.nowMs() - 1, theirsMs - askedAtMs + 1];
    const offsetMs = this.of(member);
    if (offsetMs < leastMs || offsetMs > mostMs) this.offsetsMs.set(member, (leastMs + mostMs) / 2);
  }
}
