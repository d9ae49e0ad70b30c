import QuickLRU from "quick-lru";
import type { views } from "@dunlin/admin";
import type { Clock } from "@dunlin/runtime";
import { keys } from "@dunlin/wire";
import type { DropReason } from "./drop-reason.ts";

/** QuickLRU holds up to twice this many, and forgets the least recently used first. */
const CLIENTS_KEPT = 20_000;

/** What has lately gone wrong for each client on this edge, kept after it has left. */
export class History {
  readonly disconnectsByReason = new Map<string, number>();
  private readonly clients = new QuickLRU<string, views.History>({ maxSize: CLIENTS_KEPT });

  constructor(private readonly clock: Clock) {}

  of(tenant: string, clientId: string): views.History | undefined {
    return this.clients.peek(keys.session(tenant, clientId));
  }

  addDrops(sessionKey: string, reason: DropReason, count: number): void {
    const { drops } = this.touch(sessionKey);
    const earlier = drops.find((each) => each.reason === reason);
    const latest = { reason, count: count + (earlier?.count ?? 0), lastAtMs: this.clock.nowMs() };
    if (earlier === undefined) drops.push(latest);
    else Object.assign(earlier, latest);
  }

  /** `sessionKey` is undefined for a connection that never had a session. */
  addDisconnect(sessionKey: string | undefined, reason: string, cause: string): void {
    this.disconnectsByReason.set(reason, (this.disconnectsByReason.get(reason) ?? 0) + 1);
    if (sessionKey === undefined) return;
    this.touch(sessionKey).lastDisconnect = { reason, cause, atMs: this.clock.nowMs() };
  }

  private touch(sessionKey: string): views.History {
    const history = this.clients.get(sessionKey) ?? { drops: [] };
    this.clients.set(sessionKey, history);
    return history;
  }
}
