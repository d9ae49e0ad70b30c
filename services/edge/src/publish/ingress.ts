import { ProtocolError, ReasonCode, type Message } from "@dunlin/protocol";
import type { ReceivedState } from "@dunlin/store";
import { isBrokerTopic } from "@dunlin/topic";
import type { Session } from "../session/session.ts";
import type { Broker } from "../wiring.ts";
import { ExactlyOnce } from "./exactly-once.ts";
import { Pipeline, type PipelineOwner } from "./pipeline.ts";
import { Publication } from "./publication.ts";
import { publisherHash, retain } from "./retainer.ts";

const DOLLAR = 0x24;

const EXPLANATIONS = new Map<ReasonCode, string>([
  [ReasonCode.QuotaExceeded, "the store or a share group's queue is full"],
  [ReasonCode.NotAuthorized, "this client may not publish to that topic"],
  [ReasonCode.UnspecifiedError, "a share group's dispatcher was lost"],
]);

/** PUBLISH and PUBREL from one client, and their acknowledgements. */
export class Ingress implements PipelineOwner {
  readonly session: string;
  readonly hash: number;
  readonly pipeline: Pipeline;
  /** Made on first use: most clients never send QoS 2. */
  exactlyOnce: ExactlyOnce | undefined;
  private unansweredCount = 0;
  private unreleasedCount = 0;
  /** PUBRELs whose answers wait for a write. */
  private unsavedReleaseCount = 0;
  private lastRelease: Promise<void> | undefined;
  /** An acknowledgement that waits for a write holds back those after it. */
  private lateAnswers: Promise<void> | undefined;

  constructor(
    private readonly broker: Broker,
    private readonly client: Session,
    stored: ReceivedState | undefined,
  ) {
    this.session = client.session;
    this.hash = publisherHash(client.session);
    this.pipeline = new Pipeline(broker, this, client.home);
    if (stored !== undefined) this.exactlyOnce = new ExactlyOnce(broker.origins, stored);
  }

  /** Before MQTT 5 a client cannot be told our Receive Maximum, so it is slowed instead. */
  get isFull(): boolean {
    const { receiveMaximum } = this.broker.limits;
    if (this.unsavedReleaseCount > receiveMaximum) return true;
    const isAtMaximum = this.unansweredCount >= receiveMaximum;
    return this.pipeline.isFull || (isAtMaximum && this.client.version < 5);
  }

  onPublish(message: Message, packetId: number): void {
    const topic = this.broker.topics.get(this.client.tenant, message.topic);
    const publication = new Publication(topic, message, packetId, this.pipeline);
    if (message.qos > 0) this.admitAcknowledged(publication);
    const { client, broker } = this;
    client.stats.messagesReceived++;
    if (broker.tracer.isActive && !publication.isRepeat)
      publication.span = broker.tracer.begin(client, message);
    const isReserved = message.topic.charCodeAt(0) === DOLLAR && isBrokerTopic(message.topic);
    // A repeat was judged the first time, and refusing it now would free an id that we still hold.
    if (!publication.isRepeat && (isReserved || !client.rights.mayPublish(message))) {
      publication.refuse(ReasonCode.NotAuthorized);
      broker.denials.logPublish(client.rights, message);
      if (message.qos === 0 || client.version < 5) broker.drops.count("not_authorized", client);
    }
    this.pipeline.add(publication);
  }

  onPubrel(packetId: number): void {
    const wasKnown = this.exactlyOnce?.release(packetId) === true;
    if (wasKnown && this.unreleasedCount > 0) this.unreleasedCount--;
    const reason = wasKnown ? ReasonCode.Success : ReasonCode.PacketIdentifierNotFound;
    const { outbox, stored } = this.client;
    if (stored === undefined) return outbox.pubcomp(packetId, reason);
    // Once it has PUBCOMP the client may use the id again, so no later owner may remember it.
    this.unsavedReleaseCount++;
    this.lastRelease = this.client.after(stored.save(), () => {
      outbox.pubcomp(packetId, reason);
      if (--this.unsavedReleaseCount === 0) this.onProgress();
    });
  }

  /** For a connection that has ended. Resolves when all that it sent has arrived and been answered. */
  async answered(): Promise<void> {
    await this.pipeline.drained();
    await this.lateAnswers;
    await this.lastRelease;
  }

  prepare(publication: Publication): Promise<unknown> | undefined {
    const { message, origin } = publication;
    const originSaved = origin === undefined ? undefined : this.client.stored?.save();
    if (!message.retain) return originSaved;
    return Promise.all([originSaved, retain(this.broker, this.client, message)]);
  }

  onSettled(publication: Publication): void {
    this.unansweredCount--;
    const { packetId, origin, isRefused } = publication;
    const { stored, version } = this.client;
    let saved: Promise<void> | undefined;
    const isDropped = this.isDropped(publication);
    if (isRefused && !isDropped) this.broker.drops.countRefusal(publication.reason);
    if (origin !== undefined && isRefused) {
      const isTold = (version === 5 || isDropped) && !this.client.isClosed;
      this.exactlyOnce!.onRefused(publication, origin, isTold);
      saved = stored?.save();
    } else if (origin !== undefined) {
      this.exactlyOnce!.onRouted(packetId, origin);
      this.unreleasedCount++;
      stored?.saveSoon();
    }
    if (saved === undefined && this.lateAnswers === undefined) this.answer(publication);
    else this.answerAfter(saved, publication);
  }

  onProgress(): void {
    this.client.connection.regulate();
  }

  onError(error: unknown): void {
    this.client.connection.fail(error);
  }

  private admitAcknowledged(publication: Publication): void {
    const { receiveMaximum } = this.broker.limits;
    if (
      this.client.version === 5 &&
      this.unansweredCount + this.unreleasedCount >= receiveMaximum
    ) {
      throw new ProtocolError(
        ReasonCode.ReceiveMaximumExceeded,
        `more than ${receiveMaximum} messages are unacknowledged`,
      );
    }
    this.unansweredCount++;
    if (publication.message.qos < 2) return;
    this.exactlyOnce ??= new ExactlyOnce(this.broker.origins, undefined);
    publication.origin = this.exactlyOnce.admit(publication.packetId, publication.message);
    publication.isRepeat = publication.origin === undefined;
  }

  private answerAfter(saved: Promise<void> | undefined, publication: Publication): void {
    const answered = this.client.after(Promise.all([this.lateAnswers, saved]), () => {
      if (this.lateAnswers === answered) this.lateAnswers = undefined;
      this.answer(publication);
    });
    this.lateAnswers = answered;
  }

  /** Before MQTT 5, closing is the only refusal, and the client would send it again for ever. */
  private isDropped({ reason }: Publication): boolean {
    return reason === ReasonCode.NotAuthorized && this.client.version < 5;
  }

  private answer(publication: Publication): void {
    const { message, packetId, reason, isRefused } = publication;
    const { outbox, version, connection } = this.client;
    const explanation = isRefused ? EXPLANATIONS.get(reason) : undefined;
    if (isRefused && version < 5 && !this.isDropped(publication)) {
      connection.fail(new ProtocolError(reason, explanation!));
      // The connection may have ended already, and a later acknowledgement must not pass this one.
      outbox.close();
    } else if (message.qos === 1) outbox.puback(packetId, reason, explanation);
    else outbox.pubrec(packetId, reason, explanation);
  }
}
