import {
  dropBefore,
  findOverflow,
  NO_PROGRESS,
  type Growth,
  type InboxProgress,
} from "@dunlin/store";
import { keys, type GroupName, type InboxPlace } from "@dunlin/wire";
import type { Loser } from "../observe/drops.ts";
import type { Broker } from "../wiring.ts";
import { discardInbox } from "./discard.ts";

/** An inbox is measured about this often for each `max-inbox-bytes` that is written to it. */
const MEASUREMENTS_EACH_LIMIT = 32;

interface Owned {
  readonly owner: Loser;
  /** As last saved. */
  readonly place: InboxPlace;
}

/** Keeps the inboxes that this edge writes to within `max-inbox-bytes`. */
export class Overflows {
  /** Each inbox that is being measured, and whether it is due again. */
  private readonly measuring = new Map<string, boolean>();

  constructor(private readonly broker: Broker) {}

  onGrowth({ inbox, bytes }: Growth): void {
    const { limits, node } = this.broker;
    // Many edges write to an inbox and none knows its size. Chance needs no shared count.
    if (Math.random() * limits.inboxBytesMax >= bytes * MEASUREMENTS_EACH_LIMIT) return;
    const isUnderWay = this.measuring.has(inbox);
    this.measuring.set(inbox, true);
    if (!isUnderWay) node.scope.spawn(this.measureWhileDue(inbox));
  }

  private async measureWhileDue(inbox: string): Promise<void> {
    try {
      while (this.measuring.get(inbox)) {
        this.measuring.set(inbox, false);
        await this.enforceLimit(inbox);
      }
    } finally {
      this.measuring.delete(inbox);
    }
  }

  private async enforceLimit(inbox: string): Promise<void> {
    const { store, limits, sessions, drops, node } = this.broker;
    const overflow = await findOverflow(store.inboxes, inbox, limits.inboxBytesMax);
    if (overflow === undefined) return;
    const group = keys.groupOfInbox(inbox);
    const found = await (group === undefined ? this.sessionOf(inbox) : this.groupOf(group));
    if (found === undefined) {
      // If a late write brought an ended session's subscription back, nothing else would remove it.
      if (group === undefined) return discardInbox(this.broker, inbox);
      return void (await store.inboxes.purge(inbox, overflow.keepFrom)); // the group has no member
    }

    const { owner, place } = found;
    if (group === undefined && limits.inboxOverflow === "end-session") {
      if (await sessions.endOverflowing(inbox))
        node.log.warn(owner, "an inbox is full, so its session ends");
    } else if (overflow.keepFrom > 1) {
      drops.count("inbox_full", owner, await dropBefore(store.inboxes, place, overflow.keepFrom));
      const facts = { ...owner, bytes: overflow.excessBytes };
      node.log.warn(facts, "an inbox is full, so its oldest messages are dropped");
    }
  }

  private async sessionOf(inbox: string): Promise<Owned | undefined> {
    const session = (await this.broker.store.sessions.get(keys.sessionOfInbox(inbox)))?.value;
    if (session?.state?.inbox !== inbox) return undefined;
    const { tenant, clientId, state } = session;
    return { owner: { tenant, clientId }, place: { inbox, ...state.progress } };
  }

  private async groupOf(group: string): Promise<Owned | undefined> {
    const record =
      (await this.broker.store.groups.get(group))?.value ?? (await this.findGroup(group));
    if (record === undefined) return undefined;
    const { tenant, shareName, filter, progress } = record;
    const place = { inbox: keys.groupInbox(group), ...progress };
    return { owner: { tenant, shareName, filter }, place };
  }

  /** A group has no record if its first member's edge died in mid-SUBSCRIBE. This gives it one. */
  private async findGroup(
    group: string,
  ): Promise<(GroupName & { progress: InboxProgress }) | undefined> {
    const { store, directory } = this.broker;
    let name: GroupName | undefined;
    await store.subscriptions.bucket.scan({
      hasEnough: () => name !== undefined,
      onEntry: (entry) => {
        const { tenant, shareName, filter, isRemoved } = store.subscriptions.decode(entry).value;
        if (shareName === undefined || isRemoved) return;
        if (keys.group(tenant, shareName, filter) === group) name = { tenant, shareName, filter };
      },
    });
    if (name === undefined) return undefined;
    await directory.find(name);
    return { ...name, progress: NO_PROGRESS };
  }
}
