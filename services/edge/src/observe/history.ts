import QuickLRU from "quick-lru";
import type { Clock } from "@dunlin/runtime";
import { keys } from "@dunlin/wire";
import type { DropReason } from "./drop-reason.ts";

/** Up to twice as many are kept. Those with the oldest news are forgotten first. */
const CLIENTS_KEPT = 20_000;

export interface PastDisconnect {
  /** A reason code's name, `client_disconnect` or `connection_lost`. */
  readonly reason: string;
  readonly cause: string;
  readonly atMs: number;
}

export interface ClientHistory {
  readonly drops: { readonly reason: DropReason; count: number; lastAtMs: number }[];
  lastDisconnect?: PastDisconnect;
}

/** What has lately gone wrong for each client on this edge, kept after it has left. */
export class History {
  readonly disconnectsByReason = new Map<string, number>();
  private readonly clients = new QuickLRU<string, ClientHistory>({ maxSize: CLIENTS_KEPT });

  constructor(private readonly clock: Clock) {}

  of(tenant: string, clientId: string): ClientHistory | undefined {
    return this.clients.peek(keys.session(tenant, clientId));
  }

  addDrops(session: string, reason: DropReason, count: number): void {
    const { drops } = this.touch(session);
    const earlier = drops.find((each) => each.reason === reason);
    const latest = { reason, count: count + (earlier?.count ?? 0), lastAtMs: this.clock.nowMs() };
    if (earlier === undefined) drops.push(latest);
    else Object.assign(earlier, latest);
  }

  /** `session` is undefined for a connection that never had one. */
  addDisconnect(session: string | undefined, reason: string, cause: string): void {
    this.disconnectsByReason.set(reason, (this.disconnectsByReason.get(reason) ?? 0) + 1);
    if (session === undefined) return;
    this.touch(session).lastDisconnect = { reason, cause, atMs: this.clock.nowMs() };
  }

  private touch(session: string): ClientHistory {
    const history = this.clients.get(session) ?? { drops: [] };
    this.clients.set(session, history);
    return history;
  }
}
