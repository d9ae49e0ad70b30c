import type { Scope, Timer } from "@dunlin/runtime";

const TIMER_MS_MAX = 2 ** 31 - 1;

/** One deadline for each key. Once it is set, a clock that steps does not move it. */
export class Deadlines {
  private readonly timers = new Map<string, Timer>();

  constructor(private readonly scope: Scope) {
    scope.onEnd(() => this.timers.forEach((timer) => timer.cancel()));
  }

  set(key: string, atMs: number, onDue: () => void): void {
    this.setAfter(key, atMs - this.scope.clock.nowMs(), onDue);
  }

  setAfter(key: string, delayMs: number, onDue: () => void): void {
    this.clear(key);
    if (delayMs === Infinity) return;
    const { clock } = this.scope;
    const dueAtMs = clock.monotonicMs() + delayMs;
    const fire = (): void => {
      const leftMs = dueAtMs - clock.monotonicMs();
      if (leftMs > 0) return this.setAfter(key, leftMs, onDue);
      this.timers.delete(key);
      onDue();
    };
    this.timers.set(
      key,
      clock.after(Math.min(Math.max(Math.ceil(delayMs), 0), TIMER_MS_MAX), fire),
    );
  }

  clear(key: string): void {
    this.timers.get(key)?.cancel();
    this.timers.delete(key);
  }
}
