import { Bans } from "@dunlin/access";
import { inspect } from "node:util";
import type { Access } from "@dunlin/access";
import { runMember } from "@dunlin/cluster";
import { startMatcher } from "@dunlin/matcher";
import { natsConnector, type NatsMessage } from "@dunlin/nats";
import type { Clock } from "@dunlin/runtime";
import type { Logger, Service } from "@dunlin/telemetry";
import { UNRESTRICTED } from "../../packages/access/src/rules/permits.ts";
import { SeededRandom } from "../../packages/runtime/src/virtual-clock.testing.ts";
import { wireEdge, type WiredEdge } from "../../services/edge/src/wiring.ts";
import type { Tier } from "../faults/deployment.ts";
import type { History } from "../faults/history.ts";
import type { NatsModel } from "./nats/model.ts";
import { ProcessClock } from "./process-clock.ts";
import type { Scenario } from "./scenario.ts";
import { SimSocket } from "./socket.ts";

const REBOOT_MS = 6000;

/** Believes every user name, and allows everything. */
const ACCESS = {
  authenticate: ({ username }) =>
    Promise.resolve({
      identity: { tenant: "default", username },
      isBanned: false,
      problem: () => undefined,
    }),
  permitsOf: () => UNRESTRICTED,
  bans: new Bans(),
  tenant: () => ({ hashMatchesParent: true }),
  tenants: () => ({ listed: [], others: { hashMatchesParent: true } }),
  onRulesChanged: () => () => {},
  reloadables: [],
} satisfies Partial<Access> as Access;

export interface Surroundings {
  readonly clock: Clock;
  readonly random: SeededRandom;
  readonly nats: NatsModel;
  readonly scenario: Scenario;
  readonly history: History;
  /** Everything that the processes log, and what is done to them. */
  note(who: string, what: string): void;
  onPublish(process: SimProcess, message: NatsMessage): void;
}

/** A real edge or matcher. Only its clock, randomness, sockets and NATS client are simulated. */
export class SimProcess {
  readonly name: string;
  readonly tier: Tier;
  readonly clock: ProcessClock;
  readonly host: ReturnType<NatsModel["host"]>;
  readonly service: Service;
  state: "running" | "stopping" | "ended" = "running";
  /** Set while an edge is a member of the cluster. */
  edge: WiredEdge | undefined;
  readonly #around: Surroundings;
  readonly #sockets = new Set<SimSocket>();

  constructor(name: string, tier: Tier, around: Surroundings) {
    const { scenario, random } = around;
    [this.name, this.tier, this.#around] = [name, tier, around];
    this.clock = new ProcessClock(around.clock, (error) => this.#crashOn(error));
    this.clock.offsetMs = Math.round((random.fraction() - 0.5) * 2 * scenario.skewMsMax);
    this.host = around.nats.host(name);
    this.host.watch((message) => around.onPublish(this, message));
    const nats = {
      natsUrls: scenario.natsUrls,
      natsToken: undefined,
      storeReplicas: undefined,
      storePartitions: scenario.partitions,
    };
    const options = {
      clock: this.clock,
      random: new SeededRandom(random.fraction() * 2 ** 32),
      log: this.#logger(),
      leaseMs: scenario.leaseMs,
      release: "simulated",
      memoryBytesMax: 2 ** 30,
      connect: natsConnector(nats, scenario.leaseMs, this.host.dial),
    };
    this.service =
      tier === "matcher"
        ? startMatcher(options)
        : runMember("edge", options, (member) => {
            member.scope.onEnd(() => (this.edge = undefined));
            return (this.edge = wireEdge(member, { ...scenario.edge, access: ACCESS }));
          });
    this.service.failed.catch((error: unknown) => this.#crashOn(error));
  }

  /** Returns the client's end. An edge that is not in the cluster hangs up. */
  accept() {
    const { clock, random, scenario } = this.#around;
    const [client, server] = SimSocket.pair(clock, this.clock, { ...scenario.sockets, random });
    if (this.state === "ended") server.destroy();
    else this.#sockets.add(server.on("close", () => this.#sockets.delete(server)));
    server.pause();
    this.clock.nextTurn(() => {
      if (this.edge === undefined) return server.destroy();
      this.edge.accept(server, { address: "192.0.2.1" });
      server.resume();
    });
    return client;
  }

  /** `isSilent`: its machine is lost with it, so that its clients hear nothing until that is back. */
  kill(isSilent = false): void {
    if (this.state === "ended") return;
    this.#recordDeath("killed");
    this.#end(isSilent);
  }

  /** As SIGTERM does. */
  stop(): void {
    if (this.state !== "running") return;
    this.state = "stopping";
    this.#recordDeath("stopped");
    this.clock.nextTurn(() => {
      const hasLeft = this.service.stop().then(() => this.state === "ended" || this.#end(false));
      hasLeft.catch((error: unknown) => this.#crashOn(error));
    });
  }

  metric(name: string): number | undefined {
    return this.service.metrics().find((each) => each.name === name)?.value as number | undefined;
  }

  #end(isSilent: boolean): void {
    this.state = "ended";
    this.#around.note(this.name, "has ended");
    this.clock.kill();
    this.host.crash();
    const closeSockets = () => this.#sockets.forEach((socket) => socket.destroy());
    if (isSilent) this.#around.clock.after(REBOOT_MS, closeSockets);
    else closeSockets();
  }

  #crashOn(error: unknown): void {
    if (this.state === "ended") return;
    this.#around.history.errors.push(`${this.name} crashed: ${inspect(error)}`);
    this.kill();
  }

  #recordDeath(cause: "killed" | "stopped" | "marked dead"): void {
    const { history, clock } = this.#around;
    history.deaths.push({ process: this.name, cause, atMs: clock.monotonicMs() });
  }

  #logger(): Logger {
    const at = (level: string) => (facts: object | string, text?: string) =>
      typeof facts === "string" ? this.#log(level, {}, facts) : this.#log(level, facts, text!);
    const log = { debug() {}, info: at("info"), warn: at("warn"), error: at("error") };
    return Object.assign(log, { child: () => log }) as object as Logger;
  }

  #log(level: string, facts: Record<string, unknown>, text: string): void {
    if (this.state === "ended") return;
    const { history } = this.#around;
    const line = `${text} ${facts.err ? inspect(facts.err) : JSON.stringify(facts)}`;
    this.#around.note(this.name, line);
    if (level === "error") history.errors.push(`${this.name} logged ${line}`);
    if (text.startsWith("the cluster marked this process dead")) this.#recordDeath("marked dead");
    if (text === "messages dropped") {
      const { clientId, shareName, reason, count } = facts as Record<string, string>;
      history.drops.push({ loser: clientId ?? shareName, reason, count: Number(count) });
    }
  }
}
