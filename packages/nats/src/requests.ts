import type { Scope } from "@dunlin/runtime";
import type { NatsClient, NatsHeaders, NatsMessage } from "./client.ts";

export const NO_RESPONDERS = 503;

export class NoResponders extends Error {}
/** Our user's permissions forbid the request. */
export class Denied extends Error {}

interface Pending {
  readonly subject: string;
  readonly settle: (outcome: NatsMessage | Error) => void;
}

/**
 * Request and reply. The library's own builds an Error, with its stack trace, for every request
 * that succeeds. The caller bounds how many are pending.
 */
export class Requests {
  private readonly prefix: string;
  /** By the subject of the reply. */
  private readonly pending = new Map<string, Pending>();
  private count = 0;

  constructor(
    private readonly client: NatsClient,
    private readonly scope: Scope,
  ) {
    this.prefix = `${this.newInbox()}.`;
    scope.onEnd(() => this.pending.forEach(({ settle }) => settle(scope.signal.reason as Error)));
  }

  send(
    subject: string,
    body: Uint8Array | undefined,
    timeoutMs: number,
    headers?: NatsHeaders,
  ): Promise<NatsMessage> {
    return new Promise((resolve, reject) => {
      const { client, scope, pending } = this;
      scope.signal.throwIfAborted();
      if (this.count === 0) {
        client.subscribe(`${this.prefix}*`, (answer) =>
          pending.get(answer.subject)?.settle(answer),
        );
      }
      const reply = this.prefix + this.count++;
      client.publish(subject, body, reply, headers);
      const timer = scope.clock.after(timeoutMs, () => settle(new Error("timeout")));
      const settle = (outcome: NatsMessage | Error): void => {
        timer.cancel();
        pending.delete(reply);
        if (outcome instanceof Error) reject(outcome);
        else if (outcome.status?.code !== NO_RESPONDERS) resolve(outcome);
        else reject(new NoResponders(`no responders: '${subject}'`));
      };
      pending.set(reply, { subject, settle });
    });
  }

  /** The server answers a denied request with no message, so it would wait for its time-out. */
  deny(subject: string): void {
    for (const each of this.pending.values()) {
      if (each.subject === subject) each.settle(new Denied(`denied: '${subject}'`));
    }
  }

  /** Opens an inbox for many replies. `onSilence` is also called if the scope ends first. */
  listen(
    silenceMsMax: number,
    onMessage: (message: NatsMessage) => void,
    onSilence: () => void,
  ): { inbox: string; close: () => void } {
    const { clock, signal } = this.scope;
    const inbox = this.newInbox();
    let heardAtMs = clock.monotonicMs();
    const unsubscribe = this.client.subscribe(inbox, (message) => {
      heardAtMs = clock.monotonicMs();
      onMessage(message);
    });
    const check = (): void => {
      const leftMs = Math.floor(heardAtMs + silenceMsMax - clock.monotonicMs());
      if (leftMs > 0) timer = clock.after(leftMs, check);
      else onSilence();
    };
    let timer = clock.after(silenceMsMax, check);
    signal.addEventListener("abort", onSilence);
    const close = (): void => {
      timer.cancel();
      signal.removeEventListener("abort", onSilence);
      unsubscribe();
    };
    return { inbox, close };
  }

  private newInbox(): string {
    return `_INBOX.${this.scope.random.hex(11)}`;
  }
}
