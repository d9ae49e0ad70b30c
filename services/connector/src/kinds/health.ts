import { deferred, type Scope } from "@dunlin/runtime";
import type { FarStatus } from "./kind.ts";

const RECONNECT_MS_MIN = 100;
const RECONNECT_MS_MAX = 5000;

/** A far side's status. It logs each change, and not each failure. */
export class Health implements FarStatus {
  state: FarStatus["state"] = "connecting";
  lastError: FarStatus["lastError"];
  readonly #known = deferred();

  constructor(private readonly scope: Scope) {
    scope.onEnd(this.#known.resolve);
  }

  /** Resolves when the first attempt to connect has ended, either way. */
  get known(): Promise<void> {
    return this.#known.promise;
  }

  /** Why nothing can be sent while there is no connection. */
  get reason(): string {
    return this.lastError?.message ?? "not connected yet";
  }

  connected(): void {
    if (this.state !== "connected") this.scope.log.info("connected to the far side");
    this.state = "connected";
    this.#known.resolve();
  }

  failed(state: "waiting" | "down", message: string): void {
    if (this.scope.isOver) return;
    if (state !== this.state) {
      const what = state === "down" ? "the far side is down" : "waiting for the far side";
      this.scope.log.warn({ cause: message }, what);
    }
    this.state = state;
    this.lastError = { message, atMs: this.scope.clock.nowMs() };
    this.#known.resolve();
  }
}

/** Makes one connection after another until the scope ends. Each lasts until `connect` rejects. */
export async function stayConnected(
  scope: Scope,
  health: Health,
  connect: () => Promise<never>,
): Promise<void> {
  for (let pauseMs = RECONNECT_MS_MIN; ; pauseMs = Math.min(pauseMs * 2, RECONNECT_MS_MAX)) {
    const startMs = scope.clock.monotonicMs();
    await connect().catch((error: unknown) => health.failed("down", describe(error)));
    if (scope.clock.monotonicMs() - startMs > RECONNECT_MS_MAX) pauseMs = RECONNECT_MS_MIN;
    await scope.sleep(pauseMs);
  }
}

export function describe(error: unknown): string {
  if (!(error instanceof Error)) return "the connection was closed";
  // OpenSSL's message is a path and a line number around its reason.
  const { reason, code } = error as { reason?: string; code?: string };
  // The failure of a host with several addresses has a code and no message.
  return reason ?? (error.message || String(code));
}
