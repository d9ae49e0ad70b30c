import { setTimeout as sleep } from "node:timers/promises";
import { Refusal, type AuditRecord, type Operator, type Output, type Parsed } from "@dunlin/admin";
import type { AuditStore } from "@dunlin/store";
import type { Logger, Metric } from "@dunlin/telemetry";
import { laneOf, type Lane } from "./batches.ts";
import { readAudit } from "./reader.ts";
import { Repeats } from "./repeats.ts";
import { AuditWriter } from "./writer.ts";

/** An operator may be working to mend the very store that does not answer. */
const WAIT_MS_MAX = 1000;

export type AuditEvent = Omit<AuditRecord, "atMs" | "operator" | "count">;

export interface AuditLogOptions {
  readonly log: Logger;
  readonly storeBytesMax: number | undefined;
  /** Undefined while this edge is not in the cluster. */
  readonly store: () => AuditStore | undefined;
}

/** Records what operators do, in the edge's log and in the store. It lasts as long as the process. */
export class AuditLog {
  private readonly lines: Logger;
  private readonly writer: AuditWriter;
  private readonly repeats = new Repeats((record, lane) => this.keep(record, lane));

  constructor(private readonly options: AuditLogOptions) {
    const { log } = options;
    this.lines = log.level === "silent" ? log : log.child({}, { level: "info" });
    this.writer = new AuditWriter(() => this.openStore(), log);
  }

  /** For a change, it resolves once the record is stored. It never rejects. */
  async record(by: Operator | undefined, event: AuditEvent): Promise<void> {
    const { kind, address, action, details, outcome } = event;
    const [atMs, operator, tenant] = [Date.now(), by?.name, by?.tenant ?? event.tenant];
    const record = { atMs, kind, operator, tenant, address, action, details, outcome, count: 1 };
    if (kind !== "change") return this.repeats.add(record, by?.tenant);
    const lane = laneOf(record, by?.tenant);
    this.keep(record, lane);
    await briefly(this.writer.write([lane]));
  }

  readonly list = async (request: Parsed<"listAudit">): Promise<Output<"listAudit">> => {
    await briefly(this.writer.write());
    try {
      return await readAudit(await this.openStore(), request);
    } catch (error) {
      const cause = (error as Error).message;
      throw new Refusal(
        "unavailable",
        `NATS cannot give the audit log (${cause}). The edges' logs have its lines.`,
      );
    }
  };

  /** Stores all that is held back, as an edge must before it stops. */
  flush(): Promise<void> {
    this.repeats.release();
    return this.writer.write();
  }

  metrics(): Metric[] {
    const help = "Audit records that are only in the log, since too many waited for the store.";
    const value = this.writer.droppedCount;
    return [{ name: "audit_records_dropped_total", help, type: "counter", value }];
  }

  private keep(record: AuditRecord, lane: Lane): void {
    this.lines.info({ audit: record }, "audit");
    this.writer.add(record, lane);
  }

  private async openStore(): Promise<AuditStore> {
    const store = this.options.store();
    if (store === undefined) throw new Error("this edge is not in the cluster");
    await store.open(this.options.storeBytesMax);
    return store;
  }
}

function briefly(work: Promise<void>): Promise<void> {
  return Promise.race([work, sleep(WAIT_MS_MAX, undefined, { ref: false })]);
}
