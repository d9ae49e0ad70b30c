import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "@dunlin/runtime";
import { LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";
import { check, type Violation } from "./checker/check.ts";
import { Deployment } from "./deployment.ts";
import { FAULTS, type FaultKind, type Plan } from "./faults.ts";
import { Fleet } from "./fleet.ts";
import { History, type Fault } from "./history.ts";
import { Random } from "./random.ts";

const CALM_MS = 3000;
/** How long a load balancer goes on sending clients to an edge that has failed. */
const HEALTH_CHECK_MS = 1000;
/** A round of traffic takes some 400 ms. One that takes longer than this was held up. */
const ROUND_MS_MAX = 2000;
/** Past the leases, how long anything may take before the cluster counts as stuck. */
const PATIENCE_MS = 45_000;
/** How long the clients listen on, for repeats and false wills, when nothing more is owed. */
const LINGER_MS = 2000;

export interface RunOptions {
  readonly seed: string;
  readonly schedule: readonly FaultKind[];
  readonly leaseMs: number;
  readonly natsBinary: string;
  readonly onFault: (fault: Fault) => void;
}

export interface Outcome {
  readonly history: History;
  readonly violations: Violation[];
  readonly logs: string;
}

/** One cluster, from its start, through a schedule of faults, to the verdict. */
export class Run {
  readonly #options: RunOptions;
  readonly #history = new History();
  readonly #startedAtMs = performance.now();
  readonly #now = () => performance.now() - this.#startedAtMs;
  readonly #deployment: Deployment;
  readonly #fleet: Fleet;
  readonly #random: Random;
  #damage: Fault | undefined;

  constructor(options: RunOptions) {
    this.#options = options;
    this.#random = new Random(options.seed);
    this.#deployment = new Deployment(options.leaseMs, this.#now);
    const world = {
      history: this.#history,
      now: this.#now,
      messages: new Map(),
      timers: systemClock,
      until,
    };
    this.#fleet = new Fleet({ ...world, edges: () => this.#edges() }, options.seed);
  }

  async play(): Promise<Outcome> {
    let violations: Violation[];
    try {
      const { natsBinary, schedule } = this.#options;
      await this.#deployment.start(natsBinary, schedule.includes("isolate-leader"));
      await this.#fleet.start();
      await sleep(CALM_MS);
      const calmUntilMs = (this.#history.calmUntilMs = this.#now());
      await until("the first traffic to flow", () => !this.#fleet.blockage(calmUntilMs, []));
      this.#fleet.startMoving();
      for (const kind of schedule) {
        if ((await this.#inflict(kind)).stuck) break;
      }
      violations = await this.#settle();
    } catch (error) {
      violations = [{ promise: "P10", rule: "stuck", evidence: [String(error)] }];
    } finally {
      this.#fleet.close();
      await this.#deployment.close();
    }
    return { history: this.#history, violations, logs: this.#deployment.logs() };
  }

  #edges() {
    const damage = this.#damage;
    const isNoticed = damage && this.#now() - damage.struckAtMs > HEALTH_CHECK_MS;
    return this.#deployment
      .serving("edge")
      .filter(({ name }) => !(isNoticed && damage.targets.includes(name)))
      .map(({ name, process }) => ({
        name,
        connect: () => connect({ host: LOOPBACK, port: process.port, noDelay: true }),
      }));
  }

  async #inflict(kind: FaultKind): Promise<Fault> {
    const [deployment, random, { faults }] = [this.#deployment, this.#random, this.#history];
    const leader = random.pick([...(await deployment.nats.whole()).values()]);
    const turn = faults.filter((each) => each.kind === kind).length;
    const plan: Plan = FAULTS[kind]({ deployment, random, leader, turn });
    deployment.keepNatsLogs();
    await plan.prepare?.();
    await sleep(random.between(0, 1000));

    const targets = plan.targets?.map(({ name }) => name) ?? [];
    const fault: Fault = { kind, targets, struckAtMs: this.#now() };
    faults.push(fault);
    this.#damage = fault;
    await plan.strike();
    const hitAtMs = plan.liesInWait ? this.#now() : fault.struckAtMs;
    if (plan.blocksTraffic) await sleep(plan.holdMs);
    else fault.bypassedAfterMs = await this.#flowsAfter(fault, hitAtMs, plan.holdMs);

    const repairedAtMs = this.#now();
    await plan.repair();
    this.#damage = undefined;
    fault.restoredAfterMs = await this.#flowsAfter(fault, repairedAtMs, 0);
    fault.endedAtMs = this.#now();
    this.#options.onFault(fault);
    return fault;
  }

  /**
   * Watches rounds of traffic for at least `watchMs`, and until two in a row are prompt. Returns the
   * time from `fromMs` to the end of the last round that was held up, or else of the first.
   */
  async #flowsAfter(fault: Fault, fromMs: number, watchMs: number): Promise<number | undefined> {
    const { leaseMs } = this.#options;
    let flowedAtMs: number | undefined;
    for (let promptCount = 0; promptCount < 2 || this.#now() < fromMs + watchMs;) {
      const sinceMs = this.#now();
      for (let blockage; (blockage = await this.#blockage(sinceMs)); await sleep(50)) {
        if (this.#now() > sinceMs + 2 * leaseMs + PATIENCE_MS)
          return void (fault.stuck ??= blockage);
      }
      promptCount = this.#now() - sinceMs > ROUND_MS_MAX ? 0 : promptCount + 1;
      if (promptCount === 0 || flowedAtMs === undefined) flowedAtMs = this.#now();
      if (this.#now() > fromMs + watchMs + PATIENCE_MS) break;
    }
    return flowedAtMs! - fromMs;
  }

  async #blockage(sinceMs: number): Promise<string | undefined> {
    const blockage = this.#fleet.blockage(sinceMs, this.#damage?.targets ?? []);
    if (blockage || this.#damage) return blockage;
    const unready = await this.#deployment.unready();
    return unready && `${unready} is not ready`;
  }

  /** Waits for all that is still owed. What has not come by the deadline is lost. */
  async #settle(): Promise<Violation[]> {
    const judge = () => {
      this.#deployment.report(this.#history);
      return check(this.#history);
    };
    if (this.#history.faults.at(-1)?.stuck) return judge().filter(({ isOwed }) => !isOwed);
    await this.#fleet.quieten();
    const deadlineMs = this.#now() + PATIENCE_MS;
    while (judge().some(({ isOwed }) => isOwed) && this.#now() < deadlineMs) await sleep(1000);
    await sleep(LINGER_MS);
    return judge();
  }
}
