import { drive } from "./drive.ts";
import { generate, type Sample } from "./generators.ts";
import { ALL_BROKERS, startBroker, type Wishes } from "./peers.ts";
import {
  lower,
  type Broker,
  type Figures,
  type Measure,
  type Scenario,
  type Setup,
} from "./scenario.ts";

/** The long-lived cluster has this many edges. A scenario for one leaves the other idle. */
const LONG_LIVED_EDGES = 2;
const FLEET_DEVICES = 10_000;
/** A fleet's run is this many times as long as others, to take in several collections of garbage. */
const FLEET_TIME_FACTOR = 5;

export interface LoadOptions {
  readonly peers?: readonly string[];
  /** Of a broker that has edges. */
  readonly edges?: number;
  readonly measure?: Measure;
  readonly baseline?: string;
  /** `natsBytes` is what NATS took in meanwhile, if the broker is Dunlin. */
  readonly figures?: (sample: Sample, natsBytes: number) => Figures;
}

export const traffic = (sample: Sample): Figures => ({
  "deliveries/s": sample.deliveries_per_s,
  "CPU µs/delivery": sample.cpu_us_per_delivery,
  "p50 µs": sample.p50_us,
  "p99 µs": sample.p99_us,
});

/** A scenario that runs mqtt-load with these arguments, against the peer's one long-lived broker. */
export function load(args: string, options: LoadOptions = {}): Scenario {
  return {
    ...described(options),
    isLongLived: true,
    async run(peer, setup) {
      const broker =
        setup.longLived.get(peer) ?? (await startBroker(peer, { edges: LONG_LIVED_EDGES }, setup));
      setup.longLived.set(peer, broker);
      return measure(`--warm-up 0.5 ${args}`, broker, options, setup);
    },
  };
}

/** The same, against a broker that is started for the run: one with other settings, or to be weighed. */
export function freshLoad(args: string, options: LoadOptions & Wishes = {}): Scenario {
  return {
    ...described(options),
    async run(peer, setup) {
      const broker = await startBroker(peer, options, setup);
      return measure(args, broker, options, setup).finally(broker.close);
    },
  };
}

/** Each run has a broker of its own, so that its memory is the fleet's alone. */
export const mixedFleet = (peers: readonly string[]): Scenario => ({
  peers,
  measure: lower("CPU cores"),
  async run(peer, setup) {
    const { folder, seconds, version } = setup;
    const { ports, pids, close } = await startBroker(peer, { isTls: true }, setup);
    const args = [ports, pids, FLEET_DEVICES, Math.min(seconds * FLEET_TIME_FACTOR, 120), version];
    const generator = { name: "mixed-fleet", folder, isTls: true } as const;
    const sample = await generate(generator, args.map(String)).finally(close);
    return {
      "deliveries/s": sample.deliveries_per_s,
      "reconnects/s": sample.reconnects_per_s,
      "CPU cores": sample.cores,
      "resident MiB": sample.rss_end_mib,
      "p50 µs": sample.p50_us,
      "p99 µs": sample.p99_us,
    };
  },
});

function described({ peers = ALL_BROKERS, measure, baseline }: LoadOptions) {
  return { peers, measure: measure ?? lower("CPU µs/delivery"), baseline, takesBundles: true };
}

async function measure(args: string, broker: Broker, options: LoadOptions & Wishes, setup: Setup) {
  const { edges = 1, isTls, figures = traffic } = options;
  const natsBytes = async () => (await broker.natsBytes?.()) ?? NaN;
  const before = await natsBytes();
  const sample = await drive(
    args,
    { ports: broker.ports.slice(0, edges), pids: broker.pids, isTls },
    setup,
  );
  return figures(sample, (await natsBytes()) - before);
}
