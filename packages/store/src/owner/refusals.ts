import { publisherOf, type MemberId, type Result } from "@dunlin/wire";

interface Refusal {
  readonly batch: number;
  readonly result: Result;
}

/**
 * Publishers that have been refused a message, and whose edge has not heard so yet. What they have
 * sent since is refused too, or it would be stored ahead of the first one's resend (P4).
 */
export class Refusals {
  /** For each edge and publisher, the first refusal and its batch. The edge's credit bounds them. */
  private readonly byEdge = new Map<MemberId, Map<number, Refusal>>();

  of(edge: MemberId, parcel: Buffer): Result | undefined {
    return this.byEdge.get(edge)?.get(publisherOf(parcel))?.result;
  }

  add(edge: MemberId, parcel: Buffer, batch: number, result: Result): void {
    const refused = this.byEdge.get(edge) ?? new Map<number, Refusal>();
    this.byEdge.set(edge, refused.set(publisherOf(parcel), { batch, result }));
  }

  /** The edge has had the answers to all batches below `floor`. */
  onBatch(edge: MemberId, floor: number): void {
    const refused = this.byEdge.get(edge);
    if (refused === undefined) return;
    for (const [publisher, { batch }] of refused) {
      if (batch >= floor) return;
      refused.delete(publisher);
    }
    this.byEdge.delete(edge);
  }

  removeEdges(isGone: (edge: MemberId) => boolean): void {
    for (const edge of this.byEdge.keys()) if (isGone(edge)) this.byEdge.delete(edge);
  }
}
