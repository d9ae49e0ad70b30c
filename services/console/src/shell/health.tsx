import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import type { Query } from "../api/use-query.ts";
import { counted } from "../parts/format.ts";
import { STATES, troublesOf } from "../store/partition-states.ts";

/** The worst that the status shows, in a few words. */
export function Health({ data, error }: Query<views.Status>): JSX.Element {
  if (error) return <p class="light bad">No status</p>;
  if (!data) return <p class="light">Connecting…</p>;
  const { edges, matchers, silent, storeState, partitions = [] } = data;
  if (silent.length > 0) return <p class="light bad">{counted(silent.length, "silent member")}</p>;
  // A tenant's operator is not shown the matchers or the partitions.
  if (storeState !== undefined) {
    const text = storeState === "serving" ? counted(edges.length, "edge") : `Store: ${storeState}`;
    return <p class={`light ${STATES[storeState].tone}`}>{text}</p>;
  }
  const [trouble] = matchers.length > 0 ? troublesOf(partitions) : [];
  if (trouble) {
    const { tone, count, state } = trouble;
    return <p class={`light ${tone}`}>{counted(count, `${state} partition`)}</p>;
  }
  return (
    <p class={matchers.length > 0 ? "light good" : "light bad"}>
      {counted(edges.length, "edge")}, {counted(matchers.length, "matcher")}
    </p>
  );
}

/** A page's own request may hang for half a minute before it fails. The status knows sooner. */
export function Doubt({ data, error }: Query<views.Status>): JSX.Element | null {
  const hasSilentMatcher = data?.silent.some(({ role }) => role === "matcher");
  if (!data || (!error && !hasSilentMatcher)) return null;
  return (
    <p class="notice warn" role="alert">
      {error ? "The cluster’s status is lost" : "A matcher is silent"}, so this page may be out of
      date.
    </p>
  );
}
