import type { Tier } from "../faults/deployment.ts";
import { SimProcess, type Surroundings } from "./process.ts";

/** The processes of a simulation. */
export class SimCluster {
  readonly #around: Surroundings;
  readonly #processes: SimProcess[] = [];

  constructor(around: Surroundings) {
    this.#around = around;
  }

  /** With those that are stopping. */
  living(tier?: Tier): SimProcess[] {
    return this.#processes.filter(
      (each) => each.state !== "ended" && each.tier === (tier ?? each.tier),
    );
  }

  running(tier?: Tier): SimProcess[] {
    return this.living(tier).filter(({ state }) => state === "running");
  }

  add(tier: Tier): SimProcess {
    const name = `${tier}${this.#processes.filter((each) => each.tier === tier).length + 1}`;
    this.#around.note(name, "starts");
    const process = new SimProcess(name, tier, this.#around);
    this.#processes.push(process);
    return process;
  }

  /** Starts processes until each tier has its size. */
  fill(): void {
    const { edges, matchers } = this.#around.scenario;
    while (this.running("matcher").length < matchers) this.add("matcher");
    while (this.running("edge").length < edges) this.add("edge");
  }

  /** A process that is not ready, or is still stopping, if there is one. */
  unready(): string | undefined {
    return this.living().find(({ service }) => !service.isReady())?.name;
  }

  /** A load balancer is slow to notice, so unready edges are among them, and the last dead one. */
  edgesForClients() {
    const living = this.living("edge");
    const edges =
      living.length > 0 ? living : [this.#processes.findLast(({ tier }) => tier === "edge")!];
    return edges.map((edge) => ({ name: edge.name, connect: () => edge.accept() }));
  }
}
