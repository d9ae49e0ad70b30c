import { FAIRNESS } from "./fairness.ts";
import { CONNECTOR_SCENARIOS } from "./connectors.ts";
import { backlog, reconnectStorm, replay, shards, trie } from "./growth.ts";
import { replicated, slowDisk, stateMemory, takeover } from "./journal.ts";
import type { Sample } from "./generators.ts";
import { freshLoad, load, mixedFleet, traffic, type LoadOptions } from "./load.ts";
import { ALL_BROKERS } from "./peers.ts";
import { REGISTRY_SCENARIOS } from "./registry.ts";
import { higher, lower, type Scenario } from "./scenario.ts";

type Scenarios = Readonly<Record<string, Scenario>>;

const STREAM = "--pubs 50 --window 64";
const STREAM_QOS1 = "--pubs 50 --window 16 --qos 1";

const FANOUT = "--shape fanout --subs 200 --window 32";
const DURABLE_FLEET = "--pubs 1000 --qos 1 --durable";
const BROADCAST = "--shape fanout --subs 5000 --qos 1 --durable";
const IDLE = "--pubs 7500 --hold";

const RATE = higher("deliveries/s");
/** NATS's listener makes a consumer for each QoS 1 subscription, and refuses a thousand at once. */
const WITHOUT_NATS = ["dunlin", "mosquitto", "flashmq", "aedes"] as const;
const WITH_GROUPS = ["dunlin", "mosquitto", "flashmq"] as const;
const TWO_EDGES: LoadOptions = { edges: 2, peers: ["dunlin", "mosquitto", "flashmq"] };
const BESIDE_STREAM: LoadOptions = { peers: ["dunlin"], measure: RATE, baseline: "stream-alone" };

const ALONE: LoadOptions = { ...BESIDE_STREAM, baseline: undefined };
const MEMORY: LoadOptions = {
  measure: lower("KiB/connection"),
  figures: ({ rss_ready_mib, rss_start_mib }) => ({
    "KiB/connection": ((rss_ready_mib - rss_start_mib) * 1024) / 15_000,
  }),
};

const core: Scenarios = {
  stream: load(STREAM),
  "stream-qos1": load(STREAM_QOS1, { peers: [...ALL_BROKERS, "bare-node"] }),
  fanout: load(FANOUT),
  fleet: load("--pubs 1000", { peers: [...ALL_BROKERS, "bare-node"] }),
  "fleet-qos1": load("--pubs 1000 --qos 1", { peers: [...WITHOUT_NATS, "bare-node"] }),
  share: load(`--shape share --subs 5 ${STREAM_QOS1}`, { peers: [...WITH_GROUPS, "bare-node"] }),
  cold: load(`${STREAM} --unique-topics`),
  // The others keep these sessions in memory, so NATS, which syncs as we do, is the fair peer.
  durable: load(`${STREAM_QOS1} --durable`, { measure: RATE }),
  "stream-2-edges": load(STREAM, TWO_EDGES),
  "stream-qos1-2-edges": load(STREAM_QOS1, TWO_EDGES),
};

const fleet: Scenarios = {
  "mixed-fleet": mixedFleet(WITH_GROUPS),
  idle: freshLoad(IDLE, MEMORY),
  "idle-edge": freshLoad(IDLE, { ...MEMORY, peers: ["dunlin"], countsOnlyEdges: true }),
};

const more: Scenarios = {
  "durable-fleet": load(DURABLE_FLEET, { measure: RATE, peers: WITHOUT_NATS }),
  broadcast: load(BROADCAST, { measure: RATE, peers: WITHOUT_NATS }),
  "retained-fleet": load("--pubs 1000 --qos 1 --retain", { measure: RATE, peers: WITHOUT_NATS }),
  "stream-qos2": load("--pubs 50 --window 16 --qos 2"),
  "stream-tls": freshLoad(STREAM, { isTls: true, peers: WITH_GROUPS }),
  "stream-16k": load("--pubs 50 --window 8 --size 16384"),
  "latency-2-edges": load("--pubs 1 --window 1", { ...TWO_EDGES, measure: lower("p50 µs") }),
  connects: load("--pubs 2500 --hold", {
    measure: higher("connects/s"),
    figures: (sample) => ({ "connects/s": sample.connects_per_s }),
  }),
  subscribes: load("--pubs 500 --hold --extra-filters 50000", {
    measure: higher("subscribes/s"),
    figures: (sample) => ({ "subscribes/s": sample.subscribes_per_s }),
  }),
};

