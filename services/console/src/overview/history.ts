// The API gives counters as they stand. Rates, and the charts' past, are worked out here.
import type { views } from "@dunlin/admin";
import { useMemo, useRef } from "preact/hooks";

const WINDOW_MS = 5 * 60_000;

const COUNTERS = ["messagesReceived", "messagesSent", "bytesReceived", "bytesSent"] as const;

/** Each a second. */
export type Rates = Record<(typeof COUNTERS)[number], number>;

export interface Sample {
  readonly atMs: number;
  readonly connections: number;
  /** Absent from the first sample. */
  readonly rates?: Rates;
  readonly ratesByEdge: ReadonlyMap<string, Rates>;
  readonly dropRates: ReadonlyMap<string, number>;
}

export function useHistory(status: views.Status | undefined): readonly Sample[] {
  const last = useRef<{ status?: views.Status; samples: Sample[] }>({ samples: [] });
  return useMemo(() => {
    const { status: before, samples } = last.current;
    // Behind a load balancer, answers are stamped by different clocks.
    if (status === undefined || (before && status.atMs <= before.atMs)) return samples;
    const recent = samples.filter(({ atMs }) => atMs > status.atMs - WINDOW_MS);
    last.current = { status, samples: [...recent, takeSample(before, status)] };
    return last.current.samples;
  }, [status]);
}

/** Edge by edge, since the totals jump when an edge joins, leaves or is silent. */
export function takeSample(before: views.Status | undefined, now: views.Status): Sample {
  const seconds = (now.atMs - (before?.atMs ?? 0)) / 1000;
  const ratesByEdge = new Map<string, Rates>();
  const dropRates = new Map<string, number>();
  for (const { id, figures, drops } of now.edges) {
    const earlier = before?.edges.find((edge) => edge.id === id);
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
  return {
    atMs: now.atMs,
    connections: sum(now.edges, ({ figures }) => figures.connections),
    rates: before && ratesOf((name) => sum([...ratesByEdge.values()], (rates) => rates[name])),
    ratesByEdge,
    dropRates,
  };
}

function ratesOf(rate: (name: keyof Rates) => number): Rates {
  return Object.fromEntries(COUNTERS.map((name) => [name, rate(name)])) as Rates;
}

export function sum<Item>(items: readonly Item[], valueOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + valueOf(item), 0);
}
