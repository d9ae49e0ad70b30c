import { Refusal, type views } from "@dunlin/admin";
import type { Message } from "@dunlin/protocol";
import { keys, type CallRequest } from "@dunlin/wire";
import type { Broker } from "../wiring.ts";
import { viewOf } from "./messages.ts";
import { askMatcher } from "./peers.ts";

/** A page ends once it has fetched this much. */
const PAGE_BYTES = 4 * 1024 * 1024;

export async function listRetained(
  broker: Broker,
  request: CallRequest<"pageRetained">,
  payloadBytesMax: number,
): Promise<views.Page<views.Message>> {
  const page = await askMatcher(broker, "pageRetained", request);
  let bytesSoFar = 0;
  const wanted = page.items.filter(([, bytes]) => (bytesSoFar += bytes) - bytes < PAGE_BYTES);
  const messages = await Promise.all(
    wanted.map(([topic, bytes]) => fetchRetained(broker, request.tenant, topic, bytes)),
  );
  return {
    items: messages.flatMap((message) => (message ? viewOf(message, payloadBytesMax) : [])),
    next: wanted.length < page.items.length ? wanted.at(-1)![0] : page.next,
  };
}

export async function getRetained(broker: Broker, tenant: string, topic: string): Promise<Message> {
  const message = await fetchRetained(broker, tenant, topic, broker.streamLimits.packetBytesMax);
  if (message === undefined) throw new Refusal("missing", "This topic has no retained message.");
  return message;
}

async function fetchRetained(
  { store }: Broker,
  tenant: string,
  topic: string,
  expectedBytes: number,
): Promise<Message | undefined> {
  const entry = await store.retained.get(keys.retained(tenant, topic), expectedBytes);
  const message = entry?.value.message;
  return message?.payloadSize === 0 || message?.isExpired(Date.now()) ? undefined : message;
}
