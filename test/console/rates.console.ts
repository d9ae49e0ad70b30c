import type { views } from "@dunlin/admin";
import { expect, test } from "vitest";
import { takeSample } from "../../services/console/src/overview/history.ts";

/** A status whose edges have each received, and dropped, this many messages. */
function statusAt(atMs: number, counts: Record<string, number>): views.Status {
  const edges = Object.entries(counts).map(([id, count]) => ({
    id,
    figures: { connections: 1, messagesReceived: count },
    drops: count > 0 ? [{ reason: "expired", count }] : [],
  }));
  return { atMs, edges } as views.Status;
}

const cases = [
  ["edges add up", { a: 10, b: 0 }, { a: 30, b: 4 }, 12],
  ["an edge that leaves takes nothing away", { a: 10, b: 9000 }, { a: 30 }, 10],
  ["an edge that answers again brings no spike", { a: 10 }, { a: 30, b: 9000 }, 10],
] as const;

for (const [rule, before, after, perSecond] of cases) {
  test(rule, () => {
    const { rates, dropRates } = takeSample(statusAt(1000, before), statusAt(3000, after));
    expect(rates?.messagesReceived).toBe(perSecond);
    expect(dropRates.get("expired")).toBe(perSecond);
  });
}
