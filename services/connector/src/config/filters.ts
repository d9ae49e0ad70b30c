import { filterProblem, isBrokerTopic } from "@dunlin/topic";
import type { Fields } from "./fields.ts";

const FILTERS_MAX = 100;

/** MQTT allows all of these, but a connector with one would carry nothing, and say nothing. */
const SLIPS: readonly (readonly [sign: RegExp, advice: string])[] = [
  [
    /(^|\/)\*(\/|$)|(^|[/.])>$|\.\*(\.|$)/,
    "its wildcards are MQTT's: + for a level, # for the rest",
  ],
  [/[,;](\s|$)|\s-\s.*\//, "give several as a list, such as [a/b, c/d]"],
  [/^\s|\s$|\s(\/\/|;)/, "a space or a comment would be a part of it"],
  [/^\$share\//, "connectors share their work without $share"],
];

/** The filters of `out` or `in`. One filter may stand for a list of one. */
export function readFilters(fields: Fields, key: "out" | "in", stripPrefix: string): string[] {
  const node = fields.node(key);
  const items = node === undefined ? [] : (node.items ?? [node]);
  if (items.length > FILTERS_MAX) fields.fault(key, `has more than ${FILTERS_MAX} filters`);
  const filters = new Set<string>();
  for (const item of items) {
    const filter = fields.textOf(key, item, item.line);
    if (filter === undefined) continue;
    const problem = problemOf(filter, key, stripPrefix);
    if (problem === undefined) filters.add(filter);
    else fields.fault(key, `cannot have ${JSON.stringify(filter)}: ${problem}`, item.line);
  }
  return [...filters];
}

function problemOf(filter: string, key: "out" | "in", stripPrefix: string): string | undefined {
  const problem = SLIPS.find(([sign]) => sign.test(filter))?.[1] ?? filterProblem(filter, Infinity);
  if (problem !== undefined) return problem;
  if (key === "in" && isBrokerTopic(filter)) return "only the broker publishes there";
  if (stripPrefix === "" || filter.startsWith(`${stripPrefix}/`)) return undefined;
  return 'it must start with the "strip-prefix"';
}
