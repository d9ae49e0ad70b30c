import type { AuditRecord } from "@dunlin/admin";
import type { AuditStore } from "@dunlin/store";
import { systemRandom } from "@dunlin/runtime";
import { warningEvery, type Logger } from "@dunlin/telemetry";
import { encodeBatch, keyOf, laneOf, LANES, type Lane } from "./batches.ts";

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
  private readonly waiting = new Map<Lane, AuditRecord[]>(LANES.map((lane) => [lane, []]));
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

  add(record: AuditRecord): void {
    const waiting = this.waiting.get(laneOf(record))!;
    if (waiting.length < WAITING_MAX) waiting.push(record);
    else this.droppedCount++;
    this.writeSoon();
  }

  /** Resolves when what waits in these lanes is stored, or an attempt has failed. */
  write(lanes: readonly Lane[] = LANES): Promise<void> {
    for (const lane of lanes) if (this.waiting.get(lane)!.length > 0) this.due.add(lane);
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

  /** Changes go first. */
  private takeBatch(): Sending | undefined {
    const lane = LANES.find((each) => this.due.has(each));
    if (lane === undefined) return undefined;
    const waiting = this.waiting.get(lane)!;
    const { value, count } = encodeBatch(waiting);
    waiting.splice(0, count);
    if (waiting.length === 0) this.due.delete(lane);
    return { key: keyOf(lane, systemRandom), value, id: systemRandom.hex(10) };
  }
}
