import { batched, systemClock } from "@dunlin/runtime";
import { dropBefore, InboxWriter, type Growth, type InboxReader } from "@dunlin/store";
import { keys, type InboxPlace, type MemberId } from "@dunlin/wire";
import { Overflows } from "../session/overflows.ts";
import type { Broker } from "../wiring.ts";

/** This edge's part in all inboxes: it appends, and wakes their readers. */
export class Inboxes {
  readonly writer: InboxWriter;
  readonly readers = new Map<string, InboxReader>();

  /** Resolves when no edge is still writing to the inbox by a route from before the call. */
  readonly drainWriters = batched(systemClock, (inboxes: string[]) =>
    this.broker.node.mesh.callEdges("drainInboxes", inboxes),
  );

  private readonly wakeReaders = batched(systemClock, (growths: Growth[]) => {
    const { mesh, membership, scope, id } = this.broker.node;
    const news = new Map<MemberId, [string, number][]>();
    for (const { inbox, revision, edges } of growths) {
      // A route does not say which edge dispatches a group.
      const isGroup = keys.groupOfInbox(inbox) !== undefined;
      for (const edge of isGroup ? membership.roster.edges : edges) {
        if (edge === id) continue;
        if (news.get(edge)?.push([inbox, revision]) === undefined)
          news.set(edge, [[inbox, revision]]);
      }
    }
    for (const [edge, grown] of news) scope.spawn(mesh.call(edge, "inboxesGrew", grown));
  });

  constructor(private readonly broker: Broker) {
    const { mesh, membership } = broker.node;
    const overflows = new Overflows(broker);
    this.writer = new InboxWriter(broker.node.scope, broker.store.inboxes, (growth) => {
      this.readers.get(growth.inbox)?.grew(growth.revision);
      void this.wakeReaders(growth);
      overflows.onGrowth(growth);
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
    // An edge may have died between an append and its word to the reader.
    membership.onEdgeLoss(() => {
      for (const reader of this.readers.values()) reader.recheck();
    });
  }

  /**
   * Removes the inbox of a session or group that has ended and that no route names any more.
   * Resolves with how many of its messages were unfinished.
   */
  async purge(place: InboxPlace): Promise<number> {
    const { inboxes, lastInboxRevision } = this.broker.store;
    await this.drainWriters(place.inbox);
    // Most are empty, and a purge costs the server far more than a look.
    if ((await inboxes.next(place.inbox, 1)) === undefined) return 0;
    return dropBefore(inboxes, place, (await lastInboxRevision()) + 1);
  }
}
