export interface Timer {
  cancel(): void;
}

/** All time comes from here, so that a test or a simulation can hand in its own. */
export interface Clock {
  /** Milliseconds since the epoch. It can step, and differs between machines. */
  nowMs(): number;
  /** Milliseconds since some moment. It never steps. */
  monotonicMs(): number;
  after(ms: number, callback: () => void): Timer;
  /** Runs the callback once this turn of the event loop has handled its I/O. */
  nextTurn(callback: () => void): void;
}

export const systemClock: Clock = {
  nowMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  after: (ms, callback) => {
    const timer = setTimeout(callback, ms);
    return { cancel: () => clearTimeout(timer) };
  },
  nextTurn: (callback) => void setImmediate(callback),
};

export function nextTurn(clock: Clock): Promise<void> {
  return new Promise((resolve) => clock.nextTurn(resolve));
}
