import { describeViolations } from "../faults/report.ts";
import type { Outcome } from "./simulation.ts";

const EVENTS_SHOWN_MAX = 14;
/** A cause comes shortly before its effect, or a lease before. */
const LEAD_MS = 6000;

export const describeEvent = ({ atMs, who, what }: Outcome["events"][number]) =>
  `${(atMs / 1000).toFixed(3).padStart(8)} ${who}: ${what}`;

/** The broken promises, then the faults around the first one and what was logged about its clients. */
export function describeFailure(seed: string, { violations, events }: Outcome): string {
  const evidence = violations[0]!.evidence.join(" ");
  const times = [...evidence.matchAll(/at ([\d.]+) s/g)].map(
    ([, seconds]) => Number(seconds) * 1000,
  );
  const [fromMs, toMs] = [Math.min(...times.slice(-2)) - LEAD_MS, Math.max(...times)];
  const names = new Set(evidence.match(/[\w-]+/g));
  const concerns = ({ atMs, what }: Outcome["events"][number]) =>
    atMs >= fromMs &&
    atMs <= toMs &&
    !what.includes("server_busy") &&
    (/^FAULT|this process dead/.test(what) ||
      names.has(/"clientId":"(.*?)"/.exec(what)?.[1] ?? ""));
  const shown = events.filter(concerns).slice(-EVENTS_SHOWN_MAX);
  return [
    describeViolations(seed, violations),
    ...(shown.length > 0
      ? ["  around then:", ...shown.map((each) => `  ${describeEvent(each)}`)]
      : []),
    `  For every event: npm run test:sim -- --seeds ${seed} --events`,
  ].join("\n");
}
