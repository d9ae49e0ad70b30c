import {
  createInbox,
  NoRespondersError,
  TimeoutError,
  type Msg,
  type MsgHdrs,
  type NatsConnection,
  type Subscription,
} from "@nats-io/transport-node";
import type { Scope } from "@dunlin/runtime";

const NO_RESPONDERS = 503;

/**
 * Request and reply, for the store's busy paths. The library's own builds an Error, with its stack
 * trace, for every request that succeeds. The caller bounds how many are pending.
 */
export class Requests {
  private readonly prefix = `${createInbox()}.`;
  /** By the subject of the reply. */
  private readonly pending = new Map<string, (outcome: Msg | Error) => void>();
  private replies: Subscription | undefined;
  private count = 0;

  constructor(
    private readonly connection: NatsConnection,
    private readonly timeoutMs: number,
    scope: Scope,
  ) {
    scope.onEnd(() => this.failAll(scope.signal.reason as Error));
  }

  send(subject: string, body: Uint8Array, headers?: MsgHdrs): Promise<Msg> {
    return new Promise((resolve, reject) => {
      this.replies ??= this.subscribe();
      const reply = this.prefix + this.count++;
      this.connection.publish(subject, body, { reply, headers });
      const timer = setTimeout(() => settle(new TimeoutError()), this.timeoutMs);
      const settle = (outcome: Msg | Error): void => {
        clearTimeout(timer);
        this.pending.delete(reply);
        if (outcome instanceof Error) reject(outcome);
        else if (outcome.headers?.code === NO_RESPONDERS) reject(new NoRespondersError(subject));
        else resolve(outcome);
      };
      this.pending.set(reply, settle);
    });
  }

  private subscribe(): Subscription {
    return this.connection.subscribe(`${this.prefix}*`, {
      callback: (error, message) => {
        if (error === null) return this.pending.get(message.subject)?.(message);
        this.replies = undefined; // the server has ended it
        this.failAll(error);
      },
    });
  }

  private failAll(error: Error): void {
    for (const settle of this.pending.values()) settle(error);
  }
}
