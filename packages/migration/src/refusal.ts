import { StartupError } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { FormatError } from "@dunlin/wire";

/** Gives a sentence to an error that the gate or the migration would meet again. */
export function asRefusal(error: unknown): unknown {
  if (error instanceof FormatError) {
    return new StartupError(
      `The store of release 0.1 cannot be migrated, and nothing was removed, since ${error.message}: see docs/upgrading.md.`,
    );
  }
  if (!(error instanceof StoreRefusal)) return error;
  return new StartupError(
    "NATS has no room even for the roster: free some storage, or raise the limits of the account or its servers.",
  );
}
