import { isUtf8 } from "node:buffer";
import { createHmac, hash } from "node:crypto";
import type { Envelope } from "../kind.ts";

/** Many binary payloads are valid UTF-8 by chance, and a NUL is refused by some databases. */
const NOT_TEXT = /(?![\t\n\r])\p{Control}/u;

/** One message of a request, in JSON. */
export function messageJson(envelope: Envelope, topic: string): string {
  const { id, tenant, clientId, user, qos, retain, payload, properties, traceparent } = envelope;
  const text = isUtf8(payload) ? payload.toString() : undefined;
  const isText = text !== undefined && !NOT_TEXT.test(text);
  const { payloadFormatIndicator: format, userProperties } = properties;
  return JSON.stringify({
    id,
    time: new Date(envelope.timeMs).toISOString(),
    tenant,
    topic,
    clientId: clientId || null,
    user: user ?? null,
    qos,
    retain,
    encoding: isText ? "utf8" : "base64",
    payload: isText ? text : payload.toString("base64"),
    properties: {
      payloadFormatIndicator: format === undefined ? undefined : Number(format),
      messageExpiryInterval: properties.messageExpiryInterval,
      contentType: properties.contentType,
      responseTopic: properties.responseTopic,
      correlationData: properties.correlationData?.toString("base64"),
      userProperties: userProperties?.length ? userProperties : undefined,
    },
    traceparent,
  });
}

export function bodyOf(messages: readonly string[]): Buffer {
  return Buffer.from(`{"messages":[${messages.join()}]}`);
}

/** The headers of Standard Webhooks. The id is the same whenever the same messages go together. */
export function webhookHeaders(
  ids: readonly string[],
  body: Buffer,
  keys: readonly Buffer[],
  nowMs: number,
): Record<string, string> {
  const id = `msg_${hash("sha256", ids.join(), "hex").slice(0, 32)}`;
  const timestamp = String(Math.floor(nowMs / 1000));
  const sign = (key: Buffer): string =>
    `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body).digest("base64")}`;
  return {
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    ...(keys.length > 0 && { "webhook-signature": keys.map(sign).join(" ") }),
  };
}
