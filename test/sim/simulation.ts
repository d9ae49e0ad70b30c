import { hash } from "node:crypto";
import { inspect } from "node:util";
import type { NatsMessage } from "@dunlin/nats";
import { SeededRandom, VirtualClock } from "../../packages/runtime/src/virtual-clock.testing.ts";
import { check, type Violation } from "../faults/checker/check.ts";
import type { World } from "../faults/client.ts";
import { Fleet } from "../faults/fleet.ts";
import { History, type Fault } from "../faults/history.ts";
import { Random } from "../faults/random.ts";
import { SimCluster } from "./cluster.ts";
import { FAULTS, type FaultKind } from "./faults.ts";
import { Hoard } from "./hoard.ts";
import { intrude } from "./intruder.ts";
import { findLeftovers, findStoredLeftovers } from "./leftovers.ts";
import { momentOf, MOMENTS, type Moment } from "./moments.ts";
import { NatsModel } from "./nats/model.ts";
import type { SimProcess } from "./process.ts";
import { BEACON_TOPIC_COUNT, drawScenario, type Scenario } from "./scenario.ts";

const POLL_MS = 100;
const CALM_MS = 1000;
const LATECOMERS_EACH_STORM = 1.5;
/** How long anything may take, once the faults have stopped, before the cluster counts as stuck. */
const PATIENCE_MS = 90_000;
/** How long the clients listen on, for repeats and false wills, when nothing more is owed. */
const LINGER_MS = 2000;
/** A fault waits no longer than this for its victim to be busy. */
const AMBUSH_MS_MAX = 300;

export interface Outcome {
  readonly history: History;
  readonly violations: Violation[];
  readonly digest: string;
  /** What the processes logged and what was done to them, in order. */
  readonly events: { atMs: number; who: string; what: string }[];
  readonly scenario: Scenario;
}

/** A whole cluster and its clients in this thread, from the start, through storms of faults, to the verdict. */
export class Simulation {
  readonly #scenario: Scenario;
  readonly #clock = new VirtualClock();
  readonly #history = new History();
  readonly #events: Outcome["events"] = [];
  readonly #random: Random;
  readonly #nats: NatsModel;
  readonly #cluster: SimCluster;
  readonly #world: World;
  readonly #fleet: Fleet;
  readonly #hoard: Hoard;
  /** Faults that have yet to strike, or to be repaired. */
  #unfinishedCount = 0;
  #latecomerCount = 0;
  /** Faults that lie in wait for whichever matcher next comes to such a moment. */
  readonly #traps = new Map<Moment, FaultKind>();

