import type { Scope } from "@dunlin/runtime";
import { StoreRefusal, TooLarge } from "./ports.ts";

const RETRY_MS = 1000;

/** For a write that nobody can walk away from: waits out a store that is full. */
export async function insist<T>(scope: Scope, write: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await write();
    } catch (error) {
      if (!(error instanceof StoreRefusal) || error instanceof TooLarge) throw error;
      scope.log.warn({ cause: error.message }, "a record could not be saved; still trying");
      await scope.sleep(RETRY_MS);
    }
  }
}
