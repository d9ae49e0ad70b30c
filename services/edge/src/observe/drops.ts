import { reasonName, type ReasonCode } from "@dunlin/protocol";
import type { Scope } from "@dunlin/runtime";
import { isConnectorGroup, keys, type ClientName, type Drop, type Overflow } from "@dunlin/wire";
import type { DropReason } from "./drop-reason.ts";
import type { DropTallies } from "./drop-tallies.ts";
import type { History } from "./history.ts";
import type { Stats } from "./stats.ts";

const REPORT_INTERVAL_MS = 1000;
/** Thousands of sessions may end together, and clients are served between two such runs of lines. */
const SUBJECTS_EACH_TURN = 200;
const TURN_GAP_MS = 8;
/**
 * A wide filter under narrow rules is denied messages all day, and a forgotten session drops them for
 * months. After this many lines, such a subject gets one a minute.
 */
const PROMPT_LINES: Partial<Record<DropReason, number>> = {
  not_authorized: 1,
  inbox_full: 10,
  expired: 10,
};
const HELD_REPORT_INTERVAL_MS = 60_000;
/** Past this many, the rest are logged like any other drop. */
const HELD_SUBJECTS_MAX = 100_000;
/** Of the subscribers from whom one message is withheld, this many are named. All are counted. */
export const WITHHELD_NAMED_MAX = 16;

/** A client, a share group, or a connector, which may serve any number of tenants. */
export type DropSubject =
  | { readonly tenant: string; readonly clientId: string }
  | { readonly tenant: string; readonly shareName: string; readonly filter: string }
  | { readonly connector: string };

/** A connected session, which knows whether it has an inbox. */
type SessionSubject = ClientName & {
  readonly sessionKey: string;
  readonly inbox: number | undefined;
};

/** No drop is silent (P9): each is counted, and logged within a second with whom it concerns. */
export class Drops {
  readonly totals = new Map<string, number>();
  /** Not drops, since the publisher is told. */
  readonly refusals = new Map<string, number>();
  private readonly unreported = new Map<DropSubject, Map<DropReason, number>>();
  private readonly named = new Map<string, DropSubject>();
  /** The subjects of drops that a partition's owner has made, and so has tallied itself. */
  private readonly tallied = new WeakSet<DropSubject>();
  /** Those whose lines are held back, with how many drops have come since the last. */
  private readonly held = new Map<string, { who: object; linesLeft: number; count: number }>();

  constructor(
    private readonly scope: Scope,
    private readonly statsOf: (tenant: string) => Stats,
    private readonly history: Pick<History, "countDrops">,
    private readonly tallies: Pick<DropTallies, "add" | "remember" | "save">,
  ) {
    scope.every(REPORT_INTERVAL_MS, () => this.reportInTurns(this.unreported.size));
    scope.every(HELD_REPORT_INTERVAL_MS, () => this.reportHeld());
    // Deferred, because other `onEnd` callbacks drop messages that must be in this last report.
    scope.onEnd(() => queueMicrotask(() => (this.report(), this.reportHeld())));
  }

  count(reason: DropReason, subject: DropSubject, count = 1): void {
    if (count === 0) return;
    const counts = this.unreported.get(subject) ?? new Map<DropReason, number>();
    this.unreported.set(subject, increase(counts, reason, count));
    increase(this.totals, reason, count);
  }

  /** For a subject that is a new object every time. */
  countNamed(reason: DropReason, subject: DropSubject, count: number): void {
    this.count(reason, this.known(JSON.stringify(subject), subject), count);
  }

  /** For what a partition's owner reports. */
  countReported(reason: DropReason, losses: readonly Overflow[]): void {
    for (const { owner, count } of losses) {
      const isConnector = "shareName" in owner && isConnectorGroup(owner);
      const subject = isConnector ? { connector: owner.shareName } : owner;
      const known = this.known(`reported ${JSON.stringify(subject)}`, subject);
      this.tallied.add(known);
      this.count(reason, known, count);
    }
  }

