import { Outcome } from "@dunlin/cluster";
import type { QoS } from "@dunlin/protocol";
import type { DeliveryObserver, Disposition } from "../observe/delivery-observer.ts";
import type { DropReason } from "../observe/drop-reason.ts";

/** Takes an `Outcome` back to the dispatcher. */
export type Report = (outcome: number) => void;

/** Reports to a group's dispatcher how the delivery to one of its members ends. */
export class GroupDelivery implements DeliveryObserver {
  readonly isForGroup = true;

  constructor(private readonly onOutcome: Report) {}

  onFinished(): void {
    this.report(Outcome.Done);
  }

  onUnsent(reason: DropReason): Disposition {
    if (reason === "expired") return this.report(Outcome.Done);
    return this.report(reason === "disconnected" ? Outcome.Gone : Outcome.Declined);
  }

  /** A QoS 2 delivery under way must not go to another member [MQTT5-4.8.2-5]. */
  onInterrupted(qos: QoS): Disposition {
    return this.report(qos === 2 ? Outcome.Done : Outcome.Gone);
  }

  private report(outcome: number): Disposition {
    this.onOutcome(outcome);
    return outcome === Outcome.Done ? "dropped" : "requeued";
  }
}
