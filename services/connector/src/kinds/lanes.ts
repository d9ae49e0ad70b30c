import { Queue } from "@dunlin/runtime";
import type { Envelope, Outcome } from "./kind.ts";
import { retry } from "./outcomes.ts";

/** How one kind moves envelopes. */
export interface Carrier {
  /** Must be the same for all of one publisher's envelopes. */
  laneOf(envelope: Envelope): string | number;
  /** The most that `carry` is given at once. */
  readonly countMax: number;
  /** Outcomes for the first of them, at least one. The rest are offered again. */
  carry(envelopes: readonly Envelope[]): Promise<readonly Outcome[]>;
}

interface Call {
  readonly outcomes: Outcome[];
  unsettledCount: number;
  readonly resolve: (outcomes: Outcome[]) => void;
}

interface Waiting {
  readonly envelope: Envelope;
  readonly call: Call;
  readonly index: number;
}

export const publisherOf = ({ tenant, clientId }: Envelope): string => `${tenant}/${clientId}`;

/**
 * Keeps each publisher's order while much is in flight. A lane carries one load at a time, so nothing
 * can overtake a message that fails, and lanes run side by side. The caller bounds what waits here.
 */
export class Lanes {
  readonly #lanes = new Map<string | number, Queue<Waiting>>();
  /** The first "retry" since `resume`. */
  #pause: Outcome | undefined;

  constructor(private readonly carrier: Carrier) {}

  send(envelopes: readonly Envelope[]): Promise<Outcome[]> {
    if (envelopes.length === 0) return Promise.resolve([]);
    return new Promise((resolve) => {
      const { length } = envelopes;
      const call = { outcomes: new Array<Outcome>(length), unsettledCount: length, resolve };
      const opened: (string | number)[] = [];
      for (const [index, envelope] of envelopes.entries()) {
        const key = this.carrier.laneOf(envelope);
        let lane = this.#lanes.get(key);
        if (lane === undefined) {
          this.#lanes.set(key, (lane = new Queue()));
          opened.push(key);
        }
        lane.push({ envelope, call, index });
      }
      for (const key of opened) void this.#drain(key);
    });
  }

  resume(): void {
    this.#pause = undefined;
  }

  async #drain(key: string | number): Promise<void> {
    const lane = this.#lanes.get(key)!;
    while (lane.length > 0 && this.#pause === undefined) {
      const load: Envelope[] = [];
      const count = Math.min(lane.length, this.carrier.countMax);
      while (load.length < count) load.push(lane.at(load.length)!.envelope);
      let outcomes: readonly Outcome[];
      try {
        outcomes = await this.carrier.carry(load);
      } catch (error) {
        outcomes = [retry(String(error))];
      }
      for (const outcome of outcomes) {
        if (outcome.kind === "retry") this.#pause ??= outcome;
        settle(lane.shift()!, outcome);
      }
    }
    for (const waiting of lane.takeAll()) settle(waiting, this.#pause!);
    this.#lanes.delete(key);
  }
}

function settle({ call, index }: Waiting, outcome: Outcome): void {
  call.outcomes[index] = outcome;
  if (--call.unsettledCount === 0) call.resolve(call.outcomes);
}