const journal: Scenarios = {
  "slow-disk": slowDisk("--pubs 200 --qos 1 --durable"),
  "slow-disk-lone": slowDisk("--pubs 1 --qos 1 --durable"),
  ...Object.fromEntries(
    [1, 2, 4].flatMap((matchers) => [
      [`replicated-fleet-${matchers}`, replicated(DURABLE_FLEET, matchers)],
      [`replicated-broadcast-${matchers}`, replicated(BROADCAST, matchers)],
    ]),
  ),
  ...tenfold("state", 10_000, stateMemory),
  ...tenfold("takeover", 10_000, takeover),
};

const features: Scenarios = {
  "stream-alone": freshLoad(STREAM, ALONE),
  "stream-acl": freshLoad(STREAM, { ...BESIDE_STREAM, aclRules: 10_000 }),
  "stream-traced": freshLoad(STREAM, { ...BESIDE_STREAM, isTraced: true }),
  "fanout-alone": freshLoad(FANOUT, ALONE),
  "fanout-traced": freshLoad(FANOUT, { ...ALONE, baseline: "fanout-alone", isTraced: true }),
};

const withIdleFilters = (count: number) =>
  freshLoad(`${STREAM} --extra-filters ${count}`, BESIDE_STREAM);

const withChurn = (perSecond: number) =>
  freshLoad(`${STREAM} --churn ${perSecond}`, {
    ...BESIDE_STREAM,
    figures: (sample) => ({ ...traffic(sample), "subscribes/s": sample.churn_per_s }),
  });

const withNatsTraffic = (sample: Sample, natsBytes: number) => ({
  ...traffic(sample),
  "NATS bytes/delivery": natsBytes / sample.all_deliveries,
});

/** Each edge has the same load, and the same share of this machine to compile its code in. */
const onEdges = (edges: number) =>
  freshLoad(`--pubs ${25 * edges} --window 64 --spread --warm-up ${2 * edges}`, {
    edges,
    peers: ["dunlin"],
    baseline: edges > 2 ? "edges-2" : undefined,
    figures: withNatsTraffic,
  });

const growth: Scenarios = {
  ...tenfold("trie-fleet", 100_000, trie("fleet")),
  ...tenfold("trie-mixed", 100_000, trie("mixed")),
  ...tenfold("shards", 100_000, shards),
  "stream-alone": freshLoad(STREAM, ALONE),
  ...tenfold("stream-idle-filters", 100_000, withIdleFilters),
  ...tenfold("stream-churn", 100, withChurn),
  ...tenfold("replay", 10_000, replay),
  ...tenfold("backlog", 10_000, backlog),
  ...Object.fromEntries([1, 2, 4, 8].map((edges) => [`edges-${edges}`, onEdges(edges)])),
};

export const GROUPS: Readonly<Record<string, Scenarios>> = {
  core,
  fleet,
  more,
  journal,
  fairness: FAIRNESS,
  connectors: CONNECTOR_SCENARIOS,
  registry: REGISTRY_SCENARIOS,
  features,
  storm: tenfold("storm", 1500, reconnectStorm),
  growth,
};

export const SCENARIOS: Scenarios = Object.assign({}, ...Object.values(GROUPS));

/** At one size, and at ten times that size. */
function tenfold(name: string, size: number, make: (size: number) => Scenario): Scenarios {
  const [small, large] = [`${name}-${size}`, make(size * 10)];
  return {
    [small]: make(size),
    [`${name}-${size * 10}`]: { ...large, baseline: large.baseline ?? small },
  };
}
