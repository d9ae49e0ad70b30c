import { decodeResults, publisherOf, Status, type MemberId, type Result } from "@dunlin/wire";
import type { EdgeBatches } from "../state/state.ts";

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

  /** Gives the result to store. It names the publisher, for the partition's next owner. */
  add(edge: MemberId, parcel: Buffer, batch: number, result: Result): Result {
    const publisher = publisherOf(parcel);
    this.note(edge, publisher, { batch, result });
    return { ...result, revision: publisher + 1 };
  }

  /** Takes up those of the last owner, from the results that edges may not have had yet. */
  restore(edges: ReadonlyMap<MemberId, EdgeBatches>): void {
    for (const [edge, { results }] of edges) {
      for (const [batch, bytes] of results) {
        for (const result of decodeResults(bytes).values()) {
          if (result.status !== Status.Refused || result.revision === 0) continue;
          this.note(edge, result.revision - 1, { batch, result: { ...result, revision: 0 } });
        }
      }
    }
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

  private note(edge: MemberId, publisher: number, refusal: Refusal): void {
    const refused = this.byEdge.get(edge) ?? new Map<number, Refusal>();
    refused.delete(publisher); // so that they stay in the order of their batches
    this.byEdge.set(edge, refused.set(publisher, refusal));
  }
}
