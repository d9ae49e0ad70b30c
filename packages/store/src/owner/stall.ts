// What a stalled partition still takes. It answers before anything is stored, so it takes only what
// promises nothing that an edge's death would not undo too. An edge that loses such an owner rejoins.
import type { Command } from "@dunlin/wire";
import type { Journal } from "../log/journal.ts";

/** Of entries that wait for room. Past it, clients may still leave, but no more may come. */
const DEFERRED_BYTES_MAX = 8 * 1024 * 1024;

export function mayDefer(journal: Journal, command: Command): boolean {
  const hasMemory = journal.producedBytes - journal.storedBytes < DEFERRED_BYTES_MAX;
  switch (command.name) {
    case "locate":
    case "forgetMissed":
      return true;
    case "saveGroup":
      // Its dispatcher takes no refusal, and QoS 0 needs one. Members bound what it writes.
      return true;
    case "saveSession": {
      const { key, record } = command;
      const stored = journal.state.sessions.get(key)?.record;
      const isLeaving = stored?.owner !== undefined && record?.owner === undefined;
      const isClean = stored?.state === undefined && record?.state === undefined;
      return isLeaving || (isClean && hasMemory);
    }
    default:
      return false;
  }
}
