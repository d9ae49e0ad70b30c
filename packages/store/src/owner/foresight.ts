// What a batch would do with a message, for explain. Nothing is stored, and no room is taken.
import { Priority, type InboxFate, type InboxName, type PartitionQuery } from "@dunlin/wire";
import type { Space } from "../room/space.ts";
import type { PartitionState } from "../state/state.ts";
import { findInbox } from "./commands.ts";
import type { Overflows } from "./overflows.ts";

export function foreseeAppends(
  { state, overflows }: { state: PartitionState; overflows: Pick<Overflows, "foresee"> },
  space: Space | undefined,
  { requests, bytes, isExpendable, ...limits }: PartitionQuery<"foreseeAppends">,
  nowMs: number,
): InboxFate[][] {
  /** Undefined if the request would be refused. */
  function fatesOf(names: InboxName[]): InboxFate[] | undefined {
    const inboxes = names.map((name) => findInbox(state, name));
    const tenant = inboxes.find((inbox) => inbox !== undefined)?.account.tenant;
    if (tenant === undefined) return names.map(() => "gone");
    const shares = space?.sharesFor(tenant, bytes, Priority.Ordinary) ?? "store";
    if (typeof shares === "string") return undefined;
    const offer = { bytes, shares, limits, nowMs };
    const fates = inboxes.map((inbox) =>
      inbox ? overflows.foresee(inbox, offer, isExpendable) : "gone",
    );
    const isRefused = limits.inboxOverflow === "refuse" && !isExpendable && fates.includes("full");
    return isRefused ? undefined : fates;
  }

  // After one refusal, so is all that its publisher has on the way: see `Refusals`.
  let isRefusing = false;
  return requests.map((names) => {
    const fates = isRefusing ? undefined : fatesOf(names);
    isRefusing = fates === undefined;
    return fates ?? names.map(() => "refused");
  });
}
