import { publisherOf, type MemberId } from "@dunlin/wire";

/**
 * Publishers that have been refused a message, and whose edge has not heard so yet. What they have
 * sent since is refused too, or it would be stored ahead of the first one's resend (P4).
 */
export class Refusals {
  /** For each edge and publisher, the batch that had the first refusal. The edge's credit bounds them. */
  private readonly byEdge = new Map<MemberId, Map<number, number>>();

  has(edge: MemberId, parcel: Buffer): boolean {
    return this.byEdge.get(edge)?.has(publisherOf(parcel)) === true;
  }

  add(edge: MemberId, parcel: Buffer, batch: number): void {
    if (this.has(edge, parcel)) return;
    const refused = this.byEdge.get(edge) ?? new Map<number, number>();
    this.byEdge.set(edge, refused.set(publisherOf(parcel), batch));
  }

  /** The edge has had the answers to all batches below `floor`. */
  onBatch(edge: MemberId, floor: number): void {
    const refused = this.byEdge.get(edge);
    if (refused === undefined) return;
    for (const [publisher, batch] of refused) {
      if (batch >= floor) return;
      refused.delete(publisher);
    }
    this.byEdge.delete(edge);
  }

  removeEdges(isGone: (edge: MemberId) => boolean): void {
    for (const edge of this.byEdge.keys()) if (isGone(edge)) this.byEdge.delete(edge);
  }
}
