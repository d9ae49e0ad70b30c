import type { AuditRecord } from "@dunlin/admin";
import { laneOf, type Lane } from "./batches.ts";

const WINDOW_MS = 60_000;
/** For each operator and kind, in a window. All strangers count as one. */
const DISTINCT_MAX = 100;

/**
 * Passes on the first of like records at once, and those that follow within a minute as one, with
 * their count. So the records that anybody can cause are bounded, however fast requests come.
 */
export class Repeats {
  /** By what makes records alike. Undefined until there is a repeat. */
  private readonly held = new Map<string, [AuditRecord, Lane] | undefined>();
  private readonly distinctCounts = new Map<string, number>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly pass: (record: AuditRecord, lane: Lane) => void) {}

  /** `ownTenant` is the one that the record's operator is held to. */
  add(record: AuditRecord, ownTenant: string | undefined): void {
    this.timer ??= setTimeout(() => this.release(), WINDOW_MS).unref();
    const lane = laneOf(record, ownTenant);
    if (this.held.has(likenessOf(record))) return this.hold(record, lane);
    const source = `${record.kind} ${record.operator ?? ""}`;
    const distinctCount = this.distinctCounts.get(source) ?? 0;
    if (distinctCount >= DISTINCT_MAX) {
      // Only fields that have few values are kept.
      const { atMs, kind, operator, action, outcome, count } = record;
      const tenant = ownTenant;
      return this.hold({ atMs, kind, operator, tenant, action, details: {}, outcome, count }, lane);
    }
    this.distinctCounts.set(source, distinctCount + 1);
    this.held.set(likenessOf(record), undefined);
    this.pass(record, lane);
  }

  /** Ends the window. */
  release(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const held of this.held.values()) if (held !== undefined) this.pass(...held);
    this.held.clear();
    this.distinctCounts.clear();
  }

  private hold(record: AuditRecord, lane: Lane): void {
    const likeness = likenessOf(record);
    const count = (this.held.get(likeness)?.[0].count ?? 0) + 1;
    this.held.set(likeness, [{ ...record, count }, lane]);
  }
}

function likenessOf(record: AuditRecord): string {
  return JSON.stringify({ ...record, atMs: 0, count: 0 });
}
