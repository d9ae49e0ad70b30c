import type { Scope } from "@dunlin/runtime";
import { StoreRefusal, TooLarge } from "./ports.ts";

const RETRY_MS = 1000;

/** Retries a write until a full store has room. For a write whose refusal no client could be told. */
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
