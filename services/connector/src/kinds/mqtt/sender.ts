import { isFailure, ReasonCode, reasonName } from "@dunlin/protocol";
import { isBrokerTopic, topicProblem } from "@dunlin/topic";
import type { IPublishPacket } from "mqtt-packet";
import { describe } from "../health.ts";
import type { Envelope, Outcome } from "../kind.ts";
import { refused, retry, TAKEN } from "../outcomes.ts";
import type { TopicMap } from "../topic-map.ts";
import { type Client, HangUp } from "./client.ts";
import type { Echoes } from "./echoes.ts";

/** A broker that hangs up this often on one message, sent alone, will never take it. */
const HANG_UPS_MAX = 3;
const FINAL_CODES: readonly number[] = [
  ReasonCode.NotAuthorized,
  ReasonCode.TopicNameInvalid,
  ReasonCode.PacketTooLarge,
  ReasonCode.PayloadFormatInvalid,
];
const OWN_PROPERTY = /^dunlin-(id|time|tenant|client-id|user)$/i;

/** Publishes to the far broker, through one connection after another. */
export class Sender {
  /** The ids of messages that were in flight when the broker hung up, and how often each was alone. */
  readonly #suspects = new Map<string, number>();

  constructor(private readonly topics: TopicMap) {}

  /** `echoes` is given if the broker sends our own messages back. */
  async send(client: Client, envelopes: readonly Envelope[], echoes?: Echoes): Promise<Outcome[]> {
    if (this.#suspects.has(envelopes[0]!.id))
      return [await this.#publishAlone(client, envelopes[0]!, echoes)];

    const outcomes: Outcome[] = [];
    let failure: Outcome | undefined;
    let next = 0;
    const sendInTurn = async (): Promise<void> => {
      while (next < envelopes.length && failure === undefined) {
        const at = next++;
        outcomes[at] = await this.#publish(client, envelopes[at]!, echoes).catch(
          (error: unknown) => {
            if (error instanceof HangUp) this.#suspects.set(envelopes[at]!.id, 0);
            return retry(describe(error));
          },
        );
        if (outcomes[at].kind === "retry") failure ??= outcomes[at];
      }
    };
    this.#suspects.clear();
    await Promise.all(
      Array.from({ length: Math.min(client.window, envelopes.length) }, sendInTurn),
    );
    // With no PUBACK to wait for, a backlog would otherwise pile up in the socket's buffer.
    if (client.qosMax === 0 || envelopes.at(-1)!.qos === 0) await client.ping().catch(() => {});
    // What followed a failure is sent again behind it, even if it was taken, so that the newest is last.
    const failedAt = outcomes.findIndex(({ kind }) => kind === "retry");
    return failedAt < 0 ? outcomes : outcomes.slice(0, failedAt + 1);
  }

  /** MQTT 3.1.1 can refuse a message only by hanging up. */
  async #publishAlone(client: Client, envelope: Envelope, echoes?: Echoes): Promise<Outcome> {
    let hasAnsweredPing = false;
    try {
      await client.ping();
      hasAnsweredPing = true;
      const outcome = await this.#publish(client, envelope, echoes);
      this.#suspects.delete(envelope.id);
      return outcome;
    } catch (error) {
      const count =
        this.#suspects.get(envelope.id)! + Number(hasAnsweredPing && error instanceof HangUp);
      this.#suspects.set(envelope.id, count);
      if (count < HANG_UPS_MAX) return retry(describe(error));
      this.#suspects.delete(envelope.id);
      return refused(`each time that it was sent, ${describe(error)}`);
    }
  }

  async #publish(client: Client, envelope: Envelope, echoes?: Echoes): Promise<Outcome> {
    const { payload, retain } = envelope;
    const topic = this.topics.toFar(envelope.tenant, envelope.topic);
    const isForged = topic !== envelope.topic && isBrokerTopic(topic);
    const problem = isForged ? "the topic is the broker's own" : topicProblem(topic, Infinity);
    if (problem !== undefined) return refused(`on the far side, ${problem}`);

    const comesBack = echoes !== undefined && this.topics.toNear(topic) !== undefined;
    if (comesBack) echoes.expect(topic, payload);
    const properties = client.dialect === "5" ? propertiesOf(envelope) : undefined;
    const qos = envelope.qos === 0 ? 0 : 1;
    const code = await client
      .publish({ topic, payload, qos, retain, properties })
      .catch((error) => {
        // It may not have arrived. An echo is a smaller harm than a real message taken for one.
        if (comesBack) echoes.take(topic, payload);
        throw error;
      });
    if (!isFailure(code)) return TAKEN;
    const reason = `the broker answered ${reasonName(code)}`;
    return FINAL_CODES.includes(code) ? refused(reason) : retry(reason);
  }
}

function propertiesOf(envelope: Envelope): IPublishPacket["properties"] {
  const { payloadFormatIndicator: format, userProperties = [], ...rest } = envelope.properties;
  const { traceparent } = envelope;
  const isReplaced = (name: string): boolean =>
    OWN_PROPERTY.test(name) || (name === "traceparent" && traceparent !== undefined);
  const pairs = [
    ...userProperties.filter(([name]) => !isReplaced(name)),
    ...Object.entries({
      traceparent,
      "dunlin-id": envelope.id,
      "dunlin-time": new Date(envelope.timeMs).toISOString(),
      "dunlin-tenant": envelope.tenant,
      "dunlin-client-id": envelope.clientId || undefined,
      "dunlin-user": envelope.user,
    }).filter(([, value]) => value !== undefined),
  ];
  return {
    ...rest,
    payloadFormatIndicator: format === undefined ? undefined : Boolean(format),
    // The library writes a list of objects in order, though its types have only one object.
    userProperties: pairs.map(([name, value]) => ({ [name]: value })) as never,
  };
}
