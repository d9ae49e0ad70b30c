import type { Server } from "node:net";
import { isDeepStrictEqual } from "node:util";
import { acceptHandle, type Handle } from "@dunlin/edge";
import type { Listen } from "@dunlin/runtime";
import type { Health, MetricFamily } from "@dunlin/telemetry";
import type { MemberId } from "@dunlin/wire";
import type { PortSetting } from "../settings/layout.ts";
import {
  HEARTBEAT_MS,
  WORKER_VARIABLE,
  type Answers,
  type Heritage,
  type Outcome,
  type Report,
  type ToParent,
  type ToWorker,
} from "./messages.ts";

const POLL_MS = 100;

/** The worker itself, as its parent is told of it. */
export interface Reported {
  /** Aborts when it begins to stop. */
  readonly signal: AbortSignal;
  health(): Health;
  metrics(): MetricFamily[];
  memberId(): MemberId | undefined;
}

/** Undefined unless this process is a worker. */
export function findParent(): ParentLink | undefined {
  const heritage = process.env[WORKER_VARIABLE];
  return heritage === undefined ? undefined : new ParentLink(JSON.parse(heritage) as Heritage);
}

/** A worker's end of the channel: it takes connections, says how it is, and asks about the whole. */
export class ParentLink {
  readonly ownToken: string | undefined;
  readonly #servers = new Map<PortSetting, Server>();
  readonly #questions = new Map<number, (answer: never) => void>();
  #questionCount = 0;
  #socketCount = 0;
  #self: Reported | undefined;
  #last: { readonly report: Report; readonly atMs: number } | undefined;

  constructor({ ownToken }: Heritage) {
    this.ownToken = ownToken;
  }

  /** Binds nothing: the parent has the port, and the worker's settings give its number. */
  readonly listen: Listen = (server, _host, port, settingName) => {
    const setting = settingName as PortSetting;
    this.#servers.set(setting, server);
    server.once("close", () => {
      this.#servers.delete(setting);
      this.#report();
    });
    // An HTTP server enforces its timeouts only from this event.
    server.emit("listening");
    return Promise.resolve(port);
  };

  /** Until this is called, the parent sends nothing. */
  start(self: Reported): void {
    this.#self = self;
    process.on("message", (message, handle) =>
      this.#receive(message as ToWorker, handle as Handle | undefined),
    );
    self.signal.addEventListener("abort", () => this.#report());
    setInterval(() => this.#report(), POLL_MS).unref();
    this.#report();
  }

  health(): Promise<Health> {
    // Or this worker could call itself ready for a moment after it has ceased to be.
    this.#report();
    return this.#ask("health");
  }

  metrics(): Promise<MetricFamily[]> {
    return this.#ask("metrics");
  }

  /** Needs no time-out: the parent always answers, and a worker ends with its parent. */
  #ask<Question extends keyof Answers>(question: Question): Promise<Answers[Question]> {
    const id = this.#questionCount++;
    send({ kind: "question", id, question });
    return new Promise((resolve) => this.#questions.set(id, resolve));
  }

  #receive(message: ToWorker, handle: Handle | undefined): void {
    switch (message.kind) {
      case "connection":
        return this.#take(message.id, message.port, handle);
      case "measure":
        return send({ kind: "measured", metrics: this.#self!.metrics() });
      case "answer":
        this.#questions.get(message.id)?.(message.answer as never);
        this.#questions.delete(message.id);
    }
  }

  #take(id: number, port: PortSetting, handle: Handle | undefined): void {
    const receipt = (outcome: Outcome): ToParent => ({
      kind: "receipt",
      id,
      outcome,
      socketCount: this.#socketCount,
    });
    if (handle === undefined) return send(receipt("lost"));
    const server = this.#servers.get(port);
    if (server === undefined) {
      handle.close();
      return send(receipt("declined"));
    }
    const weight = port === "admin-port" ? 0 : 1;
    this.#socketCount += weight;
    // Nothing is read until the receipt is on its way. So if none comes, another worker can take over.
    send(receipt("taken"), () => {
      acceptHandle(server, handle).once("close", () => (this.#socketCount -= weight));
    });
  }

  #report(): void {
    if (this.#self === undefined) return;
    const report: Report = {
      ...this.#self.health(),
      isStopping: this.#self.signal.aborted,
      ports: [...this.#servers.keys()],
      socketCount: this.#socketCount,
      memberId: this.#self.memberId(),
    };
    const atMs = performance.now();
    const last = this.#last;
    if (last && atMs - last.atMs < HEARTBEAT_MS && isDeepStrictEqual(last.report, report)) return;
    this.#last = { report, atMs };
    send({ kind: "report", report });
  }
}

/** It fails only once the parent has died, and this process is then about to be killed. */
function send(message: ToParent, onSent = (): void => {}): void {
  process.send!(message, onSent);
}
