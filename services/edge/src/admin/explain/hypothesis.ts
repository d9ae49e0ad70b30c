import { createMessage, type Message, type QoS } from "@dunlin/protocol";
import { keys, type Hypothesis } from "@dunlin/wire";
import { sessionless } from "../../publish/publisher.ts";

/** A message as the broker's own decisions take it. It is never published. */
export interface Supposed {
  readonly tenant: string;
  readonly message: Message;
  readonly publisherSession: string;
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
