import { generate, type Sample } from "./generators.ts";
import type { Setup } from "./scenario.ts";

export interface Target {
  readonly ports: readonly number[];
  /** Every process whose processor time and memory count. */
  readonly pids: readonly number[];
  readonly isTls?: boolean;
}

/** Runs mqtt-load against a broker that is running already. */
export function drive(args: string, target: Target, setup: Setup): Promise<Sample> {
  return generate({ name: "mqtt-load", folder: setup.folder, isTls: target.isTls }, [
    ...args.split(" "),
    `--ports=${target.ports.join()}`,
    `--pids=${target.pids.join()}`,
    `--seconds=${setup.seconds}`,
    `--version=${setup.version}`,
  ]);
}
