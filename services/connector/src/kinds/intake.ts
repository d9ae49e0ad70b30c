import type { Arrival, NearSide } from "./kind.ts";

const COUNT_MAX = 10_000;
const BYTES_MAX = 16 * 2 ** 20;

export const TOO_FAST = "it came faster than it could be published";

/** Messages on their way in. Its user stops reading, or discards, while it is full. */
export class Intake {
  #count = 0;
  #bytes = 0;
  #last: Promise<void> = Promise.resolve();

  constructor(private readonly near: Pick<NearSide, "publish">) {}

  get isFull(): boolean {
    return this.#count >= COUNT_MAX || this.#bytes >= BYTES_MAX;
  }

  /**
   * Acknowledges once this message and all before it are published. With no `arrival`, there is only
   * something to acknowledge in its turn. `bytes` is all that it keeps alive meanwhile.
   */
  add(arrival: Arrival | undefined, bytes: number, acknowledge: () => void): void {
    this.#count++;
    this.#bytes += bytes;
    const published = arrival && this.near.publish(arrival);
    this.#last = Promise.all([this.#last, published]).then(() => {
      this.#count--;
      this.#bytes -= bytes;
      acknowledge();
    });
    // The connector is stopping. Nothing more is acknowledged, so the far side keeps the rest.
    this.#last.catch(() => {});
  }

  /** Resolves when all that has been added so far is acknowledged. */
  drained(): Promise<void> {
    return this.#last;
  }
}
