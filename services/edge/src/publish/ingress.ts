import { ProtocolError, ReasonCode, type Message, type ProtocolVersion } from "@dunlin/protocol";
import type { RateLimiters } from "@dunlin/runtime";
import { isBrokerTopic } from "@dunlin/topic";
import type { ReceivedState } from "@dunlin/wire";
import type { Checkpointer } from "../delivery/source.ts";
import type { Denials } from "../observe/denials.ts";
import type { Drops } from "../observe/drops.ts";
import type { Traffic } from "../observe/stats.ts";
import type { Sender } from "../observe/tracer.ts";
import type { Rights } from "../tenants/rights.ts";
import type { Tenant } from "../tenants/tenants.ts";
import { ExactlyOnce } from "./exactly-once.ts";
import type { Origins } from "./origins.ts";
import { Pipeline, type PipelineDeps, type PipelineOwner } from "./pipeline.ts";
import type { Publication } from "./publication.ts";

const DOLLAR = 0x24;

const EXPLANATIONS = new Map<ReasonCode, string>([
  [ReasonCode.QuotaExceeded, "there is no room to store it"],
  [ReasonCode.NotAuthorized, "this client may not publish to that topic"],
]);

export interface IngressDeps {
  readonly pipeline: PipelineDeps;
  readonly rateLimiters: RateLimiters;
  readonly origins: Origins;
  readonly receiveMaximum: number;
  readonly drops: Pick<Drops, "count" | "countRefusal">;
  readonly denials: Pick<Denials, "logPublish">;
}

export interface AcknowledgementSink {
  puback(packetId: number, reason: ReasonCode, explanation: string | undefined): void;
  pubrec(packetId: number, reason: ReasonCode, explanation: string | undefined): void;
  pubcomp(packetId: number, reason: ReasonCode): void;
  /** Ignores whatever follows. */
  close(): void;
}

export interface PublishingSession extends Sender {
  readonly version: ProtocolVersion;
  readonly rights: Rights;
  readonly tenantState: Tenant;
  readonly traffic: Traffic;
  readonly isClosed: boolean;
  /** Only a persistent session is stored. */
  readonly checkpoints: Checkpointer | undefined;
  /** Pauses or resumes reading from the client. Call when `isFull` may have changed. */
  readonly client: { applyBackPressure(): void };
  fail(cause: unknown): void;
}

/** PUBLISH and PUBREL from one client, and their acknowledgements. */
export class Ingress implements PipelineOwner {
  readonly pipeline: Pipeline;
  /** Made on first use: most clients never send QoS 2. */
  exactlyOnce: ExactlyOnce | undefined;
  private unansweredCount = 0;
  private unreleasedCount = 0;
  /** PUBRELs whose answers wait for a write. */
  private unsavedReleaseCount = 0;
  /** PUBRELs that came before we had sent their PUBREC. */
  private earlyReleases: Set<number> | undefined;
  private lastRelease: Promise<void> | undefined;
  /** An acknowledgement that waits for a write holds back those after it. */
  private lateAnswers: Promise<void> | undefined;

  constructor(
    private readonly deps: IngressDeps,
    private readonly session: PublishingSession,
    private readonly sink: AcknowledgementSink,
    stored: ReceivedState | undefined,
  ) {
    const rateLimiter = deps.rateLimiters.of(session.sessionKey, session.rights.device);
    this.pipeline = new Pipeline(deps.pipeline, this, session, session.tenantState, rateLimiter);
    if (stored !== undefined) this.exactlyOnce = new ExactlyOnce(deps.origins, stored);
  }

  /** Before MQTT 5 a client cannot be told our Receive Maximum, so it is slowed instead. */
  get isFull(): boolean {
    const { receiveMaximum } = this.deps;
    if (this.unsavedReleaseCount > receiveMaximum) return true;
    const isAtMaximum = this.unansweredCount >= receiveMaximum;
    return this.pipeline.isFull || (isAtMaximum && this.session.version < 5);
  }

  get mayResend(): boolean {
    return this.session.checkpoints !== undefined;
  }

  get resendsRefused(): boolean {
    return this.mayResend && this.session.version < 5;
  }

  get owesAnswers(): boolean {
    return this.unansweredCount + this.unsavedReleaseCount > 0;
  }

  onPublish(message: Message, packetId: number): void {
    const publication = this.pipeline.createPublication(message, packetId);
    if (message.qos > 0) this.admitAcknowledged(publication);
    const { session, deps } = this;
    session.tenantState.stats.messagesReceived++;
    session.traffic.messagesReceived++;
    const isReserved = message.topic.charCodeAt(0) === DOLLAR && isBrokerTopic(message.topic);
    // A repeat was authorized the first time. Refusing it now would free an id that we still hold.
    if (!publication.isRepeat && (isReserved || !session.rights.mayPublish(message))) {
      publication.refuse(ReasonCode.NotAuthorized);
      deps.denials.logPublish(session.rights, message);
      if (message.qos === 0 || session.version < 5) deps.drops.count("not_authorized", session);
    }
    this.pipeline.add(publication);
  }

