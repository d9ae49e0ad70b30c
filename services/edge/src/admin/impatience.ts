import type { Scope } from "@dunlin/runtime";

const TIMEOUT_MS = 2000;

/** To race calls against, for an answer that matters most when a member hangs. */
export function impatience({ clock }: Scope): Promise<undefined> {
  return new Promise((resolve) => clock.after(TIMEOUT_MS, () => resolve(undefined)));
}
