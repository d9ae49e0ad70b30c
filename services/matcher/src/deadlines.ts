import type { Scope } from "@dunlin/runtime";

const TIMER_MS_MAX = 2 ** 31 - 1;

/** One deadline for each key. Once it is set, a clock that steps does not move it. */
export class Deadlines {
  private readonly timers = new Map<string, NodeJS.Timeout>();

  constructor(scope: Scope) {
    scope.onEnd(() => this.timers.forEach(clearTimeout));
  }

  set(key: string, atMs: number, onDue: () => void): void {
    this.setAfter(key, atMs - Date.now(), onDue);
  }

  setAfter(key: string, delayMs: number, onDue: () => void): void {
    this.clear(key);
    if (delayMs === Infinity) return;
    const dueAtMs = performance.now() + delayMs;
    const fire = (): void => {
      const leftMs = dueAtMs - performance.now();
      if (leftMs > 0) return this.setAfter(key, leftMs, onDue);
      this.timers.delete(key);
      onDue();
    };
    this.timers.set(key, setTimeout(fire, Math.min(Math.max(delayMs, 0), TIMER_MS_MAX)));
  }

  clear(key: string): void {
    clearTimeout(this.timers.get(key));
    this.timers.delete(key);
  }
}
