import { isDollarTopic, levelEnd } from "./syntax.ts";

const PLUS = 0x2b;
const HASH = 0x23;

/** Whether a valid filter matches a valid topic (MQTT 5 §4.7). Allocates nothing. */
export function matches(filter: string, topic: string): boolean {
  let topicAt = 0;
  for (let filterAt = 0; filterAt < filter.length; filterAt++) {
    const code = filter.charCodeAt(filterAt);
    if (code === PLUS || code === HASH) {
      if (filterAt === 0 && isDollarTopic(topic)) return false; // [MQTT5-4.7.2-1]
      if (code === HASH) return true;
      topicAt = levelEnd(topic, topicAt);
    } else if (topicAt === topic.length) {
      return filter.startsWith("/#", filterAt); // # includes its parent level.
    } else if (code !== topic.charCodeAt(topicAt++)) {
      return false;
    }
  }
  return topicAt === topic.length;
}

/** Whether a valid filter matches the topic `prefix`, or any that has more levels after it. */
export function matchesUnder(filter: string, prefix: string): boolean {
  return matches(filter.split("/", prefix.split("/").length).join("/"), prefix);
}

/** The filter for the topics that both of these match. Some topic must. */
export function intersection(a: string, b: string): string {
  const [left, right] = [a.split("/"), b.split("/")];
  const levels: string[] = [];
  for (let at = 0; at < Math.max(left.length, right.length); at++) {
    if (left[at] === "#") return [...levels, ...right.slice(at)].join("/");
    if (right[at] === "#") return [...levels, ...left.slice(at)].join("/");
    levels.push(left[at] === "+" ? right[at]! : left[at]!);
  }
  return levels.join("/");
}
