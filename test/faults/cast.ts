// The clients of a run. Every one has a retained will on status/<client id>.
import type { Profile } from "./client.ts";
import type { QoS } from "./history.ts";

export interface Role extends Profile {
  readonly publishes?: {
    /** The first level of its topics. */
    readonly root: "late" | "data" | "work" | "state";
    /** Taken in turn. */
    readonly qos: readonly QoS[];
    /** The last level of a message's topic. A new topic needs a matcher, or its pattern's route. */
    readonly leafOf: (number: number) => number;
  };
  /** On average, how long it stays before it moves. Without this it moves only when it must. */
  readonly stayMs?: number;
  /** A device retains a message over its will each time it connects; a sleeper misses the run. */
  readonly habit?: "device" | "slow" | "sleeper";
}

/** Retained before the first fault and never again, so that only a replay can bring them. */
export const FIXED_TOPIC_COUNT = 20;

const fewTopics = (number: number) => number % 3;
const newTopics = (number: number) => number;
/** Each is written for a while and then left, so that a wrong last value stays to be found. */
const passingTopics = (number: number) => Math.floor(number / 32);

const data = (qos: QoS[], leafOf = fewTopics) => ({ root: "data", qos, leafOf }) as const;
const work = (qos: QoS[]) => ({ root: "work", qos, leafOf: fewTopics }) as const;
const state = (qos: QoS[]) => ({ root: "state", qos, leafOf: passingTopics }) as const;
const on = (filter: string, qos: QoS, group?: string) => ({ filter, qos, group });

function three(role: Role): Role[] {
  return ["a", "b", "c"].map((letter) => ({ ...role, id: `${role.id}-${letter}` }));
}

// prettier-ignore
export const CAST: readonly Role[] = [
  { id: "pub-1", session: "persistent", publishes: data([1]), stayMs: 15_000 },
  { id: "pub-2", session: "persistent", publishes: data([2]), stayMs: 8000, isImpatient: true },
  { id: "pub-old", session: "persistent", version: 4, publishes: data([2, 1], newTopics) },
  { id: "pub-clean", session: "clean", publishes: data([0, 1, 2]), stayMs: 15_000, isImpatient: true },
  { id: "pub-new-topics", session: "clean", version: 4, publishes: data([1], newTopics) },
  { id: "boss", session: "persistent", publishes: work([2, 2, 1]), stayMs: 15_000 },
  { id: "boss-clean", session: "clean", publishes: work([1, 2]) },
  { id: "sensor-1", session: "persistent", publishes: state([1]), stayMs: 15_000, isImpatient: true },
  { id: "sensor-2", session: "persistent", publishes: state([2]) },

  { id: "sub-2", session: "persistent", subscribes: on("data/#", 2), stayMs: 8000 },
  { id: "sub-old", session: "persistent", version: 4, subscribes: on("data/+/+", 2) },
  { id: "sub-1", session: "persistent", subscribes: on("data/+/#", 1), stayMs: 15_000 },
  { id: "sub-clean", session: "clean", subscribes: on("data/#", 2) },
  { id: "sub-clean-old", session: "clean", version: 4, subscribes: on("data/+/+", 1) },
  { id: "newcomer", session: "clean", subscribes: on("data/pub-1/#", 1), stayMs: 1500 },
  { id: "newcomer-kept", session: "renewed", subscribes: on("data/pub-2/+", 2), stayMs: 3000 },
  { id: "sleeper", session: "persistent", subscribes: on("data/pub-2/#", 2), habit: "sleeper" },
  { id: "slow", session: "clean", subscribes: on("data/pub-1/+", 1), habit: "slow", stayMs: 15_000 },
  { id: "slow-kept", session: "persistent", subscribes: on("data/pub-1/+", 1), habit: "slow" },
  { id: "dashboard", session: "clean", subscribes: on("state/#", 1) },
  { id: "visitor", session: "clean", subscribes: on("state/+/+", 1), stayMs: 1000 },

  ...three({ id: "once", session: "persistent", subscribes: on("work/#", 2, "once"), stayMs: 20_000 }),
  ...three({ id: "kept", session: "persistent", subscribes: on("work/#", 1, "kept"), stayMs: 20_000 }),
  ...three({ id: "loose", session: "clean", subscribes: on("work/#", 1, "loose"), stayMs: 20_000 }),
  ...three({ id: "device", session: "clean", habit: "device", stayMs: 5000 }),
  ...three({ id: "device-kept", session: "persistent", habit: "device", stayMs: 10_000 }),
];

/** Subscribes before any other client connects, so that it is owed every will. */
export const WILL_WATCHER: Role = {
  id: "watcher",
  session: "persistent",
  subscribes: on("status/#", 1),
};

/** These come when all is quiet again, to read what is retained. */
export const AUDITORS: readonly Role[] = [
  { id: "state-auditor", session: "clean", subscribes: on("state/#", 1) },
  { id: "status-auditor", session: "clean", subscribes: on("status/#", 1) },
];
