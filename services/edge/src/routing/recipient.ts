import type { QoS } from "@dunlin/protocol";

/** What one subscription asks for. */
export interface SubscriptionOptions {
  readonly qos: QoS;
  readonly noLocal: boolean;
  readonly retainAsPublished: boolean;
  /** 0 if there is none. */
  readonly subscriptionId: number;
}

/** What a session's matching subscriptions ask for together. */
export interface Grant {
  readonly qos: QoS;
  readonly retainAsPublished: boolean;
  readonly subscriptionIds: readonly number[];
}

const NO_IDS: readonly number[] = [];

export function idsOf(subscriptionId: number): readonly number[] {
  return subscriptionId === 0 ? NO_IDS : [subscriptionId];
}

export function lowerQos(a: QoS, b: QoS): QoS {
  return a < b ? a : b;
}

/** A session that a topic reaches. Overlapping filters give it one copy [MQTT5-3.3.4-2]. */
export class Recipient<Target> {
  readonly grant: Grant;
  /** For the session's own messages, which No Local subscriptions skip [MQTT5-3.8.3-3]. */
  private readonly ownGrant: Grant | undefined;

  constructor(
    readonly target: Target,
    private readonly sessionKey: string,
    matching: readonly SubscriptionOptions[],
  ) {
    this.grant = this.ownGrant = merge(matching);
    if (matching.some((options) => options.noLocal)) {
      const others = matching.filter((options) => !options.noLocal);
      this.ownGrant = others.length > 0 ? merge(others) : undefined;
    }
  }

  grantFor(publisherSession: string): Grant | undefined {
    const isOwn = this.ownGrant !== this.grant && publisherSession === this.sessionKey;
    return isOwn ? this.ownGrant : this.grant;
  }
}

/** Gathers subscriptions by their target. */
export function byTarget<Target, Item>(
  items: Iterable<Item>,
  targetOf: (item: Item) => Target,
): Map<Target, Item[]> {
  const gathered = new Map<Target, Item[]>();
  for (const item of items) {
    const target = targetOf(item);
    if (gathered.get(target)?.push(item) === undefined) gathered.set(target, [item]);
  }
  return gathered;
}

function merge(matching: readonly SubscriptionOptions[]): Grant {
  let qos: QoS = 0;
  let retainAsPublished = false;
  let ids: number[] | undefined;
  for (const options of matching) {
    if (options.qos > qos) qos = options.qos;
    retainAsPublished ||= options.retainAsPublished;
    if (options.subscriptionId !== 0) (ids ??= []).push(options.subscriptionId);
  }
  return { qos, retainAsPublished, subscriptionIds: ids ?? NO_IDS };
}
