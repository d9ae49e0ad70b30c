import { Refusal } from "@dunlin/admin";
import { createMessage, Publish5Writer, type Message, type QoS } from "@dunlin/protocol";
import { topicProblem } from "@dunlin/topic";
import { keys, type Hypothesis } from "@dunlin/wire";
import type { EdgeLimits } from "../../options.ts";
import { sessionless } from "../../publish/publisher.ts";

/** A message as the broker's own decisions take it. It is never published. */
export interface Supposed {
  readonly tenant: string;
  readonly message: Message;
  readonly publisherSession: string;
}

/** Refuses a message that would end its publisher's connection. */
export function supposeWithin(
  { topicLevelsMax, packetBytesMax }: Pick<EdgeLimits, "topicLevelsMax" | "packetBytesMax">,
  hypothesis: Hypothesis,
): Supposed {
  const problem = topicProblem(hypothesis.topic, topicLevelsMax);
  if (problem !== undefined)
    throw new Refusal("invalid", `The message would be refused: ${problem}.`);
  const supposed = hypothesis.payloadBytes <= packetBytesMax && suppose(hypothesis);
  const writer = new Publish5Writer(packetBytesMax, 0);
  if (supposed && writer.fits(supposed.message, hypothesis.qos, [])) return supposed;
  throw new Refusal(
    "too-large",
    `The message would be refused: its packet is over ${packetBytesMax} bytes.`,
  );
}

export function suppose({ tenant, topic, qos, payloadBytes, from }: Hypothesis): Supposed {
  const payload = Buffer.alloc(payloadBytes);
  return {
    tenant,
    message: createMessage({ topic, payload, qos: qos as QoS, retain: false }, 0),
    publisherSession:
      from === undefined ? sessionless(tenant).sessionKey : keys.session(tenant, from),
  };
}
