import { propertiesOf, type Message } from "@dunlin/protocol";
import type { Stamp } from "@dunlin/wire";
import type { Envelope } from "../kinds/kind.ts";

/** W3C Trace Context. A publisher's own is passed on in a header, so it must be nothing else. */
const TRACEPARENT = /^(?!ff)[\da-f]{2}-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}$/;

/** `traceparent` is that of our own span, if the message's trace is exported. */
export function envelopeOf(
  message: Message,
  { id, tenant, clientId, user, atMs }: Stamp,
  traceparent: string | undefined,
  nowMs: number,
): Envelope {
  const { topic, qos, retain, payload, expiresAtMs } = message;
  const properties = propertiesOf(message);
  if (expiresAtMs !== 0) properties.messageExpiryInterval = Math.ceil((expiresAtMs - nowMs) / 1000);
  return {
    id,
    tenant,
    topic,
    clientId,
    user,
    timeMs: atMs,
    qos,
    retain,
    payload,
    properties,
    traceparent: traceparent ?? publishersTraceparent(message),
  };
}

function publishersTraceparent(message: Message): string | undefined {
  const given = message.userProperty("traceparent");
  return given !== undefined && TRACEPARENT.test(given) ? given : undefined;
}
