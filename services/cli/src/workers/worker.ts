import type { SendHandle } from "node:child_process";
import type { Socket } from "node:net";
import { handleOf } from "@dunlin/edge";
import { deferred, systemClock as clock, type Deferred } from "@dunlin/runtime";
import type { Logger, MetricFamily } from "@dunlin/telemetry";
import type { MemberId } from "@dunlin/wire";
import type { TiedChild } from "../processes/tied-child.ts";
import type { PortSetting } from "../settings/layout.ts";
import type { Role } from "../settings/schema.ts";
import type { Taker } from "./balancer.ts";
import { LastingMetrics } from "./lasting-metrics.ts";
import {
  HEARTBEAT_MS,
  type Answers,
  type Outcome,
  type Report,
  type ToParent,
  type ToWorker,
} from "./messages.ts";

/** After this long without a word, a worker is passed over. */
const SILENT_MS = 3 * HEARTBEAT_MS;
/** Before its first word, a worker reads its files. It is given this much longer for that. */
const STARTING_MS = 60_000;
/** A worker is also passed over for this long if it could not receive a connection. */
const FULL_MS = 5000;
/** A scrape waits this long for a worker, and then gives its last figures. */
const MEASURE_MS_MAX = 2000;

export interface WorkerOptions {
  readonly role: Role;
  /** Its number, or its role if it is no edge. A replacement has the same. */
  readonly label: string;
  /** After this long without a word, it is killed. */
  readonly silentMsMax: number;
  readonly log: Logger;
  /** Its report has changed, it can take another connection, or it has ended. */
  readonly onChange: () => void;
  /** Its process has ended without leaving the cluster. */
  readonly onMemberDead: (id: MemberId) => void;
  readonly answer: (question: keyof Answers) => Promise<Answers[keyof Answers]>;
}

/** The parent keeps its own copy of a connection until the worker has it. */
interface Handover {
  readonly message: Extract<ToWorker, { kind: "connection" }>;
  readonly socket: Socket;
  readonly sinceMs: number;
  readonly giveBack: () => void;
}

/** The parent's end of the channel to one worker, and then to each that replaces it. */
export class Worker implements Taker {
  readonly role: Role;
  readonly label: string;
  /** For the log and the probes. */
  readonly name: string;
  startCount = 0;
  startedAtMs = 0;
  /** Processes in a row that have ended before they were ready. */
  failedStartCount = 0;
  /** Unset until its process has started, and once that has ended. */
  report: Report | undefined;
  #child: TiedChild | undefined;
  #wasReady = false;
  #socketCount = 0;
  #silentMs = 0;
  #handover: Handover | undefined;
  #handoverCount = 0;
  #lostAtMs = -Infinity;
  #measuring: Deferred<void> | undefined;
  readonly #metrics = new LastingMetrics(clock);

  constructor(private readonly options: WorkerOptions) {
    ({ role: this.role, label: this.label } = options);
    this.name = this.role === "edge" ? `worker ${this.label}` : this.role;
  }

  /** Its clients, counting one that is on its way. */
  get socketCount(): number {
    return this.#socketCount + (this.#handover ? 1 : 0);
  }

  get busySinceMs(): number | undefined {
    return this.#handover?.sinceMs;
  }

  get isReady(): boolean {
    return this.report?.isReady === true && !this.#isSilent;
  }

  get problems(): readonly string[] {
    if (this.report === undefined) return ["starting"];
    return this.#isSilent ? ["not answering"] : this.report.problems;
  }

