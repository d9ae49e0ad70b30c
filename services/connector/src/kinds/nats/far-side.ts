import type { NatsConfig } from "../../config/connector.ts";
import { stayConnected } from "../health.ts";
import { Intake } from "../intake.ts";
import type { Envelope, NearSide, Outcome } from "../kind.ts";
import { LanedFarSide } from "../laned-far-side.ts";
import { type Carrier, publisherOf } from "../lanes.ts";
import { retry } from "../outcomes.ts";
import { Connection } from "./connection.ts";
import { JetStream } from "./jetstream.ts";
import { PlainNats } from "./plain.ts";
import { Translator } from "./translator.ts";

const PLAIN_BATCH_MAX = 2000;

export class NatsFarSide extends LanedFarSide {
  readonly #intake: Intake;
  #connection: Connection | undefined;
  #transport: Pick<Carrier, "carry"> | undefined;

  constructor(
    private readonly config: NatsConfig,
    private readonly near: NearSide,
  ) {
    super(near, {
      // Plain NATS loses nothing from the middle of a connection, so one lane can be pipelined.
      laneOf: config.jetstream ? publisherOf : () => 0,
      countMax: config.jetstream ? 1 : PLAIN_BATCH_MAX,
    });
    this.#intake = new Intake(near);
    this.scope.spawn(stayConnected(this.scope, this.status, () => this.#connect()));
  }

  async close(): Promise<void> {
    this.scope.end();
    await this.#connection?.client.closed();
  }

  protected carry(envelopes: readonly Envelope[]): Promise<readonly Outcome[]> {
    return this.#transport?.carry(envelopes) ?? this.#carryLater(envelopes);
  }

  async #carryLater(envelopes: readonly Envelope[]): Promise<readonly Outcome[]> {
    await this.status.known;
    return this.#transport?.carry(envelopes) ?? [retry(this.status.reason)];
  }

  async #connect(): Promise<never> {
    const { config, near } = this;
    const translator = new Translator(config, near);
    const connection = await Connection.open(config, translator, this.status, this.scope);
    this.#connection = connection;
    try {
      if (!this.scope.isOver) {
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
