import type { Message, QoS } from "@dunlin/protocol";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import type { TracedClient } from "../observe/traced-delivery.ts";
import type { SubscriptionOptions, Recipient } from "./recipient.ts";

/** Where live messages end up: a client's deliveries. */
export interface Subscriber extends TracedClient {
  readonly sessionKey: string;
  readonly isPersistent: boolean;
  mayReceive(topic: string): boolean;
  /** Counts and logs a message that it may not receive. */
  withhold(topic: string, observer: DeliveryObserver | undefined): void;
  offer(
    message: Message,
    qos: QoS,
    retain: boolean,
    subscriptionIds: readonly number[],
    observer: DeliveryObserver | undefined,
    nowMs: number,
  ): void;
}

export interface LocalSubscription extends SubscriptionOptions {
  readonly filter: string;
  /** As the client wrote it, with any `$share/<group>/`. */
  readonly text: string;
  readonly subscriber: Subscriber;
}

/** A topic's subscribers that may not read it. A whole fleet may be, so only some are kept. */
export interface Withheld {
  readonly named: readonly Recipient<Subscriber>[];
  readonly otherCount: number;
  /** Those of the others that take QoS 1 and 2 by their inboxes. */
  readonly otherInboxCount: number;
}
