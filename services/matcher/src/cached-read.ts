import type { Scope } from "@dunlin/runtime";

/** A result is kept for this many times as long as it took, which caps its share of our time. */
const KEPT_FACTOR = 20;

/** Shares a costly read between callers. On a small store it is quick, and so hardly ever stale. */
export function cachedRead<T>(scope: Scope, read: () => Promise<T>): () => Promise<T> {
  let reading: Promise<T> | undefined;
  const forget = (): void => (reading = undefined);
  return () => {
    if (reading !== undefined) return reading;
    const startedAtMs = scope.clock.monotonicMs();
    reading = read();
    const keptMs = (): number => (scope.clock.monotonicMs() - startedAtMs) * KEPT_FACTOR;
    reading.then(() => scope.sleep(keptMs())).then(forget, forget);
    return reading;
  };
}
