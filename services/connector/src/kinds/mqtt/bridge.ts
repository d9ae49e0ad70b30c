import { topicProblem } from "@dunlin/topic";
import type { MqttConfig } from "../../config/connector.ts";
import { stayConnected } from "../health.ts";
import { Intake, TOO_FAST } from "../intake.ts";
import type { Arrival, Envelope, NearSide, Outcome } from "../kind.ts";
import { LanedFarSide } from "../laned-far-side.ts";
import { retry } from "../outcomes.ts";
import { TopicMap } from "../topic-map.ts";
import { Client } from "./client.ts";
import { Crossings } from "./crossings.ts";
import { Dialer } from "./dialer.ts";
import { Echoes } from "./echoes.ts";
import { Sender } from "./sender.ts";
import type { Publish } from "./wire.ts";

const BATCH_MAX = 1000;
/** What waited on the far side has all come when nothing more has for this long. */
const QUIET_MS = 100;
const CATCH_UP_MS_MAX = 3000;
const RESUBSCRIBE_MS = 5000;

export class MqttBridge extends LanedFarSide {
  readonly #topics: TopicMap;
  readonly #intake: Intake;
  readonly #dialer: Dialer;
  readonly #sender: Sender;
  readonly #echoes: Echoes;
  readonly #crossings: Crossings;
  readonly #probeTopic: string;
  /** Set once it is subscribed, and ready to send. */
  #client: Client | undefined;
  #refusedFilters: readonly string[] | undefined;
  /** Whether the broker accepts a bridge's protocol level, and sends its messages back all the same. */
  #ignoresLevel: boolean | undefined;
  #receivedCount = 0;

  constructor(
    private readonly config: MqttConfig,
    private readonly near: NearSide,
  ) {
    super(near, { laneOf: () => 0, countMax: BATCH_MAX });
    const { scope } = this;
    this.#topics = new TopicMap(config);
    this.#intake = new Intake(near);
    this.#sender = new Sender(this.#topics);
    this.#echoes = new Echoes(near.clock);
    this.#crossings = new Crossings(scope, (arrival) => this.#publish(arrival, 0, () => {}));
    // No filter that starts with a wildcard matches it.
    this.#probeTopic = `$bridge/${config.name}/echo`;
    this.#dialer = new Dialer(config.version, (dialect, isTrial) => {
      scope.signal.throwIfAborted();
      return new Client(config, dialect, scope, (publish, client) => {
        if (!isTrial) this.#receive(publish, client);
      });
    });
    scope.spawn(stayConnected(scope, this.status, () => this.#connect()));
  }

  async close(): Promise<void> {
    this.scope.end();
    await this.#client?.ended.catch(() => {});
  }

  get #isTwoWay(): boolean {
    return this.config.in.length > 0 && this.config.out.length > 0;
  }

  async #connect(): Promise<never> {
    const client = await this.#dialer.dial();
    try {
      const isResumed = client.connack!.sessionPresent;
      this.#echoes.resume(isResumed);
      // In MQTT 3.1.1 each SUBSCRIBE brings all retained messages again.
      const all = this.config.in.map((filter) => this.#topics.filterToFar(filter));
      await this.#subscribe(client, (isResumed && this.#refusedFilters) || all);
      if (this.#isTwoWay) await this.#prepareToSend(client);
      this.#client = client;
      this.#report();
      while (this.#refusedFilters!.length > 0) {
        await Promise.race([client.scope.sleep(RESUBSCRIBE_MS), client.ended]);
        await this.#subscribe(client, this.#refusedFilters!);
        this.#report();
      }
    } catch {
      client.close();
    }
    return client.ended.finally(() => (this.#client = undefined));
  }

  async #subscribe(client: Client, filters: readonly string[]): Promise<void> {
    this.#refusedFilters = undefined;
    const refusedFilters: string[] = [];
    for (const filter of filters)
      if (!(await client.subscribe(filter))) refusedFilters.push(filter);
    this.#refusedFilters = refusedFilters;
  }

  #report(): void {
    const filters = this.#refusedFilters?.join(", ");
    if (filters) this.status.failed("waiting", `the broker refuses a subscription to ${filters}`);
    else this.status.connected();
  }

  async #prepareToSend(client: Client): Promise<void> {
    // What waited there is older than what we send now, and `Crossings` goes by the order of arrival.
    let count = -1;
    const isArriving = (): boolean => count !== (count = this.#receivedCount);
    await client.scope.waitWhile(isArriving, CATCH_UP_MS_MAX, QUIET_MS);
    if (client.dialect === "bridge" && this.#ignoresLevel === undefined) await this.#probe(client);
  }

  /** Sends one message to ourselves. It is tried once, since a broker may hang up on its topic. */
  async #probe(client: Client): Promise<void> {
    this.#ignoresLevel = false;
    const topic = this.#probeTopic;
    if (!(await client.subscribe(topic))) return;
    await client.publish({ topic, payload: "", qos: 1, retain: false });
    await client.scope.sleep(QUIET_MS);
    await client.unsubscribe(topic);
  }

  protected async carry(envelopes: readonly Envelope[]): Promise<Outcome[]> {
    await this.status.known;
    const client = this.#client;
    if (client === undefined || client.scope.isOver) return [retry(this.status.reason)];
    const isEchoed =
      client.dialect === "3.1.1" || (client.dialect === "bridge" && this.#ignoresLevel);
    const outcomes = await this.#sender.send(
      client,
      envelopes,
      isEchoed ? this.#echoes : undefined,
    );
    const last = outcomes.at(-1)!;
    if (last.kind === "retry")
      this.status.failed(client.scope.isOver ? "down" : "waiting", last.reason);
    else if (!client.scope.isOver) this.#report();
    for (const [at, { kind }] of outcomes.entries()) {
      if (kind === "taken" && envelopes[at]!.retain) this.#crossings.sent(envelopes[at]!);
    }
    return outcomes;
  }

  #receive(publish: Publish, client: Client): void {
    this.#receivedCount++;
    if (client.isPassingOver) {
      if (publish.qos === 0) this.near.discard(TOO_FAST);
      return;
    }
    const arrival = this.#arrivalOf(publish);
    if (arrival?.retain) this.#crossings.superseded(arrival);
    this.#publish(arrival, publish.size, () => client.acknowledge(publish));
    if (this.#intake.isFull) client.holdBack(this.#intake.drained());
  }

  #publish(arrival: Arrival | undefined, bytes: number, acknowledge: () => void): void {
    const mayCross = this.#isTwoWay && arrival?.retain;
    if (mayCross) this.#crossings.arrived(arrival);
    this.#intake.add(arrival, bytes, () => {
      if (mayCross) this.#crossings.arrived(arrival);
      acknowledge();
    });
  }

  #arrivalOf({ topic, payload, qos, retain, properties }: Publish): Arrival | undefined {
    if (topic === this.#probeTopic) this.#ignoresLevel = true;
    if (this.#echoes.take(topic, payload)) return undefined;
    const problem = topicProblem(topic, Infinity);
    if (problem !== undefined) this.near.discard(problem);
    // The session may still have a filter that has since left `in`.
    const place = this.#topics.toNear(topic);
    if (place === undefined) return undefined;
    const traceparent = properties.userProperties?.find(([name]) => name === "traceparent")?.[1];
    return { payload, qos, retain, properties, traceparent, ...place };
  }
}
