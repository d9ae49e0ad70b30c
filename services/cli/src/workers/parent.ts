// With `workers`, this process holds the ports and hands each connection to a child. Node 20 cannot
// have the kernel share a port, and the kernel would not know which workers are ready.
import { setTimeout as sleep } from "node:timers/promises";
import { forgetMember } from "@dunlin/cluster";
import { deferred, StartupError } from "@dunlin/runtime";
import { watchProcess, type Metric } from "@dunlin/telemetry";
import type { MemberId } from "@dunlin/wire";
import manifest from "../../../../package.json" with { type: "json" };
import { keepToken, makeToken, needsOwnToken } from "../admin/token/own-token.ts";
import { announce, toPortSettings, type Ports } from "../announce.ts";
import type { Context } from "../context.ts";
import { runRole, type Running, type Started } from "../processes/role-process.ts";
import { clusterOptions } from "../settings/options.ts";
import type { Role } from "../settings/schema.ts";
import { WORKER_VARIABLE, type Answers, type Heritage } from "./messages.ts";
import { SharedPorts } from "./shared-ports.ts";
import { healthOf, metricsOf } from "./whole.ts";
import { Worker } from "./worker.ts";

/** At the start, clients wait this long for every worker, so that the quickest does not get them all. */
const GATHER_MS_MAX = 3000;
const FAILED_STARTS_MAX = 5;
/** Its peers have given a worker up after one lease, so little is lost by killing it after these. */
const SILENT_LEASES_MAX = 3;

/** Binds the ports of an edge, or of a broker with every role, and returns what starts its workers. */
export async function openWorkers(
  role: "edge" | "broker",
  context: Context,
  lockFd: number | undefined,
): Promise<() => Started> {
  const { settings, lifecycle } = context;
  const own = { ...context, log: context.log.child({ role, pid: process.pid }) };
  const shared = new SharedPorts(own);
  lifecycle.onStop(() => Promise.resolve(shared.close()));
  const ports = await shared.bind();
  const ownToken = needsOwnToken(settings) ? makeToken() : undefined;
  if (ownToken !== undefined) await keepToken(ownToken, ports.adminPort, own);
  announce(own.log, ports, "listening");

  const roles = Array<Role>(settings.workers).fill("edge");
  if (role === "broker") roles.push("matcher");
  if (role === "broker" && settings["connectors-file"] !== undefined) roles.push("connector");
  return () => {
    const workers = { ...context, settings: { ...settings, ...toPortSettings(ports), workers: 1 } };
    const parent = new Parent(roles, workers, shared, { ownToken }, lockFd);
    const ready = parent.ready.then((): Ports => {
      announce(own.log, ports, "ready");
      return ports;
    });
    return { processes: parent.processes, ready };
  };
}

class Parent {
  readonly processes: readonly Running[];
  readonly #workers: readonly Worker[];
  readonly #ready = deferred();
  readonly #processMetrics: () => Metric[] = watchProcess(manifest.version);
  #wasReady = false;

  constructor(
    roles: readonly Role[],
    private readonly context: Context,
    private readonly shared: SharedPorts,
    private readonly heritage: Heritage,
    private readonly lockFd: number | undefined,
  ) {
    const started = roles.map((role, index) =>
      this.#start(role, role === "edge" ? String(index + 1) : role),
    );
    this.#workers = started.map(({ worker }) => worker);
    this.processes = started;
    const edges = this.#workers.filter(({ role }) => role === "edge");
    shared.admin.open(edges);
    void Promise.race([this.ready, sleep(GATHER_MS_MAX)]).then(() => shared.clients.open(edges));
  }

  /** Resolves the first time that every worker is ready. */
  get ready(): Promise<void> {
    return this.#ready.promise;
  }

  #start(role: Role, label: string): Running & { readonly worker: Worker } {
    const { settings } = this.context;
    const log = this.context.log.child({ worker: label });
    const worker = new Worker({
      role,
      label,
      silentMsMax: SILENT_LEASES_MAX * settings.lease * 1000,
      log,
      onChange: () => this.#onChange(),
      onMemberDead: (id) => this.#forget(id),
      answer: (question) => this.#answer(question),
    });
    const stopProcess = runRole(
      { ...this.context, log },
      {
        role,
        name: worker.name,
        settings: () => settings,
        env: { [WORKER_VARIABLE]: JSON.stringify(this.heritage) },
        lockFd: this.lockFd,
        hasChannel: true,
        onSpawn: (child) => worker.attach(child),
        onExit: (refusal) => this.#reasonToEnd(worker, refusal),
      },
    );
    const stop = (): Promise<void> => {
      // A load balancer goes on sending clients until it has seen readiness fail.
      if (role === "edge")
        setTimeout(() => this.shared.closeToClients(), settings["drain-delay"] * 1000);
      return stopProcess();
    };
    return { role, worker, stop };
  }

  #onChange(): void {
    if (!this.#wasReady && this.#workers.every(({ isReady }) => isReady)) {
      this.#wasReady = true;
      this.#ready.resolve();
    }
    this.shared.dispatch();
  }

  async #answer(question: keyof Answers): Promise<Answers[keyof Answers]> {
    if (question === "metrics")
      return metricsOf(this.#workers, this.#processMetrics(), this.shared.overflowCount);
    const { isReady, problems } = healthOf(this.#workers);
    return {
      isReady: isReady && this.#wasReady && !this.context.lifecycle.signal.aborted,
      problems,
    };
  }

  /** Its sessions and groups would otherwise wait for its lease to run out, as they do if this fails. */
  #forget(id: MemberId): void {
    const { settings, log } = this.context;
    const quiet = log.child({}, { level: "silent" });
    forgetMember(clusterOptions(settings, quiet), id).catch((err: unknown) =>
      log.debug({ err, member: id }, "a dead worker could not be taken off the roster"),
    );
  }

  /** Once there are clients, a worker that cannot start is no reason to drop those of the others. */
  #reasonToEnd(worker: Worker, refusal: string | undefined): Error | undefined {
    const isFailing = ({ failedStartCount }: Worker): boolean =>
      failedStartCount >= FAILED_STARTS_MAX;
    const isOver = this.#wasReady
      ? this.#workers.every((each) => each.role !== "edge" || isFailing(each))
      : refusal !== undefined || isFailing(worker);
    if (!isOver) return undefined;
    return new StartupError(
      refusal ??
        `Dunlin's ${worker.name} died ${worker.failedStartCount} times in a row before it was ready: the log says how.`,
    );
  }
}
