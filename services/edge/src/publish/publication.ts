import type { Receipt, ResultWaiter } from "@dunlin/cluster";
import { ReasonCode, reasonName, type Message } from "@dunlin/protocol";
import type { Span } from "@dunlin/telemetry";
import { Priority, Status, type Origin, type Result } from "@dunlin/wire";
import { Attribute } from "../observe/attributes.ts";
import type { CachedTopic } from "../routing/topic-cache.ts";

/** A message on its way from a publisher, and what must happen before its next step. */
export class Publication implements Receipt, ResultWaiter {
  /** Before routing, writes that must come first; after it, recipients that do not have it yet. */
  holds = 0;
  /** Set for a repeated QoS 2 message, which only needs its acknowledgement. */
  isRepeat = false;
  /** Once set, some recipients may have the message even if it is then refused. */
  wasRouted = false;
  /** Nobody could be told of its refusal, so a will may use the room that the store keeps in reserve. */
  isWill = false;
  reason: ReasonCode = ReasonCode.Success;
  origin: Origin | undefined = undefined;
  span: Span | undefined = undefined;

  constructor(
    readonly topic: CachedTopic,
    readonly message: Message,
    readonly packetId: number,
    private readonly owner: { resumeSoon(): void },
  ) {}

  get isRefused(): boolean {
    return this.reason >= ReasonCode.UnspecifiedError;
  }

  get priority(): number {
    return this.isWill ? Priority.Reserve : Priority.Ordinary;
  }

  hold(): this {
    this.holds++;
    return this;
  }

  release(): void {
    if (--this.holds === 0) this.owner.resumeSoon();
  }

  refuse(reason: ReasonCode): void {
    this.reason = reason;
  }

  endSpan(span: Span): void {
    span.attributes[Attribute.reason] = reasonName(this.reason);
    span.end(this.isRefused ? reasonName(this.reason) : undefined);
  }

  onResult({ status }: Result): void {
    if (status === Status.Refused) this.refuse(ReasonCode.QuotaExceeded);
    this.release();
  }
}
