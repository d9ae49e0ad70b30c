import type { AuditRecord } from "@dunlin/admin";
import type { AuditStore } from "@dunlin/store";
import { systemRandom } from "@dunlin/runtime";
import { warningEvery, type Logger } from "@dunlin/telemetry";
import { encodeBatch, firstOf, keyOf, type Lane } from "./batches.ts";

/** How long a record may wait for others to share its write, and the pause after a failure. */
const GATHER_MS = 2000;
/** For each lane, while the store does not take them. */
const WAITING_MAX = 1000;
const WARNING_INTERVAL_MS = 60_000;

interface Sending {
  readonly key: string;
  readonly value: Buffer;
  readonly id: string;
}

/** Takes records to the store, in batches. With none waiting, it has no timer and writes nothing. */
export class AuditWriter {
  droppedCount = 0;
  /** Only the lanes in which something waits. */
  private readonly waiting = new Map<Lane, AuditRecord[]>();
  /** Kept until it is stored, so that each attempt has the same id. */
  private sending: Sending | undefined;
  private writing: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** The lanes that the write in progress is to empty. */
  private readonly due = new Set<Lane>();
  private readonly warn: ReturnType<typeof warningEvery>;

  constructor(
    private readonly openStore: () => Promise<AuditStore>,
    log: Logger,
  ) {
    this.warn = warningEvery(WARNING_INTERVAL_MS, log);
  }

  add(record: AuditRecord, lane: Lane): void {
    const waiting = this.waiting.get(lane) ?? [];
    this.waiting.set(lane, waiting);
    if (waiting.length < WAITING_MAX) waiting.push(record);
    else this.droppedCount++;
    this.writeSoon();
  }

  /** Resolves when what waits in these lanes is stored, or an attempt has failed. */
  write(lanes: Iterable<Lane> = this.waiting.keys()): Promise<void> {
    for (const lane of lanes) if (this.waiting.has(lane)) this.due.add(lane);
    if (this.sending === undefined && this.due.size === 0) return Promise.resolve();
    return (this.writing ??= this.writeDue());
  }

  private writeSoon(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      void this.write();
    }, GATHER_MS).unref();
  }

  private async writeDue(): Promise<void> {
    try {
      const store = await this.openStore();
      while ((this.sending ??= this.takeBatch()) !== undefined) {
        await store.append(this.sending.key, this.sending.value, this.sending.id);
        this.sending = undefined;
      }
    } catch (error) {
      const facts = { cause: (error as Error).message, dropped: this.droppedCount };
      this.warn(facts, "the audit log cannot be stored; its log lines go on");
      this.writeSoon();
    } finally {
      this.writing = undefined;
    }
  }

  private takeBatch(): Sending | undefined {
    const lane = firstOf([...this.due]);
    if (lane === undefined) return undefined;
    const waiting = this.waiting.get(lane)!;
    const { value, count } = encodeBatch(waiting);
    waiting.splice(0, count);
    // To the back, so that a busy tenant's lane takes turns with the others.
    this.due.delete(lane);
    if (waiting.length > 0) this.due.add(lane);
    else this.waiting.delete(lane);
    return { key: keyOf(lane, systemRandom), value, id: systemRandom.hex(10) };
  }
}
