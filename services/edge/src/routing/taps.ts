import { TAP, type EdgeRoute } from "@dunlin/wire";
import type { Announcer } from "./announcer.ts";
import type { LocalSubscribers, Tap } from "./local-subscribers.ts";

/** Resolves, with the way to stop, once the whole cluster routes to the tap. */
export async function openTap(
  { local, announcer }: { local: Pick<LocalSubscribers, "taps">; announcer: Announcer },
  tap: Tap,
): Promise<() => void> {
  const route: EdgeRoute = [tap.tenant, tap.filter, TAP];
  local.taps.add(tap);
  await announcer.hold(route);
  return () => {
    if (local.taps.delete(tap)) announcer.release(route);
  };
}