  /** For a session whose connection has ended: its drops go in the write that lets go of it. */
  saveFor(session: SessionSubject): void {
    this.reportOn(session);
    const saved = this.tallies.save(session.sessionKey);
    if (saved !== undefined) this.scope.spawn(saved);
  }

  /** For the drops that the store kept with an inbox that has ended. */
  inherit(sessionKey: string, drops: readonly Drop[]): void {
    this.tallies.remember(sessionKey, drops);
  }

  /** For the subscribers past WITHHELD_NAMED_MAX. */
  countUnnamed(tenant: string, count: number): void {
    if (count <= 0) return;
    increase(this.totals, "not_authorized", count);
    this.statsOf(tenant).messagesDropped += count;
  }

  countRefusal(reason: ReasonCode): void {
    increase(this.refusals, reasonName(reason), 1);
  }

  /** Brings the log, the tenants' figures and the clients' histories up to date. */
  report(subjectsMax = Infinity): void {
    for (const subject of this.unreported.keys()) {
      if (subjectsMax-- === 0) return;
      this.reportOn(subject);
    }
  }

  private reportOn(subject: DropSubject): void {
    const counts = this.unreported.get(subject);
    if (counts === undefined) return;
    this.unreported.delete(subject);
    for (const [reason, count] of counts) {
      this.log(subject, reason, count);
      if ("connector" in subject) continue;
      const { tenant } = subject;
      this.statsOf(tenant).messagesDropped += count;
      const isClient = "clientId" in subject;
      // Presence events that were refused are counted under no client's id.
      if (isClient && subject.clientId === "") continue;
      const key = isClient
        ? keys.session(tenant, subject.clientId)
        : keys.group(tenant, subject.shareName, subject.filter);
      if (isClient) this.history.countDrops(key, subject, count);
      if (this.tallied.has(subject)) continue;
      const drop = { reason, count, lastAtMs: this.scope.clock.nowMs() };
      const isClean = "inbox" in subject && subject.inbox === undefined;
      if (isClean) this.tallies.remember(key, [drop]);
      else this.tallies.add(key, drop);
    }
  }

  private known(name: string, subject: DropSubject): DropSubject {
    if (!this.named.has(name)) this.named.set(name, subject);
    return this.named.get(name)!;
  }

  private reportInTurns(leftCount: number): void {
    this.report(Math.min(leftCount, SUBJECTS_EACH_TURN));
    if (leftCount <= SUBJECTS_EACH_TURN) return this.named.clear();
    this.scope.after(TURN_GAP_MS, () => this.reportInTurns(leftCount - SUBJECTS_EACH_TURN));
  }

  private reportHeld(): void {
    for (const [key, held] of this.held) {
      if (held.count === 0) this.held.delete(key);
      else this.scope.log.warn({ ...held.who, count: held.count }, "messages dropped");
      held.count = 0;
    }
  }

  private log(subject: DropSubject, reason: DropReason, count: number): void {
    const who = { ...namesOf(subject), reason };
    const linesLeft = PROMPT_LINES[reason];
    if (linesLeft !== undefined) {
      const key = JSON.stringify(who);
      const held = this.held.get(key) ?? { who, linesLeft, count: 0 };
      if (this.held.size < HELD_SUBJECTS_MAX) this.held.set(key, held);
      if (held.linesLeft === 0) return void (held.count += count);
      held.linesLeft--;
    }
    this.scope.log.warn({ ...who, count }, "messages dropped");
  }
}

/** A subject may be a whole session, of which the log must get no more than this. */
function namesOf(subject: DropSubject): DropSubject {
  if ("connector" in subject) return { connector: subject.connector };
  const { tenant } = subject;
  if ("clientId" in subject) return { tenant, clientId: subject.clientId };
  return { tenant, shareName: subject.shareName, filter: subject.filter };
}

function increase<Key>(counts: Map<Key, number>, key: Key, by: number): Map<Key, number> {
  return counts.set(key, (counts.get(key) ?? 0) + by);
}
