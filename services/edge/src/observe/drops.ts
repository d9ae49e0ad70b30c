import { reasonName, type ReasonCode } from "@dunlin/protocol";
import type { Scope } from "@dunlin/runtime";
import { keys } from "@dunlin/wire";
import type { Tenants } from "../tenants/tenants.ts";
import type { History } from "./history.ts";

const REPORT_INTERVAL_MS = 1000;
/** A wide filter under narrow rules is denied messages all day, so those lines come seldom. */
const DENIED_REPORT_INTERVAL_MS = 60_000;
/** Of the subscribers from whom one message is withheld, this many are named. All are counted. */
export const WITHHELD_NAMED_MAX = 16;

export type DropReason =
  | "queue_full"
  | "edge_budget"
  | "inbox_full"
  | "expired"
  | "session_expired"
  | "clean_start"
  | "session_deleted"
  | "session_ended"
  | "too_large"
  | "disconnected"
  | "not_authorized"
  | "no_local"
  | "retained_store_full"
  | "will_refused"
  | "event_refused"
  | "group_queue_full"
  | "group_has_no_members"
  | "no_member_can_take_it";

/** A client, or a share group. */
export type Loser =
  | { readonly tenant: string; readonly clientId: string }
  | { readonly tenant: string; readonly shareName: string; readonly filter: string };

/** No drop is silent (P9): each is counted, and logged within a second with whom it concerns. */
export class Drops {
  readonly totals = new Map<string, number>();
  /** Not drops, since the publisher is told. */
  readonly refusals = new Map<string, number>();
  private readonly unreported = new Map<Loser, Map<DropReason, number>>();
  /** Those whose `not_authorized` drops were logged lately, with how many have come since. */
  private readonly denied = new Map<Loser, number>();

  constructor(
    private readonly scope: Scope,
    private readonly tenants: Tenants,
    private readonly history: History,
  ) {
    scope.every(REPORT_INTERVAL_MS, () => this.report());
    scope.every(DENIED_REPORT_INTERVAL_MS, () => this.reportDenied());
    // After the others that hear of the end, since they drop what they held.
    scope.onEnd(() => queueMicrotask(() => (this.report(), this.reportDenied())));
  }

  count(reason: DropReason, loser: Loser, count = 1): void {
    if (count === 0) return;
    const counts = this.unreported.get(loser) ?? new Map<DropReason, number>();
    this.unreported.set(loser, increase(counts, reason, count));
    increase(this.totals, reason, count);
  }

  /** For the subscribers past WITHHELD_NAMED_MAX. */
  countUnnamed(tenant: string, count: number): void {
    if (count <= 0) return;
    increase(this.totals, "not_authorized", count);
    this.tenants.get(tenant).stats.messagesDropped += count;
  }

  countRefusal(reason: ReasonCode): void {
    increase(this.refusals, reasonName(reason), 1);
  }

  /** Brings the log, the tenants' figures and the clients' histories up to date. */
  report(): void {
    for (const [loser, counts] of this.unreported) {
      const { tenant } = loser;
      for (const [reason, count] of counts) {
        if (reason === "not_authorized" && this.denied.has(loser))
          increase(this.denied, loser, count);
        else this.log(loser, reason, count);
        this.tenants.get(tenant).stats.messagesDropped += count;
        if ("clientId" in loser)
          this.history.addDrops(keys.session(tenant, loser.clientId), reason, count);
      }
    }
    this.unreported.clear();
  }

  private reportDenied(): void {
    for (const [loser, count] of this.denied) {
      if (count > 0) this.log(loser, "not_authorized", count);
      else this.denied.delete(loser);
    }
  }

  private log(loser: Loser, reason: DropReason, count: number): void {
    const who =
      "clientId" in loser
        ? { clientId: loser.clientId }
        : { shareName: loser.shareName, filter: loser.filter };
    this.scope.log.warn({ tenant: loser.tenant, ...who, reason, count }, "messages dropped");
    if (reason === "not_authorized") this.denied.set(loser, 0);
  }
}

function increase<Key>(counts: Map<Key, number>, key: Key, by: number): Map<Key, number> {
  return counts.set(key, (counts.get(key) ?? 0) + by);
}
