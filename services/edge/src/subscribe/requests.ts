import {
  ReasonCode,
  type Subscribe,
  type SubscriptionRequest,
  type Unsubscribe,
} from "@dunlin/protocol";
import { allEnded } from "@dunlin/runtime";
import type { RetainedStore } from "../journal/retained.ts";
import type { Denials } from "../observe/denials.ts";
import type { PipelineRequest } from "../publish/pipeline.ts";
import { filterAsRouted } from "../tenants/filters.ts";
import type { ReplayRequest } from "./due-replays.ts";
import type { Replay, ReplayingSession } from "./replay.ts";

const FILTER_BYTES = 1024;

export interface RequestDeps {
  readonly retained: Pick<RetainedStore, "matchedAsOf">;
  readonly denials: Pick<Denials, "log">;
}

export interface SubackSink {
  suback(packetId: number, reasons: number[], explanation: string | undefined): void;
  unsuback(packetId: number, reasons: number[]): void;
}

interface RequestingSession extends ReplayingSession {
  readonly replay: Replay;
  onFilterRefused(filter: string, rule: string): void;
  onFilterGranted(filter: string): void;
  publishEvent(eventType: "subscribed" | "unsubscribed", filters: string[]): Promise<void>;
}

interface FilterResult {
  readonly reason: number;
  readonly replay?: ReplayRequest;
}

/** One client's SUBSCRIBE and UNSUBSCRIBE packets. They are worked on together, but answered in order. */
export class Requests {
  private lastReply: Promise<unknown> | undefined;

  constructor(
    private readonly deps: RequestDeps,
    private readonly session: RequestingSession,
    private readonly sink: SubackSink,
  ) {}

  subscribe({ packetId, subscriptionId, requests }: Subscribe): PipelineRequest {
    const { session } = this;
    const run = (): Promise<void> => {
      session.deliveries.holdForSuback();
      const added = allEnded(requests.map((each) => this.add(each, subscriptionId)));
      return this.inOrder(added, async (results) => {
        const replays = results.flatMap(({ replay }) => replay ?? []);
        if (replays.length > 0) await session.replay.add(replays);
        const reasons = results.map(({ reason }) => reason);
        const isOverQuota = reasons.includes(ReasonCode.QuotaExceeded);
        this.sink.suback(packetId, reasons, isOverQuota ? "too many subscriptions" : undefined);
        if (replays.length > 0) session.replay.start();
        session.deliveries.onSuback();
        const granted = requests.filter((_, at) => reasons[at]! < ReasonCode.UnspecifiedError);
        await session.publishEvent(
          "subscribed",
          granted.map(({ text }) => text),
        );
      });
    };
    return { bytes: bytesOf(requests.map(({ text }) => text)), run };
  }

  unsubscribe({ packetId, texts }: Unsubscribe): PipelineRequest {
    const run = (): Promise<void> => {
      const removed = allEnded(texts.map((text) => this.session.subscriptions.remove(text)));
      return this.inOrder(removed, (reasons) => {
        this.sink.unsuback(packetId, reasons);
        const ended = texts.filter((_, at) => reasons[at] === ReasonCode.Success);
        return this.session.publishEvent("unsubscribed", ended);
      });
    };
    return { bytes: bytesOf(texts), run };
  }

  private async add(request: SubscriptionRequest, subscriptionId: number): Promise<FilterResult> {
    const { rights, tenantState, subscriptions, tenant } = this.session;
    const refuse = (reason: number, rule: string): FilterResult => {
      this.session.onFilterRefused(request.text, rule);
      return { reason };
    };
    if (request.refusal !== undefined) return refuse(request.refusal, "the limit max-topic-levels");
    if (!rights.maySubscribe(request.text)) {
      this.deps.denials.log(rights, "subscribe", request.text);
      return refuse(
        ReasonCode.NotAuthorized,
        rights.permits.explain("subscribe", request.text).rule,
      );
    }
    this.session.onFilterGranted(request.text);
    const filter = filterAsRouted(tenantState.settings, request.filter);
    const added = await subscriptions.add({ subscriptionId, ...request, filter });
    if (added === undefined)
      return refuse(
        ReasonCode.QuotaExceeded,
        "the limit max-subscriptions, or a lack of room in the store",
      );

    const { qos, shareName, retainHandling } = request;
    const wantsRetained = retainHandling === 0 || (retainHandling === 1 && added.isNew);
    if (!wantsRetained || shareName !== undefined) return { reason: qos };
    // Asked before SUBACK, so that what is retained after it arrives once, live, and not again.
    const revisions = await this.deps.retained.matchedAsOf([tenant, filter]);
    if (revisions === undefined) return { reason: qos };
    return { reason: qos, replay: { subscription: added.subscription, revisions } };
  }

  private async inOrder<T>(
    work: Promise<T>,
    reply: (result: T) => Promise<void> | void,
  ): Promise<void> {
    const { lastReply } = this;
    const replied = work.finally(() => lastReply).then(reply);
    this.lastReply = replied;
    await replied;
    if (this.lastReply === replied) this.lastReply = undefined;
  }
}

function bytesOf(texts: string[]): number {
  return texts.reduce((sum, text) => sum + FILTER_BYTES + text.length, 0);
}
