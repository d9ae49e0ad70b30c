import { deferred, type Limiter } from "@dunlin/runtime";

/** Enough to keep the store's lane of requests full. */
export const CONNECTS_AT_ONCE = 256;
/** A connect that takes longer goes on without its turn, so that it holds up nobody. */
const SLOT_MS_MAX = 1000;

/**
 * A connect's place among those that may be worked on at once, given in order of arrival. If all of
 * a storm took each step together, none would finish until the end, and all would hold memory.
 */
export class ConnectSlot {
  private release: (() => void) | undefined;

  constructor(private readonly turns: Limiter) {}

  /** Resolves at once if it is this connect's turn already. */
  async begin(): Promise<void> {
    if (this.release !== undefined) return;
    const [begun, ended] = [deferred(), deferred()];
    void this.turns.run(() => {
      begun.resolve();
      return ended.promise;
    });
    await begun.promise;
    const timer = setTimeout(() => this.end(), SLOT_MS_MAX).unref();
    this.release = () => {
      clearTimeout(timer);
      ended.resolve();
    };
  }

  end(): void {
    this.release?.();
    this.release = undefined;
  }
}
