import { Scope, type Runtime } from "@dunlin/runtime";
import { Health } from "./health.ts";
import type { Envelope, FarSide, Outcome } from "./kind.ts";
import { Lanes, type Carrier } from "./lanes.ts";

/** What every kind has: a scope that lasts until `close`, a status, and lanes that keep the order. */
export abstract class LanedFarSide implements FarSide {
  readonly status: Health;
  protected readonly scope: Scope;
  readonly #lanes: Lanes;

  constructor(runtime: Runtime, lanes: Omit<Carrier, "carry">) {
    this.scope = new Scope(runtime);
    this.status = new Health(this.scope);
    this.#lanes = new Lanes({ ...lanes, carry: (envelopes) => this.carry(envelopes) });
  }

  send(envelopes: readonly Envelope[]): Promise<Outcome[]> {
    return this.#lanes.send(envelopes);
  }

  resume(): void {
    this.#lanes.resume();
  }

  abstract close(): Promise<void>;

  /** Outcomes for the first of them, at least one. The rest are offered again. */
  protected abstract carry(envelopes: readonly Envelope[]): Promise<readonly Outcome[]>;
}
