import type { Message } from "@dunlin/protocol";

/** What a message costs besides its bytes: once for itself, and once for each queue that it is in. */
const MESSAGE_BYTES = 300;
export const QUEUE_ENTRY_BYTES = 100;
const FREE_DOWN_TO = 0.9;

export interface QueuedMessage {
  readonly message: Message;
  queueCount: number;
}

export interface Backlogged {
  readonly bytes: number;
  freeMemory(): void;
}

/**
 * Bounds the memory of all backlogs together. When it runs out, the largest are emptied first, so
 * clients that never read cannot take it from those that are only briefly behind (P9).
 */
export class Budget {
  bytes = 0;
  readonly backlogs = new Set<Backlogged>();
  /** A fan-out queues one message for many clients in a row, and they share one copy. */
  private last: { source: Message; queued: QueuedMessage } | undefined;

  constructor(private readonly bytesMax: number) {}

  add(message: Message): QueuedMessage {
    if (this.last?.source !== message) {
      this.last = { source: message, queued: { message: message.detached(), queueCount: 0 } };
    }
    const { queued } = this.last;
    this.bytes +=
      QUEUE_ENTRY_BYTES + (queued.queueCount++ === 0 ? MESSAGE_BYTES + message.size : 0);
    return queued;
  }

  remove(queued: QueuedMessage): void {
    this.bytes -=
      QUEUE_ENTRY_BYTES + (--queued.queueCount === 0 ? MESSAGE_BYTES + queued.message.size : 0);
  }

  enforce(): void {
    if (this.bytes <= this.bytesMax) return;
    for (const backlog of [...this.backlogs].sort((a, b) => b.bytes - a.bytes)) {
      if (this.bytes <= this.bytesMax * FREE_DOWN_TO) return;
      backlog.freeMemory();
    }
  }
}
