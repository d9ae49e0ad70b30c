import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Child } from "../support/child.ts";
import { printed } from "./program.ts";

/** What the generators print. Each leaves out what it does not measure. */
export interface Sample {
  readonly deliveries_per_s: number;
  readonly cpu_us_per_delivery: number;
  readonly cores: number;
  readonly p50_us: number;
  readonly p99_us: number;
  readonly missing: number;
  readonly disordered: number;
  readonly connects_per_s: number;
  readonly reconnects_per_s: number;
  readonly subscribes_per_s: number;
  readonly all_deliveries: number;
  readonly churn_per_s: number;
  readonly rss_start_mib: number;
  readonly rss_ready_mib: number;
  readonly rss_end_mib: number;
}

export interface Generator {
  readonly name: "mqtt-load" | "mixed-fleet";
  /** Where it is compiled to, on first use. */
  readonly folder: string;
  readonly isTls?: boolean;
}

/** Runs a load generator to its end. Throws if a message was lost or out of order. */
export async function generate(generator: Generator, args: readonly string[]): Promise<Sample> {
  const sample = await printed<Sample>(new Child(generator.name, compiled(generator), args));
  const { missing, disordered } = sample;
  if (missing || disordered) throw new Error(`${missing} missing, ${disordered} out of order`);
  return sample;
}

function compiled({ name, folder, isTls }: Generator): string {
  const program = join(folder, isTls ? `${name}-tls` : name);
  const args = ["-O2", "-o", program, join(import.meta.dirname, `${name}.c`)];
  if (isTls) args.push("-DWITH_TLS", "-lssl", "-lcrypto");
  if (!existsSync(program)) execFileSync(process.env.CC ?? "cc", args);
  return program;
}
