import type { Figures } from "./scenario.ts";
import { SCENARIOS } from "./scenarios.ts";
import { median, spread } from "./statistics.ts";

/** All the runs of one scenario on one peer. */
export interface Series {
  readonly scenario: string;
  readonly peer: string;
  readonly runs: Figures[];
  readonly failures: string[];
}

/** Markdown tables of medians, each with the spread of its runs: one for each set of figures. */
export function formatReport(all: readonly Series[]): string {
  const tables = new Map<string, string[][]>();
  for (const series of all) {
    const { scenario, peer, runs, failures } = series;
    const units = Object.keys(
      all.find((each) => each.scenario === scenario && each.runs[0])?.runs[0] ?? {},
    );
    const rows = tables.get(units.join()) ?? [["scenario", "peer", "runs", ...units, "comparison"]];
    const notes = [
      ...comparisons(series, all),
      ...(failures.length > 0 ? [`${failures.length} failed`] : []),
    ];
    rows.push([
      scenario,
      peer,
      String(runs.length),
      ...units.map((unit) => summary(runs.map((run) => run[unit]!))),
      notes.join("; "),
    ]);
    tables.set(units.join(), rows);
  }
  return [...tables.values()].map(markdownTable).join("\n\n");
}

function* comparisons({ scenario, peer }: Series, all: readonly Series[]): Iterable<string> {
  const { measure, baseline } = SCENARIOS[scenario]!;
  const figure = (name: string | undefined, of: string) => {
    const runs = all.find((each) => each.scenario === name && each.peer === of)?.runs ?? [];
    return median(runs.map((run) => run[measure.unit]!));
  };
  // Above 1, Dunlin is ahead, whichever way the measure runs.
  const lead =
    (figure(scenario, "dunlin") / figure(scenario, peer)) ** (measure.better === "higher" ? 1 : -1);
  if (peer !== "dunlin" && Number.isFinite(lead))
    yield `Dunlin ${lead.toFixed(2)}× as good on ${measure.unit}`;
  const growth = figure(scenario, peer) / figure(baseline, peer);
  if (Number.isFinite(growth)) yield `${growth.toFixed(2)}× the ${measure.unit} of ${baseline}`;
}

function summary(values: number[]): string {
  const middle = median(values);
  if (!middle) return "";
  const figure = middle.toLocaleString("en", { maximumSignificantDigits: 3 });
  return values.length > 1 ? `${figure} ±${Math.round(spread(values) * 100)}%` : figure;
}

function markdownTable(rows: string[][]): string {
  const widths = rows[0]!.map((_, column) => Math.max(...rows.map((row) => row[column]!.length)));
  return rows
    .toSpliced(
      1,
      0,
      widths.map((width) => "-".repeat(width)),
    )
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column]!)).join(" | ")} |`)
    .join("\n");
}
