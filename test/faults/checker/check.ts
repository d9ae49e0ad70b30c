import type { History } from "../history.ts";
import { checkLosses, checkRepeats, checkSessions, checkStrays } from "./delivery.ts";
import { Facts, type Violation } from "./facts.ts";
import { checkGroups } from "./groups.ts";
import { checkDrops, checkHealing } from "./health.ts";
import { checkOrder } from "./order.ts";
import { checkOwners, checkWills } from "./owners.ts";
import { checkRetained } from "./retained.ts";

export type { Violation };

const RULES = [
  checkStrays,
  checkLosses,
  checkSessions,
  checkRepeats,
  checkOrder,
  checkOwners,
  checkWills,
  checkRetained,
  checkGroups,
  checkDrops,
  checkHealing,
];

/** Judges a history, which ends with every client connected and at rest, against the promises. */
export function check(history: History): Violation[] {
  const facts = new Facts(history);
  return RULES.flatMap((rule) => [...rule(facts)]);
}
