// What a seed draws before anything runs: the cluster's size and settings, its clients and its faults.
// Leaving things out at random finds more than using them all, since one often hides another.
import type { WiringOptions } from "../../services/edge/src/wiring.ts";
import { CAST, type Role } from "../faults/cast.ts";
import type { Traffic } from "../faults/fleet.ts";
import { Random } from "../faults/random.ts";
import { FAULT_KINDS } from "./faults.ts";

const [KiB, MiB] = [2 ** 10, 2 ** 20];

const retaining = (qos: (1 | 2)[]) =>
  ({ root: "state", qos, leafOf: (number: number) => Math.floor(number / 3) }) as const;
const onState = (qos: 1 | 2) => ({ filter: "state/#", qos });

/** Besides the real fault test's clients. */
// prettier-ignore
const MORE_CAST: readonly Role[] = [
  { id: "sensor-clean", session: "clean", publishes: retaining([1]), stayMs: 15_000 },
  { id: "dashboard-kept", session: "persistent", subscribes: onState(1), stayMs: 8000 },
  { id: "visitor-kept", session: "renewed", subscribes: onState(2), stayMs: 3000 },
];

export const BEACON_TOPIC_COUNT = 3;

/** Only latecomers hear it, so that each needs a new route and no other recipient hides a fault. */
const BEACON: Role = {
  id: "beacon",
  session: "clean",
  publishes: { root: "late", qos: [1], leafOf: (number) => number % BEACON_TOPIC_COUNT },
};

export type Scenario = ReturnType<typeof drawScenario>;

export function drawScenario(seed: string) {
  const random = new Random(`scenario ${seed}`);
  const pick = <const T>(...among: T[]) => random.pick(among);
  const servers = pick(1, 3);
  // What takes all the room of a small store, if anything does.
  const hoard = new Random(`hoard ${seed}`).pick([
    undefined,
    undefined,
    undefined,
    "sessions",
    "retained",
  ] as const);
  return {
    edges: pick(1, 2, 3, 3),
    matchers: pick(1, 2, 3),
    partitions: pick(1, 2, 3, 5),
    leaseMs: pick(2000, 3000, 5000),
    skewMsMax: pick(0, 50, 5000, 3_600_000),
    natsUrls: Array.from({ length: servers }, (_, at) => `nats-${at}`),
    nats: {
      servers,
      version: pick("2.10", "2.15"),
      payloadBytesMax: pick(12 * KiB, 64 * KiB, MiB),
      replicaLagMsMax: servers > 1 ? pick(0, 20) : 0,
    },
    sockets: {
      latencyMsMax: pick(0.2, 2, 10),
      bufferBytes: pick(64, 64 * KiB),
      splitChance: pick(0, 0.1),
    },
    hoard,
    edge: drawEdge(random, hoard),
    traffic: drawTraffic(random),
    faultKinds: random.shuffled(FAULT_KINDS).slice(0, pick(3, 6, 9, FAULT_KINDS.length)),
    stormCount: 4,
    faultsEachStorm: pick(3, 8, 16, 24),
    trapsEachStorm: pick(0, 2, 4),
    /** The mean time from one fault of a storm to the next. */
    faultGapMs: pick(20, 150, 400),
  };
}

function drawEdge(
  random: Random,
  hoard: "sessions" | "retained" | undefined,
): Omit<WiringOptions, "access"> {
  const pick = <const T>(...among: T[]) => random.pick(among);
  return {
    shareStrategy: pick("round-robin", "round-robin", "sticky"),
    sessionOwner: "user",
    drain: { delayMs: pick(0, 500), connectionsPerSecond: pick(10, 1000) },
    tracing: { rateMax: 0, deliveriesMax: 0, hidesNames: false },
    limits: {
      receiveMaximum: pick(3, 16, 1024),
      inflightMax: pick(1, 4, 1024),
      pendingConnectsMax: pick(3, 20_000),
      routeCacheBytesMax: pick(KiB, 64 * MiB),
      topicAliasMaximum: 0,
      messageRateMax: pick(undefined, undefined, 40),
      byteRateMax: undefined,
      packetBytesMax: 16 * KiB,
      connectBytesMax: 256 * KiB,
      connectTimeoutMs: 10_000,
      connectionsMax: 100_000,
      topicLevelsMax: 128,
      subscriptionsMax: 100_000,
      outboxBytesMax: 32 * MiB,
      outboxBudgetBytes: 512 * MiB,
      inboxBytesMax: 1024 * MiB,
      // In a store that retained values have nearly filled, any inbox may be full. The judge allows no drop.
      inboxOverflow: hoard === "retained" ? "refuse" : "drop-newest",
      storeBytesMax: hoard && 2 * MiB,
      sessionExpirySecondsMax: undefined,
      keepAliveSecondsMax: undefined,
    },
  };
}

/** Some kinds of topic, a few publishers of each, and some of the clients that hear them. */
function drawTraffic(random: Random): Traffic {
  const roots = random.shuffled(["data", "work", "state", "status"]).slice(0, random.pick([1, 2]));
  const rootOf = ({ publishes, subscribes }: Role) =>
    publishes?.root ?? subscribes?.filter.split("/")[0] ?? "status";
  const all = random.shuffled([...CAST, ...MORE_CAST]);
  const chosen = roots.flatMap((root) => {
    const roles = all.filter((role) => rootOf(role) === root);
    const publishers = roles.filter(({ publishes }) => publishes).slice(0, random.pick([1, 2, 3]));
    const others = roles.filter(({ publishes }) => !publishes).slice(0, random.pick([2, 4, 6]));
    return [...publishers, ...others];
  });
  const haste = random.pick([1, 4, 10]);
  return {
    cast: [...chosen, BEACON].map((role) => ({
      ...role,
      stayMs: role.stayMs && role.stayMs / haste,
    })),
    burstMessages: random.pick([1, 2, 5]),
    burstIntervalMs: random.pick([80, 250, 600]),
  };
}
