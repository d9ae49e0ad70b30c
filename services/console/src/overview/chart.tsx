import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import UPlot from "uplot";
import { compact, timeOfDay } from "../parts/format.ts";
import { Card } from "../parts/layout.tsx";
import type { Sample } from "./history.ts";

const HEIGHT_PX = 150;
const SPAN_MS_MIN = 60_000;

// A canvas cannot follow the style sheet, so these suit both themes.
const AXIS = { stroke: "#7c8794", font: "11px system-ui, sans-serif", ticks: { show: false } };
const GRID = { stroke: "#7c879426", width: 1 };
const CALM_COLOURS = ["#14a394", "#6b7ff0"];
export const WARM_COLOURS = ["#e5534b", "#d9930d", "#c061cb", "#4d9fe0", "#8a9a3a", "#a0785a"];

export interface Line {
  readonly label: string;
  readonly valueOf: (sample: Sample) => number | undefined;
}

interface ChartProps {
  readonly title: string;
  readonly samples: readonly Sample[];
  readonly lines: readonly Line[];
  readonly colours?: readonly string[];
}

/** Its legend gives the latest values, or those under the pointer. */
export function Chart(props: ChartProps): JSX.Element {
  const { title, samples, lines, colours = CALM_COLOURS } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot | null>(null);
  const [pointedAt, setPointedAt] = useState<number | null>();
  const colourOf = (index: number): string => colours[index % colours.length]!;
  const labels = lines.map(({ label }) => label).join();

  useEffect(() => {
    const options = plotOptions(lines.map((_, index) => colourOf(index)));
    const hooks = { setCursor: [({ cursor }: UPlot) => setPointedAt(cursor.idx)] };
    const made = new UPlot({ ...options, hooks }, undefined, holder.current!);
    const resizes = new ResizeObserver(([entry]) =>
      made.setSize({ width: entry!.contentRect.width, height: HEIGHT_PX }),
    );
    resizes.observe(holder.current!);
    plot.current = made;
    return () => {
      resizes.disconnect();
      made.destroy();
    };
  }, [labels]);

  useEffect(() => {
    // uPlot breaks a line at null, but draws through undefined.
    const values = lines.map(({ valueOf }) => samples.map((each) => valueOf(each) ?? null));
    plot.current?.setData([samples.map(({ atMs }) => atMs), ...values]);
  }, [labels, samples]);

  const sample = samples.at(pointedAt ?? -1);
  const legend = lines.map(({ label, valueOf }, index) => {
    const value = sample && valueOf(sample);
    return (
      <span class="legend">
        <i style={{ background: colourOf(index) }} />
        {label} <b>{value === undefined ? "–" : compact(value)}</b>
      </span>
    );
  });
  return (
    <Card title={title} actions={legend}>
      <div class="chart" ref={holder} role="img" aria-label={`${title}, over time`} />
    </Card>
  );
}

function plotOptions(colours: string[]): UPlot.Options {
  return {
    width: 0,
    height: HEIGHT_PX,
    ms: 1,
    padding: [10, 32, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: {
        range: ({ data: [times] }) => {
          const last = times?.[times.length - 1] ?? Date.now();
          return [Math.min(times?.[0] ?? last, last - SPAN_MS_MIN), last];
        },
      },
      y: { range: (_, __, highest) => [0, Math.max(1, highest * 1.15)] },
    },
    axes: [
      { ...AXIS, grid: { show: false }, size: 28, space: 90, values: (_, at) => at.map(timeOfDay) },
      { ...AXIS, grid: GRID, size: 52, space: 28, values: (_, at) => at.map(compact) },
    ],
    series: [
      {},
      ...colours.map((stroke) => ({
        stroke,
        fill: `${stroke}18`,
        width: 2,
        points: { show: false },
      })),
    ],
  };
}
