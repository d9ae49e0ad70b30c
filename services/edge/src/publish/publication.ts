import type { Receipt, ResultWaiter } from "@dunlin/cluster";
import { ReasonCode, reasonName, type Message } from "@dunlin/protocol";
import type { Span } from "@dunlin/telemetry";
import { isOverTenantLimit, Priority, Status, type Origin, type Result } from "@dunlin/wire";
import { Attribute } from "../observe/attributes.ts";
import type { CachedTopic } from "../routing/topic-cache.ts";

export interface PublicationOwner {
  resumeSoon(): void;
  onOverQuota(): void;
  /** Holds it, and sets `isTaken` if a connected subscriber with no inbox has it. */
  findLiveReader(publication: Publication): void;
}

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
  /** Whether it was also offered to connected subscribers, on this edge or another. */
  wentLive = false;
  /** Whether an inbox is known to have it, or a subscriber that has none. */
  isTaken = false;
  /** Whether a full inbox has dropped it, and whether such an inbox has its client connected. */
  private isDropped = false;
  private isDroppedWhileRead = false;
  /** Whether it was refused for its tenant's `max-stored-bytes`. */
  isOverTenantLimit = false;
  reason: ReasonCode = ReasonCode.Success;
  origin: Origin | undefined = undefined;
  span: Span | undefined = undefined;
  /** What follows it in its pipeline. */
  next: unknown = undefined;

  constructor(
    readonly topic: CachedTopic,
    readonly message: Message,
    readonly packetId: number,
    private readonly owner: PublicationOwner,
  ) {}

  get isRefused(): boolean {
    return this.reason >= ReasonCode.UnspecifiedError;
  }

  /** Once it is settled: full inboxes dropped it, and nobody else has it. */
  get isLost(): boolean {
    if (!this.isDropped || this.isTaken || this.message.retain) return false;
    return this.isDroppedWhileRead || !this.wentLive;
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
    if (reason === ReasonCode.QuotaExceeded) this.owner.onOverQuota();
  }

  endSpan(span: Span): void {
    span.attributes[Attribute.reason] = reasonName(this.reason);
    span.end(this.isRefused ? reasonName(this.reason) : undefined);
  }

  onResult(result: Result): void {
    const { status, count } = result;
    this.isOverTenantLimit ||= isOverTenantLimit(result);
    if (status === Status.Done) this.isTaken = true;
    else if (status === Status.Refused) this.refuse(ReasonCode.QuotaExceeded);
    else if (status === Status.Dropped) {
      this.isDropped = true;
      if (count > 0 && !this.isDroppedWhileRead) {
        this.isDroppedWhileRead = true;
        if (this.wentLive && !this.isTaken) this.owner.findLiveReader(this);
      }
    }
    this.release();
  }
}
