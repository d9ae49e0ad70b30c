import { Child } from "../support/child.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { loadProgram, type Sample } from "./load.ts";
import { printed } from "./program.ts";
import type { Setup } from "./scenario.ts";

/** Runs mqtt-load against an edge that is running already. */
export async function drive(
  args: string,
  edge: Dunlin,
  pids: number[],
  setup: Setup,
): Promise<Sample> {
  const sample = await printed<Sample>(
    new Child("mqtt-load", loadProgram(setup.folder, false), [
      ...args.split(" "),
      `--ports=${edge.port}`,
      `--pids=${pids.join()}`,
      `--seconds=${setup.seconds}`,
      `--version=${setup.version}`,
    ]),
  );
  const { missing, disordered } = sample;
  if (missing || disordered) throw new Error(`${missing} missing, ${disordered} out of order`);
  return sample;
}
