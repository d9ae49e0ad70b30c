import type { QoS } from "@dunlin/protocol";
import type { DropReason } from "./drop-reason.ts";

/** Whether a message that a client did not get will be sent again, to it or to another. */
export type Disposition = "requeued" | "dropped";

/** Is told how one delivery ends. Inboxes, share groups and traces each implement it. */
export interface DeliveryObserver {
  /** Set for a share group's message. Its dispatcher bounds those, so the client's queue limit does not apply. */
  readonly isForGroup?: boolean;
  /** It has been written at QoS 1 or 2, and awaits its acknowledgement. */
  onSent?(): void;
  /** PUBREC has come. PUBREL waits for what this returns. */
  onReceived?(): Promise<void> | undefined;
  onFinished(): void;
  onUnsent(reason: DropReason): Disposition;
  /** It was sent, and the connection ended before it was finished. */
  onInterrupted(qos: QoS): Disposition;
}
