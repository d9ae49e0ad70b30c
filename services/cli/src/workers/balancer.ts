import type { Socket } from "node:net";
import { Queue, type Clock, type Timer } from "@dunlin/runtime";
import type { PortSetting } from "../settings/layout.ts";

/** How long a connection waits for the best worker, before any free one that is as fit will do. */
export const PATIENCE_MS = 1000;
/** Nobody waits for a worker that has taken this long over one connection. */
export const SLOW_MS = 250;
/** Clients have given up by then. */
export const WAIT_MS_MAX = 30_000;
const RETRY_MS = 50;

/** From best to worst. A worker is given connections only while none is fitter. */
const FITNESS = ["ready", "unready", "stopping", "stuck"] as const;

/** A worker, as the balancer sees it. */
export interface Taker {
  /** Undefined if it does not take that port's connections at all. */
  fitnessFor(port: PortSetting): (typeof FITNESS)[number] | undefined;
  /** Set while a connection is on its way to it. Node sends one at a time. */
  readonly busySinceMs: number | undefined;
  /** Calls `giveBack` if the connection is untouched, and another worker should have it. */
  give(port: PortSetting, socket: Socket, giveBack: () => void): void;
}

export interface BalancerOptions<T> {
  readonly clock: Clock;
  /** The worker for which this is lowest is preferred. Equals take turns. */
  readonly costOf: (taker: T) => number;
  readonly waitingMax: number;
  /** A connection was closed, since too many were waiting or it had waited too long. */
  readonly onOverflow: () => void;
}

interface Waiting {
  readonly port: PortSetting;
  readonly socket: Socket;
  readonly sinceMs: number;
}

/** Holds accepted connections, unread and in order, and chooses a worker for each. */
export class Balancer<T extends Taker> {
  readonly #waiting = new Queue<Waiting>();
  /** In the order of their turns. */
  readonly #takers = new Set<T>();
  #retry: Timer | undefined;
  #isClosed = false;

  constructor(private readonly options: BalancerOptions<T>) {}

  /** Until then, connections wait. */
  open(takers: readonly T[]): void {
    for (const taker of takers) this.#takers.add(taker);
    this.dispatch();
  }

  add(port: PortSetting, socket: Socket): void {
    const { clock, waitingMax } = this.options;
    if (this.#waiting.length >= waitingMax) return this.#turnAway(socket);
    this.#waiting.push({ port, socket, sinceMs: clock.monotonicMs() });
    this.dispatch();
  }

  /** Call it whenever a worker may have become able to take a connection. */
  dispatch(): void {
    const { clock } = this.options;
    const nowMs = clock.monotonicMs();
    for (let next; (next = this.#waiting.peek()); this.#waiting.shift()) {
      if (nowMs - next.sinceMs >= WAIT_MS_MAX) {
        this.#turnAway(next.socket);
        continue;
      }
      const taker = this.#choose(next, nowMs);
      if (taker === undefined) {
        this.#retry ??= clock.after(RETRY_MS, () => {
          this.#retry = undefined;
          this.dispatch();
        });
        return;
      }
      this.#takers.delete(taker);
      this.#takers.add(taker);
      taker.give(next.port, next.socket, this.#putBack.bind(this, next));
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const { socket } of this.#waiting.takeAll()) socket.destroy();
  }

  /** Undefined if the connection should wait. */
  #choose({ port, sinceMs }: Waiting, nowMs: number): T | undefined {
    const takers = [...this.#takers];
    const best = FITNESS.find((each) => takers.some((taker) => taker.fitnessFor(port) === each));
    if (best === undefined) return undefined;
    const isWorthWaitingFor = ({ busySinceMs }: T): boolean =>
      busySinceMs === undefined || (nowMs - sinceMs < PATIENCE_MS && nowMs - busySinceMs < SLOW_MS);
    const { costOf } = this.options;
    const [chosen] = takers
      .filter((taker) => taker.fitnessFor(port) === best && isWorthWaitingFor(taker))
      .sort((one, other) => costOf(one) - costOf(other));
    return chosen?.busySinceMs === undefined ? chosen : undefined;
  }

  #putBack(waiting: Waiting): void {
    if (this.#isClosed) waiting.socket.destroy();
    else this.#waiting.insert(waiting, (other) => other.sinceMs > waiting.sinceMs);
  }

  #turnAway(socket: Socket): void {
    socket.destroy();
    this.options.onOverflow();
  }
}
