/** A timer for each time would miss a change of the wall clock. */
const POLL_MS = 1000;

/** Verdicts are remembered, so a time that a condition names must count as a change of the rules. */
export class PolicyAlarm {
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly onChange: () => void) {}

  /** Replaces the times that were set before. */
  set(timesMs: readonly number[]): void {
    this.close();
    if (timesMs.length === 0) return;
    const passedCount = (): number => timesMs.filter((atMs) => atMs <= Date.now()).length;
    let known = passedCount();
    this.#timer = setInterval(() => {
      const earlier = known;
      known = passedCount();
      if (known !== earlier) this.onChange();
    }, POLL_MS).unref();
  }

  close(): void {
    clearInterval(this.#timer);
  }
}
