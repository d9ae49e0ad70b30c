import { createHash } from "node:crypto";
import type { Clock } from "@dunlin/runtime";

const COUNT_MAX = 100_000;
/** Longer, and a message that the broker dropped in silence could hide a real one with the same bytes. */
const WAIT_MS = 60_000;

/**
 * What we have sent to a broker that has no No Local, and expect back. Two messages with the same
 * topic and payload cannot be told apart, and need not be: one of them is passed on either way.
 */
export class Echoes {
  /** Oldest first. */
  readonly #expected = new Map<string, { count: number; sinceMs: number }>();

  constructor(private readonly clock: Clock) {}

  expect(topic: string, payload: Buffer): void {
    const key = keyOf(topic, payload);
    const count = this.#countOf(key) + 1;
    this.#expected.delete(key);
    this.#expected.set(key, { count, sinceMs: this.clock.monotonicMs() });
    if (this.#expected.size > COUNT_MAX) this.#expected.delete(this.#expected.keys().next().value!);
  }

  /** Whether it was expected. It then is once less. */
  take(topic: string, payload: Buffer): boolean {
    if (this.#expected.size === 0) return false;
    const key = keyOf(topic, payload);
    const count = this.#countOf(key);
    if (count > 1) this.#expected.get(key)!.count--;
    else this.#expected.delete(key);
    return count > 0;
  }

  /** After an outage. The broker's session has kept the echoes, or they will never come. */
  resume(isSessionPresent: boolean): void {
    if (!isSessionPresent) this.#expected.clear();
    for (const each of this.#expected.values()) each.sinceMs = this.clock.monotonicMs();
  }

  #countOf(key: string): number {
    const entry = this.#expected.get(key);
    return entry && this.clock.monotonicMs() - entry.sinceMs < WAIT_MS ? entry.count : 0;
  }
}

function keyOf(topic: string, payload: Buffer): string {
  return createHash("sha256").update(`${topic}\0`).update(payload).digest("base64");
}
