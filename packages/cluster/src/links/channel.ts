import { Queue } from "@dunlin/runtime";
import { FrameKind, type Frame } from "@dunlin/wire";

/** Bytes on their way to one peer. Beyond it, frames wait here and publishers are held up. */
export const CREDIT_BYTES = 2 * 1024 * 1024;
const SILENT_TICKS_MAX = 3;
const NO_BODY = Buffer.alloc(0);

export interface ChannelEnds {
  readonly bodyBytesMax: number;
  transmit(frame: Frame): void;
  deliver(batch: Buffer): void;
}

interface Unacknowledged {
  readonly kind: number;
  readonly body: Buffer;
  readonly onReceived: (() => void) | undefined;
}

/**
 * Carries batches to one peer, in order and once, over core NATS, which drops messages on
 * reconnects and has no back-pressure. It has no clock or socket of its own.
 */
export class Channel {
  unacknowledgedBytes = 0;
  private readonly unacknowledged = new Queue<Unacknowledged>();
  private acknowledged = 0;
  private sent = 0;
  private sentBytes = 0;
  private round = 1;
  private silentTicks = 0;

  private received = 0;
  private parts: Buffer[] = [];
  private reported = 0;
  private owesAnswer = false;
  // Whatever the peer sent before we were listening is lost, so ask for it at once.
  private brokenRound = 1;
  private hasFailed = false;

  constructor(private readonly ends: ChannelEnds) {}

  get isIdle(): boolean {
    return this.unacknowledged.length === 0;
  }

  send(batch: Buffer, onReceived?: () => void): void {
    const { bodyBytesMax } = this.ends;
    this.unacknowledgedBytes += batch.length;
    let rest = batch;
    for (; rest.length > bodyBytesMax; rest = rest.subarray(bodyBytesMax)) {
      const body = rest.subarray(0, bodyBytesMax);
      this.unacknowledged.push({ kind: FrameKind.Part, body, onReceived: undefined });
    }
    this.unacknowledged.push({ kind: FrameKind.Batch, body: rest, onReceived });
  }

  /** Transmits what credit allows, and any answer that we owe. */
  flush(): void {
    while (this.sentBytes < CREDIT_BYTES) {
      const next = this.unacknowledged.at(this.sent - this.acknowledged);
      if (next === undefined) break;
      this.sent++;
      this.sentBytes += next.body.length;
      // Otherwise the acknowledgement rides on the peer's next frame or tick.
      const wantsAnswer = next.onReceived !== undefined || this.sentBytes > CREDIT_BYTES / 4;
      this.transmit(next.kind, next.body, wantsAnswer);
    }
    if (this.owesAnswer || this.brokenRound !== 0) this.transmit(FrameKind.Status, NO_BODY, false);
  }

  /** A silent peer is asked what it has. Resending blindly would pile up behind a stalled NATS. */
  tick(): void {
    const isOverdue = !this.isIdle && ++this.silentTicks >= SILENT_TICKS_MAX;
    if (isOverdue) this.silentTicks = 0;
    if (isOverdue || this.reported < this.received) {
      this.transmit(FrameKind.Status, NO_BODY, isOverdue);
    }
  }

  /**
   * If a callback throws, so does this, and no frame is taken ever after: part of a batch may have
   * been handled, so it can be neither acknowledged nor handled again.
   */
  receive(frame: Frame): void {
    if (this.hasFailed) return;
    try {
      this.take(frame);
    } catch (error) {
      this.hasFailed = true;
      throw error;
    }
  }

  /** The peer is gone, and with it everyone who was waiting for these frames there. */
  close(): void {
    this.settle(Infinity);
  }

  private take(frame: Frame): void {
    this.settle(frame.acknowledged);
    if (frame.brokenRound === this.round) {
      this.round++;
      this.sent = this.acknowledged;
      this.sentBytes = 0;
    }
    this.owesAnswer ||= frame.wantsAnswer;
    if (frame.kind !== FrameKind.Status && frame.sequence === this.received + 1) this.accept(frame);
    else if (frame.sequence > this.received) this.brokenRound = frame.round;
  }

  private accept({ kind, body }: Frame): void {
    const { parts, ends } = this;
    if (kind === FrameKind.Part) parts.push(body);
    else ends.deliver(parts.length === 0 ? body : Buffer.concat([...parts.splice(0), body]));
    this.received++;
  }

  private settle(through: number): void {
    while (this.acknowledged < through) {
      const frame = this.unacknowledged.shift();
      if (frame === undefined) return;
      if (++this.acknowledged <= this.sent) this.sentBytes -= frame.body.length;
      else this.sent = this.acknowledged;
      this.unacknowledgedBytes -= frame.body.length;
      this.silentTicks = 0;
      frame.onReceived?.();
    }
  }

  private transmit(kind: number, body: Buffer, wantsAnswer: boolean): void {
    const { sent: sequence, received: acknowledged, round, brokenRound } = this;
    this.reported = acknowledged;
    this.owesAnswer = false;
    this.brokenRound = 0;
    this.ends.transmit({ kind, sequence, acknowledged, wantsAnswer, round, brokenRound, body });
  }
}
