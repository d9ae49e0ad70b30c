/** Less than this stays with its connection uncounted. */
const TRANSFER_BYTES_MIN = 16 * 1024;

export interface Transfer {
  /** Must free the bytes at once. `Transfers` has already stopped counting them. */
  giveUp(): void;
}

interface Content {
  readonly key: object;
  readonly bytes: number;
  holders: number;
}

/**
 * Bounds the memory that is in no backlog: a half-received packet, a half-written message, an
 * inbox's read-ahead, a page of retained messages. When it runs out, the transfer that has been
 * stalled longest is given up, so a large message that is moving survives (P9).
 */
export class Transfers {
  bytes = 0;
  /** In the order in which they last moved. */
  private readonly held = new Map<Transfer, Content>();
  private readonly contents = new Map<object, Content>();

  constructor(private readonly bytesMax: number) {}

  /** Replaces what the transfer held before. Bytes with one `key`, as in a fan-out, count once. */
  hold(transfer: Transfer, bytes: number, key: object = transfer): void {
    this.release(transfer);
    if (bytes < TRANSFER_BYTES_MIN) return;
    const content = this.contents.get(key) ?? { key, bytes, holders: 0 };
    if (content.holders++ === 0) this.bytes += bytes;
    this.contents.set(key, content);
    this.held.set(transfer, content);
    if (this.bytes <= this.bytesMax) return;
    for (const [stalest, its] of this.held) {
      if (this.bytes <= this.bytesMax || its === content) return;
      this.release(stalest);
      stalest.giveUp();
    }
  }

  release(transfer: Transfer): void {
    const content = this.held.get(transfer);
    if (content === undefined) return;
    this.held.delete(transfer);
    if (--content.holders > 0) return;
    this.contents.delete(content.key);
    this.bytes -= content.bytes;
  }
}
