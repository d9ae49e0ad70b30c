import type { Scope } from "@dunlin/runtime";
import {
  dropBefore,
  findOverflow,
  NO_PROGRESS,
  type Growth,
  type InboxProgress,
  type Store,
} from "@dunlin/store";
import { keys, type GroupName, type InboxPlace } from "@dunlin/wire";
import type { Directory } from "../groups/directory.ts";
import type { DropSubject } from "../observe/drops.ts";
import type { EdgeLimits } from "../options.ts";
import { discardInbox, type DiscardDeps } from "./discard.ts";
import type { SessionStore } from "./session-store.ts";

/** An inbox is measured about this often for each `max-inbox-bytes` that is written to it. */
const MEASUREMENTS_EACH_LIMIT = 32;

export interface OverflowDeps extends DiscardDeps {
  readonly scope: Scope;
  readonly store: DiscardDeps["store"] & Pick<Store, "sessions" | "groups">;
  readonly sessionStore: Pick<SessionStore, "endOverflowing">;
  readonly directory: Pick<Directory, "find">;
  readonly limits: Pick<EdgeLimits, "inboxBytesMax" | "inboxOverflow">;
}

interface OwnedInbox {
  readonly owner: DropSubject;
  /** As last saved. */
  readonly place: InboxPlace;
}

/** Keeps the inboxes that this edge writes to within `max-inbox-bytes`. */
export class Overflows {
  /** Each inbox that is being measured, and whether it is due again. */
  private readonly measuring = new Map<string, boolean>();

  constructor(private readonly deps: OverflowDeps) {}

  onGrowth({ inbox, bytes }: Growth): void {
    const { limits, scope } = this.deps;
    // Many edges write to an inbox and none knows its size, so each measures it at random.
    if (scope.random.fraction() * limits.inboxBytesMax >= bytes * MEASUREMENTS_EACH_LIMIT) return;
    const isUnderWay = this.measuring.has(inbox);
    this.measuring.set(inbox, true);
    if (!isUnderWay) scope.spawn(this.measureWhileDue(inbox));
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
    const { store, limits, sessionStore, drops, scope } = this.deps;
    const overflow = await findOverflow(store.inboxes, inbox, limits.inboxBytesMax);
    if (overflow === undefined) return;
    const group = keys.groupOfInbox(inbox);
    const found = await (group === undefined ? this.sessionOf(inbox) : this.groupOf(group));
    if (found === undefined) {
      // If a late write brought an ended session's subscription back, nothing else would remove it.
      if (group === undefined) return discardInbox(this.deps, inbox);
      return void (await store.inboxes.purge(inbox, overflow.keepFrom)); // the group has no member
    }

    const { owner, place } = found;
    if (group === undefined && limits.inboxOverflow === "end-session") {
      if (await sessionStore.endOverflowing(inbox))
        scope.log.warn(owner, "an inbox is full, so its session ends");
    } else if (overflow.keepFrom > 1) {
      drops.count("inbox_full", owner, await dropBefore(store.inboxes, place, overflow.keepFrom));
      const facts = { ...owner, bytes: overflow.excessBytes };
      scope.log.warn(facts, "an inbox is full, so its oldest messages are dropped");
    }
  }

  private async sessionOf(inbox: string): Promise<OwnedInbox | undefined> {
    const session = (await this.deps.store.sessions.get(keys.sessionOfInbox(inbox)))?.value;
    if (session?.state?.inbox !== inbox) return undefined;
    const { tenant, clientId, state } = session;
    return { owner: { tenant, clientId }, place: { inbox, ...state.progress } };
  }

  private async groupOf(group: string): Promise<OwnedInbox | undefined> {
    const record =
      (await this.deps.store.groups.get(group))?.value ?? (await this.findGroup(group));
    if (record === undefined) return undefined;
    const { tenant, shareName, filter, progress } = record;
    const place = { inbox: keys.groupInbox(group), ...progress };
    return { owner: { tenant, shareName, filter }, place };
  }

  /** A group has no record if its first member's edge died in mid-SUBSCRIBE. This gives it one. */
  private async findGroup(
    group: string,
  ): Promise<(GroupName & { progress: InboxProgress }) | undefined> {
    const { store, directory } = this.deps;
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
