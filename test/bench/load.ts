import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Child } from "../support/child.ts";
import { BROKERS, type BrokerName, type Certificate, type Extras } from "./peers.ts";
import { printed } from "./program.ts";
import { lower, type Figures, type Measure, type Scenario } from "./scenario.ts";

/** What mqtt-load prints, and what NATS took in meanwhile if the broker is Dunlin. */
export interface Sample {
  readonly deliveries_per_s: number;
  readonly cpu_us_per_delivery: number;
  readonly p50_us: number;
  readonly p99_us: number;
  readonly missing: number;
  readonly disordered: number;
  readonly connects_per_s: number;
  readonly subscribes_per_s: number;
  readonly all_deliveries: number;
  readonly churn_per_s: number;
  readonly rss_start_mib: number;
  readonly rss_ready_mib: number;
  readonly nats_bytes: number;
}

export interface LoadOptions extends Extras {
  readonly peers?: readonly BrokerName[];
  /** Of a broker that has edges. */
  readonly edges?: number;
  readonly isTls?: boolean;
  readonly measure?: Measure;
  readonly baseline?: string;
  readonly figures?: (sample: Sample) => Figures;
}

export const traffic = (sample: Sample): Figures => ({
  "deliveries/s": sample.deliveries_per_s,
  "CPU µs/delivery": sample.cpu_us_per_delivery,
  "p50 µs": sample.p50_us,
  "p99 µs": sample.p99_us,
});

/** Compiles mqtt-load into `folder` on first use, and gives the program's path. */
export function loadProgram(folder: string, isTls: boolean): string {
  const program = join(folder, isTls ? "mqtt-load-tls" : "mqtt-load");
  const args = ["-O2", "-o", program, join(import.meta.dirname, "mqtt-load.c")];
  if (isTls) args.push("-DWITH_TLS", "-lssl", "-lcrypto");
  if (!existsSync(program)) execFileSync(process.env.CC ?? "cc", args);
  return program;
}

function makeCertificate(folder: string): Certificate {
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost".split(" ");
  execFileSync("openssl", [...request, "-out", cert, "-keyout", key], { stdio: "pipe" });
  return { cert, key };
}

/** A scenario that runs mqtt-load with these arguments, against a broker started afresh. */
export function load(args: string, options: LoadOptions = {}): Scenario {
  const { edges = 1, isTls = false, figures = traffic } = options;
  return {
    peers: options.peers ?? Object.keys(BROKERS),
    measure: options.measure ?? lower("CPU µs/delivery"),
    baseline: options.baseline,
    async run(peer, setup) {
      const program = loadProgram(setup.folder, isTls);
      const tls = isTls ? makeCertificate(setup.folder) : undefined;
      const broker = await BROKERS[peer as BrokerName].start({ ...options, ...setup, edges, tls });
      try {
        const sample = await printed<Sample>(
          new Child("mqtt-load", program, [
            ...args.split(" "),
            `--ports=${broker.ports.join()}`,
            `--pids=${broker.pids.join()}`,
            `--seconds=${setup.seconds}`,
            `--version=${setup.version}`,
          ]),
        );
        const { missing, disordered } = sample;
        if (missing || disordered)
          throw new Error(`${missing} missing, ${disordered} out of order`);
        return figures({ ...sample, nats_bytes: (await broker.natsBytes?.()) ?? NaN });
      } finally {
        await broker.close();
      }
    },
  };
}
