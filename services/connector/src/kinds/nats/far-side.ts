import { Scope } from "@dunlin/runtime";
import type { NatsConfig } from "../../config/connector.ts";
import { Health, stayConnected } from "../health.ts";
import { Intake } from "../intake.ts";
import type { Envelope, FarSide, NearSide, Outcome } from "../kind.ts";
import { type Carrier, Lanes, publisherOf } from "../lanes.ts";
import { retry } from "../outcomes.ts";
import { Connection } from "./connection.ts";
import { JetStream } from "./jetstream.ts";
import { PlainNats } from "./plain.ts";
import { Translator } from "./translator.ts";

const PLAIN_BATCH_MAX = 2000;

export class NatsFarSide implements FarSide {
  readonly status: Health;
  readonly #scope: Scope;
  readonly #intake: Intake;
  readonly #lanes: Lanes;
  #connection: Connection | undefined;
  #transport: Pick<Carrier, "carry"> | undefined;

  constructor(
    private readonly config: NatsConfig,
    private readonly near: NearSide,
  ) {
    this.#scope = new Scope(near);
    this.status = new Health(this.#scope);
    this.#intake = new Intake(near);
    this.#lanes = new Lanes({
      // Plain NATS loses nothing from the middle of a connection, so one lane can be pipelined.
      laneOf: config.jetstream ? publisherOf : () => 0,
      countMax: config.jetstream ? 1 : PLAIN_BATCH_MAX,
      carry: (envelopes) => this.#transport?.carry(envelopes) ?? this.#carryLater(envelopes),
    });
    this.#scope.spawn(stayConnected(this.#scope, this.status, () => this.#connect()));
  }

  send(envelopes: readonly Envelope[]): Promise<Outcome[]> {
    return this.#lanes.send(envelopes);
  }

  resume(): void {
    this.#lanes.resume();
  }

  async close(): Promise<void> {
    this.#scope.end();
    await this.#connection?.client.closed();
  }

  async #carryLater(envelopes: readonly Envelope[]): Promise<readonly Outcome[]> {
    await this.status.known;
    return this.#transport?.carry(envelopes) ?? [retry(this.status.reason)];
  }

  async #connect(): Promise<never> {
    const { config, near } = this;
    const translator = new Translator(config, near);
    const connection = await Connection.open(config, translator, this.status, this.#scope);
    this.#connection = connection;
    try {
      if (!this.#scope.isOver) {
        this.#transport = config.jetstream
          ? new JetStream(connection, config, this.#intake)
          : new PlainNats(connection, config.in, this.#intake, near);
      }
      return await connection.ended;
    } finally {
      this.#transport = undefined;
    }
  }
}
