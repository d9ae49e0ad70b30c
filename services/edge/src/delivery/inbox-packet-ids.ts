import type { InboxProgress, InboxReader, IndexGate } from "@dunlin/store";

/** A persistent session's inbox numbers its messages from 1 to this; all else goes above. */
export const INBOX_PACKET_IDS = 32_768;

export function packetIdOf(index: number): number {
  return (index % INBOX_PACKET_IDS) + 1;
}

/**
 * A message's packet id is derived from its index in the inbox, so a resend has the same id on any
 * edge. An id is reused only when no stored checkpoint could resend its earlier message. An id that
 * the client never acknowledged is skipped.
 */
export class InboxPacketIds implements IndexGate {
  private savedNextIndex = 0;
  /** By packet id, the index of each message that the stored checkpoint has open. */
  private savedOpen: Map<number, number> | undefined;
  /** A skip must be stored first, or after a crash the messages behind it would get other ids. */
  private skippedToIndex = 0;
  private isSaving = false;

  constructor(
    private readonly reader: Pick<InboxReader, "isOpen" | "skipIndex">,
    progress: InboxProgress,
    /** Stores a checkpoint, and then has the inbox read on. */
    private readonly save: (onSaved: () => void) => void,
  ) {
    this.onSaved(progress);
  }

  onSaved({ index, open }: InboxProgress): void {
    this.savedNextIndex = index;
    this.savedOpen =
      open.length === 0 ? undefined : new Map(open.map(([at]) => [packetIdOf(at), at]));
  }

  mayUse(index: number): boolean {
    const unsavedCount = index - this.savedNextIndex;
    const isFree =
      unsavedCount < INBOX_PACKET_IDS &&
      this.savedNextIndex >= this.skippedToIndex &&
      this.savedOpen?.has(packetIdOf(index)) !== true;
    if (isFree && unsavedCount < INBOX_PACKET_IDS / 2) return true;

    for (let next = index; this.isUnacknowledged(next); this.skippedToIndex = ++next) {
      this.reader.skipIndex();
    }
    if (!this.isSaving) {
      this.isSaving = true;
      this.save(() => (this.isSaving = false));
    }
    return isFree;
  }

  private isUnacknowledged(index: number): boolean {
    const earlier = this.savedOpen?.get(packetIdOf(index));
    return earlier !== undefined && this.reader.isOpen(earlier);
  }
}
