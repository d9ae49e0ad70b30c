import { deferred, type Clock, type Limiter } from "@dunlin/runtime";

/** Enough for many claims to share each of a journal's records. */
export const CONNECTS_AT_ONCE = 256;
/** A connect that takes longer goes on without its slot, so that it holds up nobody. */
const SLOT_MS_MAX = 1000;

/**
 * Limits how many CONNECTs are worked on at once, in order of arrival. Without it, all the connects
 * of a storm would advance together, hold memory, and finish only at the end.
 */
export class ConnectSlot {
  private release: (() => void) | undefined;

  constructor(
    private readonly slots: Limiter,
    private readonly clock: Clock,
  ) {}

  /** Resolves at once if this connect has its slot already. */
  async begin(): Promise<void> {
    if (this.release !== undefined) return;
    const [begun, ended] = [deferred(), deferred()];
    void this.slots.run(() => {
      begun.resolve();
      return ended.promise;
    });
    await begun.promise;
    const timer = this.clock.after(SLOT_MS_MAX, () => this.end());
    this.release = () => {
      timer.cancel();
      ended.resolve();
    };
  }

  end(): void {
    this.release?.();
    this.release = undefined;
  }
}
