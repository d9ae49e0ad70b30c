import { matches } from "@dunlin/topic";
import type { NatsConfig } from "../../config/connector.ts";
import type { Intake } from "../intake.ts";
import type { Envelope, Outcome } from "../kind.ts";
import { refused, retry } from "../outcomes.ts";
import { NO_TOPIC_LEFT } from "../topic-map.ts";
import type { Connection } from "./connection.ts";
import { StreamReader } from "./stream-reader.ts";
import { StreamWriter, UNANSWERED } from "./stream-writer.ts";
import { Streams } from "./streams.ts";
import { disjoint } from "./subjects.ts";

const SURVEY_MS = 10_000;
const SURVEY_WHILE_WAITING_MS = 500;

/** Both ways through the user's streams, which it finds and never makes. */
export class JetStream {
  readonly #streams: Streams;
  readonly #writer: StreamWriter;
  readonly #readers = new Map<string, StreamReader>();
  #isFailing = false;

  constructor(
    private readonly connection: Connection,
    private readonly config: NatsConfig,
    private readonly intake: Intake,
  ) {
    this.#streams = new Streams(connection, config.jetstreamDomain);
    this.#writer = new StreamWriter(connection);
    connection.scope.spawn(this.#survey());
  }

  /** One message, since the one behind it could be stored though this one fails. */
  async carry([envelope]: readonly Envelope[]): Promise<Outcome[]> {
    const subject = this.connection.translator.subjectOf(envelope!);
    if (subject === undefined) return [refused(NO_TOPIC_LEFT)];
    // With no stream, a plain subscriber would get the message at each attempt.
    const obstacle = this.#hasStream(subject) ? undefined : await this.#lookUp(envelope!, subject);
    if (obstacle) return [obstacle];

    const outcome = await this.#writer.write(envelope!, subject);
    if (outcome === UNANSWERED) await this.#streams.refresh();
    if (outcome.kind === "retry" || this.#isFailing) {
      this.#isFailing = outcome.kind === "retry";
      this.connection.report("writing", outcome.kind === "retry" ? outcome.reason : undefined);
    }
    return [outcome];
  }

  #hasStream(subject: string): boolean {
    return !this.#streams.mayList || this.#streams.holds(subject);
  }

  async #lookUp({ topic }: Envelope, subject: string): Promise<Outcome | undefined> {
    await this.#streams.refresh();
    if (this.#hasStream(subject)) return undefined;
    if (this.#streams.problem !== undefined) return retry(this.#streams.problem);
    // A stream for "fleet.>" is meant for "fleet/#". The one topic "fleet" must not hold up the rest.
    const filters = this.config.out.filter((filter) => matches(filter, topic));
    const isStray = filters.length === 0 || this.#uncovered(filters).length < filters.length;
    return (isStray ? refused : retry)(`no stream covers ${subject}`);
  }

  /** The main pattern of each filter that no stream has any part of. */
  #uncovered(filters: readonly string[]): string[] {
    return filters
      .map((filter) => this.connection.translator.patternsOf(filter))
      .filter((patterns) => this.#streams.holding(patterns).length === 0)
      .map(([pattern]) => pattern!);
  }

  async #survey(): Promise<void> {
    const { connection, config } = this;
    for (;;) {
      await this.#streams.refresh();
      connection.scope.signal.throwIfAborted();
      const { mayList, problem } = this.#streams;
      const uncovered = new Set(this.#uncovered([...(mayList ? config.out : []), ...config.in]));
      const missing = `no stream covers ${[...uncovered].join(", ")} yet`;
      connection.report("streams", uncovered.size === 0 ? undefined : (problem ?? missing));
      this.#adjustReaders();
      await connection.scope.sleep(uncovered.size === 0 ? SURVEY_MS : SURVEY_WHILE_WAITING_MS);
    }
  }

  #adjustReaders(): void {
    const { connection, config, intake } = this;
    const patterns = disjoint(config.in.flatMap((each) => connection.translator.patternsOf(each)));
    const wanted = new Set<string>();
    for (const { name } of this.#streams.holding(patterns)) {
      wanted.add(name);
      if (this.#readers.has(name)) continue;
      const reader = new StreamReader(connection, intake, config, name, patterns);
      this.#readers.set(name, reader);
      connection.scope.spawn(reader.run());
    }
    for (const [name, reader] of this.#readers) {
      if (wanted.has(name)) continue;
      reader.isStopped = true;
      this.#readers.delete(name);
    }
  }
}