  get #isSilent(): boolean {
    return this.#silentMs >= SILENT_MS;
  }

  attach(child: TiedChild): void {
    this.#child = child;
    this.startCount++;
    this.#wasReady = false;
    this.#lostAtMs = -Infinity;
    this.startedAtMs = clock.monotonicMs();
    const heartbeat = setInterval(() => this.#checkPulse(child), HEARTBEAT_MS);
    child.on("message", (message: ToParent) => this.#receive(child, message));
    // By "close", all that it had sent has been read. This must be known before its supervisor asks.
    child.prependOnceListener("close", (code) => {
      clearInterval(heartbeat);
      const memberId = this.report?.memberId;
      if (code !== 0 && memberId !== undefined) this.options.onMemberDead(memberId);
      this.#detach();
    });
  }

  fitnessFor(port: PortSetting): ReturnType<Taker["fitnessFor"]> {
    if (!this.#child?.connected || !this.report?.ports.includes(port)) return undefined;
    if (this.#isSilent || clock.monotonicMs() - this.#lostAtMs < FULL_MS) return "stuck";
    if (this.report.isStopping) return "stopping";
    return this.report.isReady ? "ready" : "unready";
  }

  give(port: PortSetting, socket: Socket, giveBack: () => void): void {
    const message = { kind: "connection", id: this.#handoverCount++, port } as const;
    this.#handover = { message, socket, sinceMs: clock.monotonicMs(), giveBack };
    send(this.#child!, message, socket);
  }

  async metrics(): Promise<MetricFamily[]> {
    if (this.report !== undefined && !this.#isSilent) {
      if (this.#measuring === undefined) send(this.#child!, { kind: "measure" });
      const { promise } = (this.#measuring ??= deferred());
      await new Promise<void>((resolve) => {
        const patience = clock.after(MEASURE_MS_MAX, resolve);
        void promise.then(() => patience.cancel()).then(resolve);
      });
    }
    return this.#metrics.read();
  }

  #receive(child: TiedChild, message: ToParent): void {
    this.#silentMs = 0;
    switch (message.kind) {
      case "report":
        return this.#onReport(message.report);
      case "receipt":
        this.#socketCount = message.socketCount;
        if (message.id === this.#handover?.message.id) this.#endHandover(message.outcome);
        return this.options.onChange();
      case "measured":
        this.#metrics.update(message.metrics);
        return this.#endMeasuring();
      case "question":
        void this.options
          .answer(message.question)
          .then((answer) => send(child, { kind: "answer", id: message.id, answer }));
    }
  }

  #onReport(report: Report): void {
    this.report = report;
    this.#socketCount = report.socketCount;
    if (report.isReady && !this.#wasReady) {
      this.#wasReady = true;
      this.failedStartCount = 0;
      this.options.log.info({ childPid: this.#child!.pid }, `${this.name} is ready`);
    }
    this.options.onChange();
  }

  /** Time is counted in heartbeats, so that a stall of the parent or the machine blames no worker. */
  #checkPulse(child: TiedChild): void {
    this.#silentMs += HEARTBEAT_MS;
    if (this.#silentMs > this.options.silentMsMax + (this.report ? 0 : STARTING_MS)) {
      this.options.log.error({ childPid: child.pid }, `${this.name} is stuck; killing it`);
      child.kill("SIGKILL");
    } else if (this.#handover && this.#isSilent) {
      // The worker may yet wake and read it, so no other can have it. Its client can try again.
      this.#handover.socket.end();
    } else if (this.#handover) {
      // Node drops a message whose connection the worker could not receive. This copy has none, so
      // it is answered with "lost", and that is the first answer only if the original was dropped.
      send(child, this.#handover.message);
    }
  }

  #endHandover(outcome: Outcome): void {
    const handover = this.#handover;
    this.#handover = undefined;
    if (outcome === "taken" || handover?.socket.writableEnded)
      return void handover?.socket.destroy();
    if (outcome === "lost") {
      this.#lostAtMs = clock.monotonicMs();
      this.options.log.warn(
        `${this.name} could not take a connection: check its limit on open files`,
      );
    }
    handover?.giveBack();
  }

  #endMeasuring(): void {
    this.#measuring?.resolve();
    this.#measuring = undefined;
  }

  #detach(): void {
    if (!this.#wasReady) this.failedStartCount++;
    this.#child = this.report = undefined;
    this.#socketCount = this.#silentMs = 0;
    this.#endHandover("declined");
    this.#metrics.onProcessEnded();
    this.#endMeasuring();
    this.options.onChange();
  }
}

/** It fails only if the worker has died, which "close" then tells. */
function send(child: TiedChild, message: ToWorker, socket?: Socket): void {
  child.send(message, (socket && handleOf(socket)) as SendHandle, () => {});
}