  onPubrel(packetId: number): void {
    if (this.exactlyOnce?.isRouting(packetId))
      return void (this.earlyReleases ??= new Set()).add(packetId);
    const wasKnown = this.exactlyOnce?.release(packetId) === true;
    if (wasKnown && this.unreleasedCount > 0) this.unreleasedCount--;
    const reason = wasKnown ? ReasonCode.Success : ReasonCode.PacketIdentifierNotFound;
    const { checkpoints } = this.session;
    if (checkpoints === undefined) return this.sink.pubcomp(packetId, reason);
    // Once it has PUBCOMP the client may use the id again, so no later owner may remember it.
    this.unsavedReleaseCount++;
    this.lastRelease = this.after(checkpoints.save(), () => {
      this.sink.pubcomp(packetId, reason);
      if (--this.unsavedReleaseCount === 0) this.onProgress();
    });
  }

  /** For a connection that has ended. Resolves when all that it sent has arrived and been answered. */
  async answered(): Promise<void> {
    await this.pipeline.drained();
    await this.lateAnswers;
    await this.lastRelease;
  }

  saveOrigin(): Promise<void> | undefined {
    return this.session.checkpoints?.save();
  }

  onSettled(publication: Publication): void {
    this.unansweredCount--;
    const { checkpoints, version } = this.session;
    // An older client could only be closed, which would let a forgotten session shut it out (P9).
    if (version === 5 && publication.isLost) publication.refuse(ReasonCode.QuotaExceeded);
    // If no inbox has it, none needs to know its resend, and remembering costs every inbox a series.
    if (!publication.isTaken) publication.wasRouted = false;
    const { packetId, origin, isRefused } = publication;
    let saved: Promise<void> | undefined;
    const isDropped = this.isDropped(publication);
    if (isRefused && !isDropped) this.deps.drops.countRefusal(publication.reason);
    if (origin !== undefined && isRefused) {
      const isTold = (version === 5 || isDropped) && !this.session.isClosed;
      this.exactlyOnce!.onRefused(publication, origin, isTold);
      saved = checkpoints?.save();
    } else if (origin !== undefined) {
      this.exactlyOnce!.onRouted(packetId, origin);
      this.unreleasedCount++;
      checkpoints?.saveSoon();
    }
    if (saved === undefined && this.lateAnswers === undefined) this.answer(publication);
    else this.answerAfter(saved, publication);
  }

  onProgress(): void {
    this.session.client.applyBackPressure();
  }

  onError(error: unknown): void {
    this.session.fail(error);
  }

  private admitAcknowledged(publication: Publication): void {
    const { receiveMaximum } = this.deps;
    const unacknowledgedCount = this.unansweredCount + this.unreleasedCount;
    if (this.session.version === 5 && unacknowledgedCount >= receiveMaximum) {
      const problem = `more than ${receiveMaximum} messages are unacknowledged`;
      throw new ProtocolError(ReasonCode.ReceiveMaximumExceeded, problem);
    }
    this.unansweredCount++;
    if (publication.message.qos < 2) return;
    this.exactlyOnce ??= new ExactlyOnce(this.deps.origins, undefined);
    publication.origin = this.exactlyOnce.admit(publication.packetId, publication.message);
    publication.isRepeat = publication.origin === undefined;
  }

  /** Goes on after a write, or ends the connection if that fails. */
  private after(write: Promise<unknown>, next: () => void): Promise<void> {
    return write.then(next, (error: unknown) => this.session.fail(error));
  }

  private answerAfter(saved: Promise<void> | undefined, publication: Publication): void {
    const answered = this.after(Promise.all([this.lateAnswers, saved]), () => {
      if (this.lateAnswers === answered) this.lateAnswers = undefined;
      this.answer(publication);
    });
    this.lateAnswers = answered;
  }

  /** Before MQTT 5, closing is the only refusal, and the client would send it again for ever. */
  private isDropped({ reason }: Publication): boolean {
    return reason === ReasonCode.NotAuthorized && this.session.version < 5;
  }

  private answer(publication: Publication): void {
    const { message, packetId, reason, isRefused } = publication;
    const { version } = this.session;
    const explanation = isRefused ? EXPLANATIONS.get(reason) : undefined;
    if (isRefused && version < 5 && !this.isDropped(publication)) {
      this.session.fail(new ProtocolError(reason, explanation!));
      // The connection may have ended already, and a later acknowledgement must not pass this one.
      this.sink.close();
    } else if (message.qos === 1) this.sink.puback(packetId, reason, explanation);
    else this.sink.pubrec(packetId, reason, explanation);
    if (this.earlyReleases?.delete(packetId)) this.onPubrel(packetId);
  }
}
