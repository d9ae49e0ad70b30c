// What publishing shares, whether or not a connection is behind it.
import type { Message } from "@dunlin/protocol";
import { StoreRefusal } from "@dunlin/store";
import type { Sender } from "../observe/tracer.ts";
import type { Broker } from "../wiring.ts";

/** A session's key is already a hash. */
export function publisherHash(session: string): number {
  return Buffer.from(session, "base64url").readUInt32BE() >>> 2;
}

/** A message is stored before it is routed, so a racing subscriber gets one or the other (P7). */
export async function retain(
  { quota, store, drops, node }: Broker,
  sender: Sender,
  message: Message,
  write?: () => Promise<void>,
): Promise<void> {
  const span =
    message.trace === undefined ? undefined : node.spans.begin(message.trace, "retain", "client");
  try {
    if (write !== undefined) return await write();
    if (quota.isFull && message.payloadSize > 0) throw new StoreRefusal("the store is full");
    await store.retained.put(sender.tenant, message);
  } catch (error) {
    span?.end("store_full");
    // At QoS 0 nobody can be told, and those who are listening may as well have it.
    if (message.qos > 0 || !(error instanceof StoreRefusal)) throw error;
    drops.count("retained_store_full", sender);
  } finally {
    span?.end();
  }
}
