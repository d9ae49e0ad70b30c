// The API gives counters as they stand. Rates, and the charts' past, are worked out here.
import type { views } from "@dunlin/admin";
import { useMemo, useRef } from "preact/hooks";
import type { Query } from "../api/use-query.ts";

const WINDOW_MS = 5 * 60_000;
/** A hidden tab may ask only once a minute. After a longer wait than this, it has been asleep. */
const INTERVAL_MS_MAX = 90_000;

const COUNTERS = ["messagesReceived", "messagesSent", "bytesReceived", "bytesSent"] as const;

/** Each a second. */
export type Rates = Record<(typeof COUNTERS)[number], number>;

/** With only its time, it is a gap. Rates need the answer before, so none follow a gap. */
export interface Sample {
  /** By the browser's clock: behind a load balancer, the answers are stamped by several. */
  readonly atMs: number;
  readonly answeredBy?: string;
  readonly connections?: number;
  readonly rates?: Rates;
  readonly ratesByEdge?: ReadonlyMap<string, Rates>;
  readonly dropRates?: ReadonlyMap<string, number>;
}

export interface History {
  readonly samples: readonly Sample[];
  /** The answer that gave the last sample, unless that is a gap. */
  readonly status?: views.Status;
}

export function useHistory({ data, error, askedAtMs }: Query<views.Status>): readonly Sample[] {
  const history = useRef<History>({ samples: [] });
  return useMemo(() => {
    if (askedAtMs !== undefined)
      history.current = withAnswer(history.current, askedAtMs, error ? undefined : data);
    return history.current.samples;
  }, [askedAtMs]);
}

/** With no status, the request has failed. */
export function withAnswer(history: History, atMs: number, status?: views.Status): History {
  const samples = history.samples.filter(
    (each) => each.atMs > atMs - WINDOW_MS && each.atMs < atMs,
  );
  if (status === undefined) return { samples: [...samples, { atMs }] };

  const elapsedMs = atMs - (history.samples.at(-1)?.atMs ?? -Infinity);
  if (samples.length > 0 && elapsedMs > INTERVAL_MS_MAX) samples.push({ atMs: atMs - 1 });
  const before = elapsedMs > 0 && elapsedMs <= INTERVAL_MS_MAX ? history.status : undefined;
  samples.push({
    atMs,
    answeredBy: status.answeredBy,
    connections: sum(status.edges, ({ figures }) => figures.connections),
    ...(before && ratesBetween(before, status, elapsedMs / 1000)),
  });
  return { samples, status };
}

/** Edge by edge, since one that answers again adds to the totals all that it did meanwhile. */
function ratesBetween(before: views.Status, now: views.Status, seconds: number): Partial<Sample> {
  const ratesByEdge = new Map<string, Rates>();
  const dropRates = new Map<string, number>();
  for (const { id, figures, drops } of now.edges) {
    const earlier = before.edges.find((edge) => edge.id === id);
    if (earlier === undefined) continue;
    ratesByEdge.set(
      id,
      // An edge forgets a tenant that is idle, so that tenant's counters can start again.
      ratesOf((name) => Math.max(figures[name] - earlier.figures[name], 0) / seconds),
    );
    for (const { reason, count } of drops) {
      const added = count - (earlier.drops.find((drop) => drop.reason === reason)?.count ?? 0);
      dropRates.set(reason, (dropRates.get(reason) ?? 0) + added / seconds);
    }
  }
  if (ratesByEdge.size === 0) return {};
  const rates = ratesOf((name) => sum([...ratesByEdge.values()], (each) => each[name]));
  return { rates, ratesByEdge, dropRates };
}

function ratesOf(rate: (name: keyof Rates) => number): Rates {
  return Object.fromEntries(COUNTERS.map((name) => [name, rate(name)])) as Rates;
}

export function sum<Item>(items: readonly Item[], valueOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + valueOf(item), 0);
}
