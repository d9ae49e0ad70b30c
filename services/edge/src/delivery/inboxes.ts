import { batched } from "@dunlin/runtime";
import { dropBefore, InboxWriter, type Growth, type InboxReader, type Store } from "@dunlin/store";
import { keys, type InboxPlace, type MemberId } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

/** Appends to inboxes, and wakes their readers on whichever edge they are. */
export class Inboxes {
  readonly writer: InboxWriter;
  readonly readers = new Map<string, InboxReader>();

  /** Resolves when no edge is still writing to the inbox by a route from before the call. */
  readonly drainWriters: (inbox: string) => Promise<unknown>;

  constructor(
    private readonly cluster: Cluster,
    private readonly store: Pick<Store, "inboxes" | "lastInboxRevision">,
    onGrowth: (growth: Growth) => void,
  ) {
    const { mesh, membership, scope } = cluster;
    this.drainWriters = batched(scope.clock, (all: string[]) =>
      mesh.callEdges("drainInboxes", all),
    );
    const wakeReaders = batched(scope.clock, (growths: Growth[]) => this.wakeReaders(growths));
    this.writer = new InboxWriter(scope, store.inboxes, (growth) => {
      this.readers.get(growth.inbox)?.grew(growth.revision);
      void wakeReaders(growth);
      onGrowth(growth);
    });
    mesh.serve({
      drainInboxes: async (inboxes) => {
        await Promise.all(inboxes.map((inbox) => this.writer.drained(inbox)));
        return null;
      },
      inboxesGrew: (grown) => {
        for (const [inbox, revision] of grown) this.readers.get(inbox)?.grew(revision);
        return null;
      },
    });
    // An edge may have died after an append and before it woke the reader.
    membership.onEdgeLoss(() => {
      for (const reader of this.readers.values()) reader.recheck();
    });
  }

  /**
   * Removes the inbox of a session or group that has ended and that no route names any more.
   * Resolves with how many of its messages were unfinished.
   */
  async purge(place: InboxPlace): Promise<number> {
    const { inboxes, lastInboxRevision } = this.store;
    await this.drainWriters(place.inbox);
    // Most are empty, and a purge costs the server far more than a look.
    if ((await inboxes.next(place.inbox, 1)) === undefined) return 0;
    return dropBefore(inboxes, place, (await lastInboxRevision()) + 1);
  }

  private wakeReaders(growths: Growth[]): void {
    const { mesh, membership, scope, id } = this.cluster;
    const byEdge = new Map<MemberId, [string, number][]>();
    for (const { inbox, revision, edges } of growths) {
      // A route does not say which edge dispatches a group.
      const isGroup = keys.groupOfInbox(inbox) !== undefined;
      for (const edge of isGroup ? membership.roster.edges : edges) {
        if (edge === id) continue;
        if (byEdge.get(edge)?.push([inbox, revision]) === undefined)
          byEdge.set(edge, [[inbox, revision]]);
      }
    }
    for (const [edge, grown] of byEdge) scope.spawn(mesh.call(edge, "inboxesGrew", grown));
  }
}
