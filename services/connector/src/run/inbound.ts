import type { Member } from "@dunlin/cluster";
import { createMessage, encodeMessage, ProtocolError } from "@dunlin/protocol";
import { Queue, type Scope } from "@dunlin/runtime";
import { DRAINING, type ArrivalOutcome, type EncodedArrival } from "@dunlin/wire";
import type { Arrival } from "../kinds/kind.ts";
import type { Tally } from "./tally.ts";

const BATCH_MESSAGES = 2048;
const BATCH_CHARS = 1024 * 1024;
const RETRY_MS_MIN = 100;
const RETRY_MS_MAX = 5000;

export interface InboundDeps {
  /** It ends when this connector stops here. */
  readonly scope: Scope;
  readonly mesh: Pick<Member["mesh"], "callAny">;
  readonly tally: Tally;
  readonly connector: string;
  readonly servesAllTenants: boolean;
}

interface Waiting {
  readonly arrival: EncodedArrival;
  readonly topic: string;
  resolve(): void;
  reject(reason: unknown): void;
}

/**
 * Has an edge publish what comes from the far side, which bounds how much is unacknowledged. One batch
 * is under way at a time, so order holds when another edge must take over from one that has died.
 */
export class Inbound {
  isBusy = false;
  private readonly waiting = new Queue<Waiting>();
  private sending: Waiting[] = [];
  private pick: number;
  private isStopped = false;

  constructor(private readonly deps: InboundDeps) {
    const { scope } = deps;
    this.pick = Math.floor(scope.random.fraction() * 2 ** 16);
    scope.onEnd(() => {
      this.stop();
      for (const each of this.sending) each.reject(stopping());
    });
  }

  /** Resolves at PUBACK, or once it has been counted as a message that can never be published. */
  publish(given: Arrival): Promise<void> {
    const { scope, tally } = this.deps;
    if (this.isStopped) return Promise.reject(stopping());
    let message: string;
    try {
      message = encodeMessage(createMessage(given, scope.clock.nowMs())).toString("base64");
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      return Promise.resolve(tally.note("discarded", { reason: error.message }));
    }
    if (!this.isBusy) {
      this.isBusy = true;
      scope.clock.nextTurn(() => scope.spawn(this.sendAll()));
    }
    const arrival = { tenant: given.tenant, message, traceparent: given.traceparent };
    return new Promise((resolve, reject) =>
      this.waiting.push({ arrival, topic: given.topic, resolve, reject }),
    );
  }

  /** Takes no more. The batch that is under way is still answered. */
  stop(): void {
    this.isStopped = true;
    for (const each of this.waiting.takeAll()) each.reject(stopping());
  }

  private async sendAll(): Promise<void> {
    const { scope } = this.deps;
    while ((this.sending = this.takeBatch()).length > 0) {
      for (let pauseMs = RETRY_MS_MIN; ; pauseMs = Math.min(pauseMs * 2, RETRY_MS_MAX)) {
        this.onOutcomes(await this.askAnEdge(this.sending.map(({ arrival }) => arrival)));
        if (this.sending.length === 0) break;
        await scope.sleep(pauseMs);
      }
    }
    this.isBusy = false;
  }

  /** Keeps what the store had no room for, and what followed it on its topic, so that the newest ends last. */
  private onOutcomes(outcomes: readonly ArrivalOutcome[]): void {
    const { tally, servesAllTenants } = this.deps;
    const heldTopics = new Set<string>();
    const topicOf = ({ arrival, topic }: Waiting): string => `${arrival.tenant}/${topic}`;
    this.sending = this.sending.filter((each, at) => {
      let outcome = outcomes[at]!;
      // Waiting for one tenant would hold up all the others.
      if (outcome === "tenant-full" && servesAllTenants)
        outcome = { problem: `the tenant ${each.arrival.tenant} is at its max-stored-bytes` };
      if (outcome === "store-full" || outcome === "tenant-full")
        return heldTopics.add(topicOf(each));
      if (heldTopics.size > 0 && heldTopics.has(topicOf(each))) return true;
      if (outcome === "published") tally.counts.received++;
      else tally.note("discarded", { reason: outcome.problem });
      each.resolve();
      return false;
    });
  }

  private takeBatch(): Waiting[] {
    const batch: Waiting[] = [];
    for (let chars = 0; batch.length < BATCH_MESSAGES && chars < BATCH_CHARS;) {
      const next = this.waiting.shift();
      if (next === undefined) break;
      batch.push(next);
      chars += next.arrival.message.length;
    }
    return batch;
  }

  private async askAnEdge(arrivals: EncodedArrival[]): Promise<ArrivalOutcome[]> {
    const { scope, mesh, connector } = this.deps;
    for (; ; this.pick++) {
      const answer = await mesh
        .callAny("edges", this.pick, "publishArrivals", { connector, arrivals })
        .catch((error: unknown) => scope.report(error));
      if (answer !== undefined && answer !== DRAINING) return answer;
      await scope.sleep(answer === DRAINING ? RETRY_MS_MIN : RETRY_MS_MAX);
    }
  }
}

function stopping(): Error {
  return new Error("the connector is stopping");
}
