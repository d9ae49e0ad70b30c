import { decodeMessage, ReasonCode } from "@dunlin/protocol";
import { StoreRefusal, type SessionRecord } from "@dunlin/store";
import { publishOnce } from "../publish/publisher.ts";
import { Rights } from "../tenants/rights.ts";
import type { Broker } from "../wiring.ts";

/** Resolves when every recipient has the will (P6). */
export async function publishWill(
  broker: Broker,
  session: string,
  { tenant, clientId, identity, will }: SessionRecord,
): Promise<void> {
  const { node, options, drops } = broker;
  const sender = { tenant, session, clientId };
  const message = decodeMessage(Buffer.from(will!.message, "base64")).restartedAt(Date.now());
  // It was allowed at CONNECT, but the rules may have changed since.
  const rights = new Rights(options.access, identity, clientId);
  if (!rights.mayPublish(message)) {
    broker.denials.logPublish(rights, message, "a will is void");
    return drops.count("not_authorized", sender);
  }
  const store = (): Promise<void> =>
    broker.store.retained
      .putWhileLeased(tenant, message, () => node.membership.whenLeased())
      .catch((error: unknown) => {
        if (!(error instanceof StoreRefusal)) throw error;
        drops.count("retained_store_full", sender);
      });

  let reason: ReasonCode;
  do reason = await publishOnce(broker, sender, message, { usesReserve: true, store });
  while (reason === ReasonCode.UnspecifiedError); // a group's dispatcher was lost
  if (reason === ReasonCode.QuotaExceeded) drops.count("will_refused", sender);
}
