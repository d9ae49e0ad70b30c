import type { Transport } from "@dunlin/cluster";
import { deferred, type Deferred, type Scope, type Timer } from "@dunlin/runtime";
import type { Log } from "@dunlin/store";
import { decodePause, subjects } from "@dunlin/wire";

/** Holds this matcher's records back for a moment, so that a backup sees every journal at one instant. */
export class WritePause {
  private over: Deferred<void> | undefined;
  private timer: Timer | undefined;

  constructor(scope: Scope, transport: Pick<Transport, "subscribe">) {
    transport.subscribe(subjects.pauseWrites, (bytes) => {
      const ms = decodePause(bytes);
      this.timer?.cancel();
      if (ms === 0) return this.end();
      this.over ??= deferred();
      this.timer = scope.after(ms, () => this.end());
    });
  }

  /** The same log, with appends that wait out a pause. */
  around(log: Log): Log {
    const append: Log["append"] = (...args) =>
      this.over?.promise.then(() => log.append(...args)) ?? log.append(...args);
    return Object.assign(Object.create(log) as Log, { append });
  }

  private end(): void {
    this.over?.resolve();
    this.over = undefined;
  }
}
