import type { Outcome } from "./kind.ts";

export const TAKEN: Outcome = { kind: "taken" };

export const retry = (reason: string, afterMs?: number): Outcome => ({
  kind: "retry",
  reason,
  afterMs,
});

export const refused = (reason: string): Outcome => ({ kind: "refused", reason });
