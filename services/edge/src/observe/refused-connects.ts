import QuickLRU from "quick-lru";
import type { views } from "@dunlin/admin";
import type { Clock } from "@dunlin/runtime";
import { clip } from "./clip.ts";

/** Each tenant has a list of its own, so that one's flood pushes out no other's. */
const KEPT_EACH_TENANT = 200;
/** QuickLRU holds up to twice this many. */
const TENANTS_KEPT = 50;

export type RefusedConnect = Omit<views.RefusedConnect, "edge" | "edgeName">;

/** The CONNECTs that this edge has refused: all by reason, and the latest one by one. */
export class RefusedConnects {
  readonly byReason = new Map<string, number>();
  /** Oldest first. Those whose tenant is not known are under undefined. */
  private readonly recent = new QuickLRU<string | undefined, Map<string, RefusedConnect>>({
    maxSize: TENANTS_KEPT,
  });

  constructor(private readonly clock: Clock) {}

  add(facts: Omit<RefusedConnect, "atMs" | "count">): void {
    const { tenant, address, reason } = facts;
    this.byReason.set(reason, (this.byReason.get(reason) ?? 0) + 1);
    const [clientId, cause] = [clip(facts.clientId), clip(facts.cause)];
    const username = facts.username && clip(facts.username);
    const list = this.recent.get(tenant) ?? new Map<string, RefusedConnect>();
    this.recent.set(tenant, list);
    const key = JSON.stringify([clientId, username, address, reason, cause]);
    const count = (list.get(key)?.count ?? 0) + 1;
    const atMs = this.clock.nowMs();
    list.delete(key);
    list.set(key, { atMs, count, tenant, clientId, username, address, reason, cause });
    if (list.size > KEPT_EACH_TENANT) list.delete(list.keys().next().value!);
  }

  all(): RefusedConnect[] {
    return [...this.recent.values()].flatMap((list) => [...list.values()]);
  }
}
