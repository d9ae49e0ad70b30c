import { Queue, type Clock, type Timer } from "@dunlin/runtime";

/** Work that is done in the order given, each piece after a delay. It sets one timer at a time. */
export class Pipe {
  private readonly items = new Queue<{ dueMs: number; arrive: () => void }>();
  private timer: Timer | undefined;
  private lastDueMs = 0;
  private stallCount = 0;

  /** Delays are by the world's clock. The work runs on `timers`, which a frozen process holds up. */
  constructor(
    private readonly world: Clock,
    private readonly timers: Clock = world,
  ) {}

  /** Delays overlap, as on a link. `busyMs` adds up, as on a disk. */
  push(delayMs: number, arrive: () => void, busyMs = 0): void {
    this.lastDueMs = Math.max(this.lastDueMs, this.world.monotonicMs() + delayMs) + busyMs;
    this.items.push({ dueMs: this.lastDueMs, arrive });
    this.setTimer();
  }

  /** Nothing arrives until each stall has had its `resume`. */
  stall(): void {
    this.stallCount++;
    this.cancelTimer();
  }

  resume(): void {
    this.stallCount--;
    this.setTimer();
  }

  /** Loses what is on its way, but for a share (from 0 to 1) at the front. */
  truncate(keptShare = 0): void {
    const items = this.items.takeAll();
    const kept = items.slice(0, Math.floor(keptShare * (items.length + 1)));
    for (const item of kept) this.items.push(item);
    this.lastDueMs = kept.at(-1)?.dueMs ?? 0;
    if (kept.length === 0) this.cancelTimer();
  }

  private setTimer(): void {
    const first = this.items.peek();
    if (first === undefined || this.timer !== undefined || this.stallCount > 0) return;
    this.timer = this.timers.after(Math.max(first.dueMs - this.world.monotonicMs(), 0), () => {
      this.timer = undefined;
      const nowMs = Math.max(this.world.monotonicMs(), first.dueMs);
      while (this.stallCount === 0 && (this.items.peek()?.dueMs ?? Infinity) <= nowMs) {
        this.items.shift()!.arrive();
      }
      this.setTimer();
    });
  }

  private cancelTimer(): void {
    this.timer?.cancel();
    this.timer = undefined;
  }
}
