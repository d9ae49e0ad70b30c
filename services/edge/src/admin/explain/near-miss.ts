// Of filters that do not match a topic, the one that was most likely meant to.
import type { views } from "@dunlin/admin";
import type { SubscriptionSpec } from "../../subscribe/subscriptions.ts";

/** A client may have 100,000 filters of 64 KiB. These keep a search to about a tenth of a second. */
const CHARACTERS_MAX = 256;
const STEPS_EACH_PASS_MAX = 5_000_000;
/** The smaller the distance that a pass allows, the sooner it can give up on each filter. */
const PASSES = [1, 3, Infinity];
const CASE_COST = 0.25;

type Written = Pick<SubscriptionSpec, "filter" | "text">;

/** The filter that the fewest keystrokes would make match, and of those the one that differs latest. */
export function nearestOf(
  subscriptions: readonly Written[],
  topic: string,
): views.NearMiss | undefined {
  for (const distanceMax of PASSES) {
    const nearest = nearestWithin(subscriptions, topic, distanceMax);
    if (nearest !== undefined) return nearest;
  }
  return undefined;
}

function nearestWithin(
  subscriptions: readonly Written[],
  topic: string,
  distanceMax: number,
): views.NearMiss | undefined {
  const table = new DistanceTable();
  let best: views.NearMiss | undefined;
  for (const { filter, text } of subscriptions) {
    if (table.stepCount > STEPS_EACH_PASS_MAX) break;
    const distance = table.measure(filter, topic, distanceMax);
    if (distance > distanceMax) continue;
    const miss = { filter: text, ...firstDifference(filter, topic) };
    if (best === undefined || distance < distanceMax || miss.level > best.level) best = miss;
    distanceMax = distance;
    table.stepCount += filter.length + topic.length;
  }
  return best;
}

function firstDifference(filter: string, topic: string): Omit<views.NearMiss, "filter"> {
  const [filterLevels, topicLevels] = [filter.split("/"), topic.split("/")];
  const isCovered = (at: number): boolean =>
    at < topicLevels.length &&
    (filterLevels[at] === topicLevels[at] || (filterLevels[at] === "+" && !isHidden(at, topic)));
  let at = 0;
  while (isCovered(at)) at++;
  return { level: at + 1, filterLevel: filterLevels[at], topicLevel: topicLevels[at] };
}

/** A wildcard at the start never matches a `$` topic [MQTT5-4.7.2-1]. */
function isHidden(at: number, topic: string): boolean {
  return at === 0 && topic.startsWith("$");
}

/**
 * Edit distance, in which a wildcard takes what it matches for nothing, a swap of neighbours is one
 * edit, and another case is less. Each row has the distances from a start of the filter to every
 * start of the topic, and only the last three are needed.
 */
class DistanceTable {
  stepCount = 0;
  private readonly rows = [0, 1, 2].map(() => new Float32Array(CHARACTERS_MAX + 1));

  /** Infinity once it must be over `distanceMax`. */
  measure(wholeFilter: string, wholeTopic: string, distanceMax: number): number {
    let from = 0;
    while (from < wholeFilter.length && wholeFilter[from] === wholeTopic[from]) from++;
    const filter = wholeFilter.slice(from, from + CHARACTERS_MAX);
    const topic = wholeTopic.slice(from, from + CHARACTERS_MAX);
    const [lowerFilter, lowerTopic] = [filter.toLowerCase(), topic.toLowerCase()];
    let least = Number(/^[+#]/.test(wholeFilter) && isHidden(0, wholeTopic));
    for (let to = 0; to <= topic.length; to++) this.rows[0]![to] = least + to;
    this.stepCount += from;

    for (let at = 0; at < filter.length; at++) {
      const [last, row, before] = [this.row(at), this.row(at + 1), this.row(at + 2)];
      const character = filter[at];
      // "a/#" also matches "a".
      if (character === "#") return Math.min(least, at > 0 ? before[topic.length]! : least);
      const leastBefore = least;
      least = row[0] = last[0]! + Number(character !== "+");
      for (let to = 1; to <= topic.length; to++) {
        const other = topic[to - 1];
        let distance;
        if (character === "+") distance = Math.min(last[to]!, row[to - 1]! + Number(other === "/"));
        else {
          const cost =
            character === other ? 0 : lowerFilter[at] === lowerTopic[to - 1] ? CASE_COST : 1;
          distance = Math.min(last[to - 1]! + cost, last[to]! + 1, row[to - 1]! + 1);
          const isSwap =
            at > 0 && to > 1 && character === topic[to - 2] && filter[at - 1] === other;
          if (isSwap) distance = Math.min(distance, before[to - 2]! + 1);
        }
        least = Math.min(least, (row[to] = distance));
      }
      this.stepCount += topic.length + 1;
      if (Math.min(least, leastBefore + 1) > distanceMax) return Infinity;
    }
    return this.row(filter.length)[topic.length]!;
  }

  private row(at: number): Float32Array {
    return this.rows[at % this.rows.length]!;
  }
}
