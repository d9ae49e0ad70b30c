import type { Scope, Timer } from "@dunlin/runtime";
import type { Arrival, Envelope } from "../kind.ts";

const TOPICS_MAX = 100_000;
const BYTES_MAX = 16 * 2 ** 20;
/** A topic that is still changing will be put right by its next value. */
const QUIET_MS = 1000;

const keyOf = ({ tenant, topic }: Arrival | Envelope): string => `${tenant}/${topic}`;

/**
 * Two retained values of one topic that cross on the bridge would leave each broker with the other's.
 * When ours reaches the far side after theirs has reached us, ours is published here again.
 */
export class Crossings {
  /** When each topic's last retained value from the far side was published. Oldest first. */
  readonly #arrivedMs = new Map<string, number>();
  readonly #repairs = new Map<string, { timer: Timer; bytes: number }>();
  #bytes = 0;

  constructor(
    private readonly scope: Scope,
    private readonly publish: (arrival: Arrival) => void,
  ) {}

  /** Call it when a retained value comes in, and again when it has been published. */
  arrived(arrival: Arrival): void {
    const key = keyOf(arrival);
    this.#arrivedMs.delete(key);
    this.#arrivedMs.set(key, this.scope.clock.nowMs());
    if (this.#arrivedMs.size > TOPICS_MAX)
      this.#arrivedMs.delete(this.#arrivedMs.keys().next().value!);
  }

  /** The far side has a value that is newer than ours, so there is nothing to repair. */
  superseded(arrival: Arrival): void {
    this.#cancel(keyOf(arrival));
  }

  /** The far side has taken this retained value. */
  sent(envelope: Envelope): void {
    const key = keyOf(envelope);
    this.#cancel(key);
    const bytes = key.length + envelope.payload.length;
    if (envelope.timeMs >= (this.#arrivedMs.get(key) ?? 0) || this.#bytes + bytes > BYTES_MAX)
      return;
    const arrival = { ...envelope, payload: Buffer.from(envelope.payload) };
    const timer = this.scope.after(QUIET_MS, () => {
      this.#cancel(key);
      this.publish(arrival);
    });
    this.#repairs.set(key, { timer, bytes });
    this.#bytes += bytes;
  }

  #cancel(key: string): void {
    const repair = this.#repairs.get(key);
    if (repair === undefined) return;
    repair.timer.cancel();
    this.#bytes -= repair.bytes;
    this.#repairs.delete(key);
  }
}
