import { nextTurn } from "@dunlin/runtime";
import { type Intake, TOO_FAST } from "../intake.ts";
import type { Envelope, NearSide, Outcome } from "../kind.ts";
import { retry, TAKEN } from "../outcomes.ts";
import { type Connection, DENIED } from "./connection.ts";
import { disjoint } from "./subjects.ts";

/** NATS with no stream. A message is taken once the server has read it, whether or not anyone listens. */
export class PlainNats {
  readonly #denied = new Set<string>();

  constructor(
    private readonly connection: Connection,
    filters: readonly string[],
    intake: Intake,
    near: Pick<NearSide, "discard">,
  ) {
    const { client, translator, scope } = connection;
    connection.onDenied = (subject) => this.#denied.add(subject);
    for (const pattern of disjoint(filters.flatMap((each) => translator.patternsOf(each)))) {
      client.subscribe(pattern, {
        // The only error is a denial, which the connection reports.
        callback: (error, message) => {
          const arrival = error ? undefined : translator.arrivalOf(message);
          if (arrival === undefined) return;
          // Plain NATS cannot be asked to wait.
          if (intake.isFull) near.discard(TOO_FAST);
          else intake.add(arrival, arrival.payload.length, () => {});
        },
      });
    }
    const reportReady = (): void => connection.report("subscriptions", undefined);
    scope.spawn(client.flush().then(reportReady, () => {}));
  }

  async carry(envelopes: readonly Envelope[]): Promise<Outcome[]> {
    const { client, translator, scope } = this.connection;
    this.#denied.clear();
    const subjects = envelopes.map((each) => translator.subjectOf(each));
    const outcomes = envelopes.map((each, at) => this.connection.publish(each, subjects[at]));
    const flushed = client.flush().then(
      () => true,
      () => false,
    );
    if (!(await scope.race(flushed))) return [retry("the connection was closed")];
    // A denial comes before the answer to the flush, but the library passes it on later.
    await nextTurn(scope.clock);
    return outcomes.map(
      (outcome, at) => outcome ?? (this.#denied.has(subjects[at]!) ? DENIED : TAKEN),
    );
  }
}
