// Messages as JSON, and back.
import { isUtf8 } from "node:buffer";
import { Refusal, type views } from "@dunlin/admin";
import { createMessage, propertiesOf, ProtocolError, type Message } from "@dunlin/protocol";
import { isBrokerTopic, topicProblem } from "@dunlin/topic";
import type { EdgeLimits } from "../options.ts";

const UTF8_BYTES_MAX = 4;
const SHORT_TEXT_MAX = 4096;

export function viewOf(message: Message, payloadBytesMax = Infinity): views.Message {
  const { topic, qos, retain, payload, payloadSize, expiresAtMs } = message;
  return {
    topic,
    ...encodePayload(payload, payloadBytesMax),
    payloadBytes: payloadSize,
    isTruncated: payloadSize > payloadBytesMax,
    qos,
    retain,
    properties: propertiesViewOf(message),
    expiresAtMs: expiresAtMs || undefined,
  };
}

function encodePayload(
  payload: Buffer,
  bytesMax: number,
): Pick<views.Message, "payload" | "encoding"> {
  const start = payload.subarray(0, bytesMax);
  // A cut may fall within a character.
  const slack = start.length < payload.length ? Math.min(UTF8_BYTES_MAX - 1, start.length) : 0;
  for (let end = start.length; end >= start.length - slack; end--) {
    if (!isUtf8(start.subarray(0, end))) continue;
    const text = start.toString("utf8", 0, end);
    if (!isMostlyEscapes(text)) return { payload: text, encoding: "utf8" };
  }
  return { payload: start.toString("base64"), encoding: "base64" };
}

/** JSON spends six bytes on a control character, so a megabyte of zeros would take six. */
function isMostlyEscapes(text: string): boolean {
  return text.length > SHORT_TEXT_MAX && JSON.stringify(text).length > 3 * text.length;
}

function propertiesViewOf(message: Message): views.MessageProperties {
  const { correlationData, ...rest } = propertiesOf(message);
  return correlationData ? { ...rest, correlationData: correlationData.toString("base64") } : rest;
}

/** Refuses what the broker would refuse from a client. */
export function messageOf(
  given: views.NewMessage,
  limits: Pick<EdgeLimits, "topicLevelsMax" | "packetBytesMax">,
  nowMs: number,
): Message {
  const { topic, encoding } = given;
  const refusal = (problem: string, kind: Refusal["kind"] = "invalid"): Refusal =>
    new Refusal(
      kind,
      `The message for ${JSON.stringify(topic.slice(0, 200))} is refused: ${problem}.`,
    );
  const problem = topicProblem(topic, limits.topicLevelsMax);
  if (problem !== undefined) throw refusal(problem);
  if (isBrokerTopic(topic)) throw refusal("the topic belongs to the broker");

  const correlation = given.properties.correlationData;
  const correlationData =
    correlation === undefined ? undefined : Buffer.from(correlation, "base64");
  const payload = Buffer.from(given.payload, encoding);
  const properties = { ...given.properties, correlationData };
  try {
    const message = createMessage({ ...given, payload, properties }, nowMs);
    if (message.size <= limits.packetBytesMax) return message;
    throw refusal(`it is over ${limits.packetBytesMax} bytes`, "too-large");
  } catch (error) {
    throw error instanceof ProtocolError ? refusal(error.message) : error;
  }
}
