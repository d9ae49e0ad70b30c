import {
  ReasonCode,
  type Subscribe,
  type SubscriptionRequest,
  type Unsubscribe,
} from "@dunlin/protocol";
import { allEnded } from "@dunlin/runtime";
import type { PipelineRequest } from "../publish/pipeline.ts";
import type { Session } from "../session/session.ts";
import type { Broker } from "../wiring.ts";
import type { Subscription } from "./subscriptions.ts";

const FILTER_BYTES = 1024;

interface Verdict {
  readonly reason: number;
  readonly replay?: { subscription: Subscription; revision: number };
}

export function subscribeRequest(
  broker: Broker,
  client: Session,
  packet: Subscribe,
): PipelineRequest {
  const { packetId, subscriptionId, requests } = packet;
  const run = async (): Promise<void> => {
    client.deliveries.holdForSuback();
    const judged = allEnded(
      requests.map((each) => subscribe(broker, client, each, subscriptionId)),
    );
    await client.inReplyOrder(judged, async (verdicts) => {
      const replays = verdicts.flatMap(({ replay }) => replay ?? []);
      if (replays.length > 0) await client.replay.add(replays);
      const reasons = verdicts.map(({ reason }) => reason);
      const isOverQuota = reasons.includes(ReasonCode.QuotaExceeded);
      client.outbox.suback(packetId, reasons, isOverQuota ? "too many subscriptions" : undefined);
      if (replays.length > 0) client.replay.start();
      client.deliveries.onSuback();
    });
  };
  return { bytes: bytesOf(requests.map(({ text }) => text)), run };
}

export function unsubscribeRequest(
  client: Session,
  { packetId, texts }: Unsubscribe,
): PipelineRequest {
  const run = (): Promise<void> =>
    client.inReplyOrder(
      allEnded(texts.map((text) => client.subscriptions.remove(text))),
      (reasons) => client.outbox.unsuback(packetId, reasons),
    );
  return { bytes: bytesOf(texts), run };
}

async function subscribe(
  broker: Broker,
  client: Session,
  request: SubscriptionRequest,
  subscriptionId: number,
): Promise<Verdict> {
  if (request.refusal !== undefined) return { reason: request.refusal };
  if (!client.rights.maySubscribe(request.text)) {
    broker.denials.log(client.rights, "subscribe", request.text);
    return { reason: ReasonCode.NotAuthorized };
  }
  const filter = client.home.readFilter(request.filter);
  const added = await client.subscriptions.add({ subscriptionId, ...request, filter });
  if (added === undefined) return { reason: ReasonCode.QuotaExceeded };

  const { qos, shareName, retainHandling } = request;
  const wantsRetained = retainHandling === 0 || (retainHandling === 1 && added.isNew);
  if (!wantsRetained || shareName !== undefined) return { reason: qos };
  // Asked before SUBACK, so that what is retained after it arrives once, live, and not again.
  const revision = await broker.matchers.retainedAsOf([client.tenant, filter]);
  if (revision === undefined) return { reason: qos };
  return { reason: qos, replay: { subscription: added.subscription, revision } };
}

function bytesOf(texts: string[]): number {
  return texts.reduce((sum, text) => sum + FILTER_BYTES + text.length, 0);
}
