import { createInbox, type Msg } from "@nats-io/transport-node";
import type { Envelope, Outcome } from "../kind.ts";
import { refused, retry, TAKEN } from "../outcomes.ts";
import { type Connection, DENIED } from "./connection.ts";

const SWEEP_MS = 1000;
const SWEEPS_MAX = 10;
const NO_RESPONDERS = 503;
/** JetStream's codes for a message, and for its headers, over the stream's limit. */
const TOO_LARGE = new Set([10054, 10097]);

/** Nothing answered: there is no stream for the subject, or it has no leader. */
export const UNANSWERED = retry("the stream does not answer");

interface Unanswered {
  readonly subject: string;
  readonly sweep: number;
  readonly resolve: (outcome: Outcome) => void;
}

interface PubAck {
  readonly stream?: string;
  readonly seq?: number;
  readonly error?: { readonly err_code?: number; readonly description?: string };
}

/** JetStream publishes, which share one subscription for their answers and one timer. */
export class StreamWriter {
  readonly #inbox = `${createInbox()}.`;
  readonly #unanswered = new Map<number, Unanswered>();
  #lastNumber = 0;
  #sweep = 0;

  constructor(private readonly connection: Connection) {
    const { client, scope } = connection;
    client.subscribe(`${this.#inbox}*`, {
      callback: (error, answer) => {
        const outcome = error ? undefined : outcomeOf(answer);
        if (outcome) this.#settle(Number(answer.subject.slice(this.#inbox.length)), outcome);
      },
    });
    connection.onDenied = (denied) => this.#settleAll(({ subject }) => subject === denied, DENIED);
    scope.every(SWEEP_MS, () => {
      const oldest = ++this.#sweep - SWEEPS_MAX;
      this.#settleAll(({ sweep }) => sweep < oldest, UNANSWERED);
    });
    scope.onEnd(() => this.#settleAll(() => true, retry("the connection was closed")));
  }

  write(envelope: Envelope, subject: string): Promise<Outcome> {
    return new Promise((resolve) => {
      const number = ++this.#lastNumber;
      const failure = this.connection.publish(envelope, subject, this.#inbox + number);
      if (failure) resolve(failure);
      else this.#unanswered.set(number, { subject, sweep: this.#sweep, resolve });
    });
  }

  #settle(number: number, outcome: Outcome): void {
    this.#unanswered.get(number)?.resolve(outcome);
    this.#unanswered.delete(number);
  }

  #settleAll(isChosen: (each: Unanswered) => boolean, outcome: Outcome): void {
    for (const [number, each] of this.#unanswered)
      if (isChosen(each)) this.#settle(number, outcome);
  }
}

/** Undefined for the reply of a plain subscriber, which may listen to the same subject. */
function outcomeOf(answer: Msg): Outcome | undefined {
  if (answer.data.length === 0)
    return answer.headers?.code === NO_RESPONDERS ? UNANSWERED : undefined;
  let ack: PubAck | null;
  try {
    ack = answer.json();
  } catch {
    return undefined;
  }
  if (typeof ack?.stream !== "string" || typeof ack.seq !== "number") return undefined;
  if (ack.error === undefined) {
    // A 2.10 cluster calls the resend of a rejected message a duplicate of sequence 0.
    return ack.seq > 0 ? TAKEN : retry(`the stream ${ack.stream} has not stored it`);
  }
  const { err_code: code = 0, description = "" } = ack.error;
  const reason = `the stream ${ack.stream} says: ${description}`;
  return TOO_LARGE.has(code) || /too? large/.test(description) ? refused(reason) : retry(reason);
}
