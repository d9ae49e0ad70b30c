// Draws the chart of docs/performance.md: `npx tsx test/bench/chart.ts results.json > chart.svg`.
import { readFileSync } from "node:fs";
import type { Series } from "./report.ts";
import { median } from "./statistics.ts";

const UNIT = "CPU µs/delivery";
const BARS = [
  { peer: "dunlin", label: "Dunlin", colour: "#0f766e" },
  { peer: "flashmq", label: "FlashMQ, one thread", colour: "#94a3b8" },
];
const [WIDTH, TOP, ROW_HEIGHT, BAR_HEIGHT] = [680, 42, 34, 12];
/** The axis is logarithmic, with Mosquitto at 1. */
const xOf = (ratio: number) => 250 + 80 * Math.log2(ratio);

const { series } = JSON.parse(readFileSync(process.argv[2]!, "utf8")) as { series: Series[] };
const costOf = (scenario: string, peer: string) =>
  median(
    series
      .filter((each) => each.scenario === scenario && each.peer === peer)
      .flatMap(({ runs }) => runs.map((run) => run[UNIT]!)),
  );
const ratioOf = (scenario: string, peer: string) =>
  costOf(scenario, "mosquitto") / costOf(scenario, peer);
const scenarios = [...new Set(series.map(({ scenario }) => scenario))]
  .filter((scenario) => Number.isFinite(ratioOf(scenario, "dunlin")))
  .sort((a, b) => ratioOf(b, "dunlin") - ratioOf(a, "dunlin"));
const bottom = TOP + scenarios.length * ROW_HEIGHT;

const legend = BARS.map(
  ({ label, colour }, at) =>
    `<rect x="${250 + 80 * at}" y="12" width="12" height="12" fill="${colour}"/><text x="${268 + 80 * at}" y="23">${label}</text>`,
);
const grid = [0.5, 1, 2, 4, 8, 16, 32].map((ratio) => {
  const [colour, label] = ratio === 1 ? ["#334155", "Mosquitto"] : ["#e2e8f0", `${ratio}×`];
  return `<path d="M${xOf(ratio)} ${TOP - 6}V${bottom}" stroke="${colour}"/><text x="${xOf(ratio)}" y="${bottom + 16}" text-anchor="middle">${label}</text>`;
});
const rows = scenarios.flatMap((scenario, row) => {
  const top = TOP + row * ROW_HEIGHT;
  const bars = BARS.flatMap(({ peer, colour }, at) => {
    const ratio = ratioOf(scenario, peer);
    if (!Number.isFinite(ratio)) return [];
    const [left, right] = [xOf(Math.min(ratio, 1)), xOf(Math.max(ratio, 1))].map(Math.round);
    const y = top + at * (BAR_HEIGHT + 1);
    return `<rect x="${left}" y="${y}" width="${right! - left!}" height="${BAR_HEIGHT}" fill="${colour}"/><text x="${right! + 5}" y="${y + 11}" font-size="11">${ratio.toPrecision(2)}×</text>`;
  });
  return [`<text x="8" y="${top + 16}">${scenario}</text>`, ...bars];
});

console.log(
  [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 26}" font-family="sans-serif" font-size="13" role="img">`,
    "<title>Deliveries for each CPU-second, as multiples of Mosquitto's</title>",
    `<rect width="${WIDTH}" height="${bottom + 26}" fill="#fff"/>`,
    ...[legend, grid, rows].flat(),
    "</svg>",
  ].join("\n"),
);