  constructor(seed: string) {
    const scenario = drawScenario(seed);
    const [clock, history, random] = [this.#clock, this.#history, new SeededRandom(Number(seed))];
    this.#scenario = scenario;
    this.#random = new Random(`faults ${seed}`);
    const nats = (this.#nats = new NatsModel(clock, random, scenario.nats));
    const note = (who: string, what: string) => this.#note(who, what);
    const onPublish = (process: SimProcess, message: NatsMessage) =>
      this.#springTrap(process, message);
    this.#cluster = new SimCluster({ clock, random, nats, scenario, history, note, onPublish });
    this.#world = {
      history,
      messages: new Map(),
      timers: clock,
      now: () => clock.monotonicMs(),
      edges: () => this.#cluster.edgesForClients(),
      until: (what, holds) => this.#until(() => (holds() ? undefined : `waiting for ${what}`)),
    };
    this.#fleet = new Fleet(this.#world, seed, scenario.traffic);
    const around = { world: this.#world, cluster: this.#cluster, nats, scenario };
    this.#hoard = new Hoard({ ...around, random: new Random(`hoarding ${seed}`) });
  }

  async play(): Promise<Outcome> {
    const history = this.#history;
    const onError = (error: unknown) => history.errors.push(`nothing caught ${inspect(error)}`);
    process.on("unhandledRejection", onError).on("uncaughtException", onError);
    let violations: Violation[];
    try {
      await this.#start();
      for (let storm = 0; storm < this.#scenario.stormCount; storm++) await this.#storm();
      violations = await this.#settle();
      if (violations.length === 0) await this.#removeEverything();
    } catch (error) {
      const stuck: Violation = { promise: "P10", rule: "stuck", evidence: [String(error)] };
      violations = [stuck, ...check(history).filter(({ isOwed }) => !isOwed)];
    }
    // Node reports a rejection only once the thread is idle.
    await new Promise(setImmediate);
    process.off("unhandledRejection", onError).off("uncaughtException", onError);
    if (violations.length === 0) violations = this.#judgeAftermath();
    const digest = hash("sha256", JSON.stringify([history, this.#events])).slice(0, 16);
    return { history, violations, digest, events: this.#events, scenario: this.#scenario };
  }

  async #start(): Promise<void> {
    this.#cluster.fill();
    await this.#until(() => this.#unready());
    await this.#hoard.start();
    await this.#fleet.start();
    await this.#clock.advance(CALM_MS);
    // Otherwise shares are not meant to be equal.
    const { shareStrategy, limits } = this.#scenario.edge;
    const isEven = shareStrategy === "round-robin" && limits.inflightMax > 16;
    if (isEven) this.#history.calmUntilMs = this.#world.now();
    await this.#untilTrafficFlows();
    this.#fleet.startMoving();
  }

  async #storm(): Promise<void> {
    const { faultKinds, faultsEachStorm, faultGapMs, traffic } = this.#scenario;
    const [random, { faults }] = [this.#random, this.#history];
    const first = faults.length;
    this.#hoard.take();
    const owners = traffic.cast.filter(({ session }) => session === "persistent");
    for (const moment of random.shuffled(MOMENTS).slice(0, this.#scenario.trapsEachStorm)) {
      this.#traps.set(moment, random.pick(["crash", "crash", "freeze", "late-requests"] as const));
    }
    for (let count = 0; count < faultsEachStorm; count++) {
      await this.#clock.advance(random.between(0, 2 * faultGapMs));
      if (this.#cluster.living().length === 0) this.#cluster.fill();
      this.#ambush(random.pick(faultKinds), random.pick(this.#cluster.living()));
      if (random.between(0, faultsEachStorm) < LATECOMERS_EACH_STORM) this.#addLatecomer();
      if (owners.length > 0 && count % 4 === 0)
        intrude(this.#world, random, random.pick(owners).id);
    }
    this.#traps.clear();
    await this.#until(() => (this.#unfinishedCount > 0 ? "a fault goes on" : undefined));
    // A process that has crashed holds things up only until its lease has run out.
    await this.#until(() => this.#unready() ?? this.#strangerInRoster());
    await this.#hoard.giveBack();
    await this.#untilTrafficFlows();
    for (const fault of faults.slice(first)) fault.endedAtMs = this.#world.now();
  }

  /** It subscribes in the midst of a storm and stays, so it is owed everything from then on. */
  #addLatecomer(): void {
    const [random, number] = [this.#random, ++this.#latecomerCount];
    const toBeacon = { filter: `late/beacon/${number % BEACON_TOPIC_COUNT}`, qos: 1 } as const;
    const { version, subscribes = toBeacon } = random.pick(this.#scenario.traffic.cast);
    const session = random.pick(["clean", "persistent"] as const);
    this.#fleet.addLatecomer({ id: `latecomer-${number}`, session, version, subscribes });
  }

  #springTrap(victim: SimProcess, message: NatsMessage): void {
    const moment = this.#traps.size === 0 ? undefined : momentOf(message);
    const kind = moment && this.#traps.get(moment);
    if (kind === undefined) return;
    this.#traps.delete(moment!);
    this.#ambush(kind, victim, moment);
  }

  /** Strikes at one of the victim's next awaits. */
  #ambush(kind: FaultKind, victim: SimProcess, moment?: Moment): void {
    let hasStruck = false;
    const strike = () => {
      if (!hasStruck) this.#strike(kind, victim, moment);
      hasStruck = true;
    };
    this.#unfinishedCount++;
    victim.clock.afterSteps(Math.floor(this.#random.between(0, moment ? 2 : 12)), strike);
    this.#clock.after(AMBUSH_MS_MAX, strike);
  }

  #strike(kind: FaultKind, victim: SimProcess, moment: Moment | undefined): void {
    if (victim.state === "ended") return void this.#unfinishedCount--;
    const random = this.#random;
    const ms = this.#scenario.leaseMs * random.pick([0.02, 0.2, 0.6, 2]) * random.between(0.3, 1);
    const { isHarmful, strike } = FAULTS[kind];
    const targets = isHarmful ? [victim.name] : [];
    const name = moment ? `${kind} in mid-${moment}` : kind;
    const fault: Fault = { kind: name, targets, struckAtMs: this.#world.now() };
    this.#history.faults.push(fault);
    this.#note(victim.name, `FAULT ${name}, for ${Math.round(ms)} ms`);
    const repair = strike({ victim, cluster: this.#cluster, nats: this.#nats, random, ms });
    this.#clock.after(ms, () => {
      repair?.();
      this.#unfinishedCount--;
    });
  }

  #unready(): string | undefined {
    // One that is still dialling after a partition can yet lose its lease to it.
    const dialling = this.#cluster.living().find(({ host }) => !host.isConnected);
    const name = this.#cluster.unready() ?? dialling?.name;
    return name && `${name} is not ready`;
  }

  #strangerInRoster(): string | undefined {
    const roster = this.#nats
      .entries("KV_dunlin_members")
      .find(({ subject }) => subject.endsWith(".roster"));
    const { edges, matchers } = JSON.parse(roster!.data.toString()) as Record<string, string[]>;
    const isTrue = edges!.length + matchers!.length === this.#cluster.living().length;
    return isTrue ? undefined : "the roster does not list the living processes";
  }

  #untilTrafficFlows(): Promise<void> {
    const sinceMs = this.#world.now();
    return this.#until(() => this.#fleet.blockage(sinceMs, []) ?? this.#unready());
  }

  /** Waits for all that is still owed. What has not come by the deadline is lost. */
  async #settle(): Promise<Violation[]> {
    await this.#fleet.quieten();
    await this.#clock.advance(LINGER_MS);
    for (let waitMs = LINGER_MS; ; waitMs *= 2) {
      const violations = check(this.#history);
      if (!violations.some(({ isOwed }) => isOwed) || waitMs > PATIENCE_MS / 2) return violations;
      await this.#clock.advance(waitMs);
    }
  }

  /** As an operator would. The history ends here, since the clients are not told. */
  async #removeEverything(): Promise<void> {
    const history = this.#history;
    const [dropCount, tenant] = [history.drops.length, "default"];
    this.#fleet.close();
    this.#note("operator", "removes every session and retained value");
    const { operations } = this.#cluster.running("edge")[0]!.edge!;
    const clients = history.connections.map(({ client }) => client);
    for (const clientId of new Set([...clients, ...this.#hoard.sleepers])) {
      await this.#finish(operations.deleteSession({ tenant, clientId }).catch(ignoreMissing));
    }
    const topics = new Set(history.deliveries.map(({ topic }) => topic));
    for (const { topic, retain } of history.messages) if (retain) topics.add(topic);
    for (const { client } of history.connections) topics.add(`status/${client}`);
    const clearing = {
      payload: "",
      encoding: "utf8",
      qos: 1,
      retain: true,
      properties: {},
    } as const;
    const retained = [...topics]
      .filter((topic) => topic.startsWith("stat"))
      .concat(this.#hoard.topics);
    await this.#finish(
      operations.publish(
        tenant,
        retained.map((topic) => ({ topic, ...clearing })),
      ),
    );

    const leftovers = () =>
      (history.leftovers = findLeftovers(this.#cluster, this.#nats, this.#scenario.partitions));
    await this.#until(() => leftovers()[0]).catch(() => {}); // the judge reports them
    await this.#clock.advance(LINGER_MS);
    // A restart is what brings removed keys back.
    this.#nats.restart(POLL_MS);
    await this.#clock.advance(LINGER_MS);
    await this.#until(() => this.#unready() ?? leftovers()[0]).catch(() => {});
    history.leftovers.push(...(await findStoredLeftovers(this.#nats, this.#scenario.partitions)));
    history.drops.length = dropCount;
  }

  #judgeAftermath(): Violation[] {
    const { errors, leftovers } = this.#history;
    return errors.length + leftovers.length === 0 ? [] : check(this.#history);
  }

  async #finish(work: Promise<unknown>): Promise<void> {
    let isDone = false;
    const done = work.finally(() => (isDone = true));
    await this.#clock.advance(PATIENCE_MS, () => isDone);
    if (!isDone) throw new Error("an operator's request is never answered");
    await done;
  }

  /** Lets time pass until nothing is amiss. */
  async #until(amiss: () => string | undefined): Promise<void> {
    const deadlineMs = this.#world.now() + PATIENCE_MS;
    for (let problem; (problem = amiss()) !== undefined; await this.#clock.advance(POLL_MS)) {
      const nowMs = this.#world.now();
      if (nowMs > deadlineMs) throw new Error(`at ${(nowMs / 1000).toFixed(3)} s, ${problem}`);
    }
  }

  #note(who: string, what: string): void {
    this.#events.push({ atMs: this.#clock.monotonicMs(), who, what });
    this.#hoard.onLog(who, what);
  }
}

function ignoreMissing(error: { kind?: string }): void {
  if (error.kind !== "missing") throw error;
}
