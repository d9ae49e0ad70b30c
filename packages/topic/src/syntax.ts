export interface SubscriptionFilter {
  readonly filter: string;
  readonly shareName: string | undefined;
}

const TEXT_BYTES_MAX = 65_535;
const SHARE_PREFIX = "$share/";
const WILDCARD = /[+#]/;
const BROKER_TOPIC = /^\$(?:SYS|share|dunlin|aws\/events)(?:\/|$)/;
/** Where a Mosquitto bridge says whether it is connected, by its will and its first message. */
const BRIDGE_STATE = /^\$SYS\/broker\/connection\/.+\/state$/;

// A receiver may close its connection on any of these (MQTT 5 §1.5.4), so passing one on would let
// a publisher disconnect other people's subscribers.
const DISALLOWED_CHARACTER = /[\p{Control}\p{Surrogate}\p{Noncharacter_Code_Point}]/u;

/** Why nothing may be published to this topic, or undefined if it is a good name. */
export function topicProblem(topic: string, levelsMax: number): string | undefined {
  if (hasWildcard(topic)) return "the topic contains a wildcard"; // [MQTT5-3.3.2-2]
  return textProblem("topic", topic) ?? depthProblem("topic", topic, levelsMax);
}

/** Why this text, plain or `$share/<group>/<filter>`, is not a filter; or undefined if it is one. */
export function filterProblem(text: string, levelsMax: number): string | undefined {
  const { filter, shareName } = parseSubscriptionFilter(text);
  return (
    textProblem("filter", text) ??
    (shareName === undefined ? undefined : shareProblem(shareName, filter)) ??
    wildcardProblem(filter) ??
    depthProblem("filter", filter, levelsMax)
  );
}

/** Splits `$share/<group>/<filter>`; any other text is its own filter. Validates nothing. */
export function parseSubscriptionFilter(text: string): SubscriptionFilter {
  if (!text.startsWith(SHARE_PREFIX)) return { filter: text, shareName: undefined };
  const nameEnd = levelEnd(text, SHARE_PREFIX.length);
  return { filter: text.slice(nameEnd + 1), shareName: text.slice(SHARE_PREFIX.length, nameEnd) };
}

export function hasWildcard(filter: string): boolean {
  return WILDCARD.test(filter);
}

/** Whether only the broker may publish here. Other `$` topics are ordinary. */
export function isBrokerTopic(topic: string): boolean {
  return isDollarTopic(topic) && BROKER_TOPIC.test(topic) && !BRIDGE_STATE.test(topic);
}

/** A filter that starts with a wildcard never matches these [MQTT5-4.7.2-1]. */
export function isDollarTopic(topic: string): boolean {
  return topic.charCodeAt(0) === 0x24;
}

/** The index just past the level that begins at `start`. */
export function levelEnd(text: string, start: number): number {
  const slash = text.indexOf("/", start);
  return slash === -1 ? text.length : slash;
}

function textProblem(noun: string, text: string): string | undefined {
  if (text === "") return `the ${noun} is empty`; // [MQTT5-4.7.3-1]
  // A UTF-16 unit takes at most three bytes, so ordinary names are never measured.
  if (text.length * 3 > TEXT_BYTES_MAX && Buffer.byteLength(text) > TEXT_BYTES_MAX) {
    return `the ${noun} is longer than ${TEXT_BYTES_MAX} bytes`; // [MQTT5-4.7.3-3]
  }
  if (DISALLOWED_CHARACTER.test(text)) {
    return `the ${noun} contains a control character or a non-character`;
  }
  return undefined;
}

function depthProblem(noun: string, text: string, levelsMax: number): string | undefined {
  if (text.length < levelsMax) return undefined;
  let levels = 0;
  for (let start = 0; start <= text.length; start = levelEnd(text, start) + 1) levels++;
  return levels > levelsMax ? `the ${noun} has more than ${levelsMax} levels` : undefined;
}

function shareProblem(shareName: string, filter: string): string | undefined {
  if (shareName === "") return "the share name is empty"; // [MQTT5-4.8.2-1]
  if (hasWildcard(shareName)) return "the share name contains a wildcard"; // [MQTT5-4.8.2-2]
  if (filter === "") return "no filter follows the share name"; // [MQTT5-4.8.2-2]
  return undefined;
}

function wildcardProblem(filter: string): string | undefined {
  if (/[^/]#|#./s.test(filter)) return "# must be the whole of the last level"; // [MQTT5-4.7.1-1]
  if (/[^/]\+|\+[^/]/.test(filter)) return "+ must be the whole of a level"; // [MQTT5-4.7.1-2]
  return undefined;
}
