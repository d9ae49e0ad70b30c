import { ReasonCode } from "@dunlin/protocol";
import { allEnded, type KeyedMutex } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { matches } from "@dunlin/topic";
import { keys, Status, type EdgeRoute, type SubscriptionRecord } from "@dunlin/wire";
import type { GroupSubscriber, Members, SharedSubscription } from "../groups/members.ts";
import type { Journals } from "../journal/journals.ts";
import type { Sender } from "../observe/tracer.ts";
import type { Announcer } from "../routing/announcer.ts";
import type { LocalSubscribers } from "../routing/local-subscribers.ts";
import type { Rights } from "../tenants/rights.ts";
import type { Tenant } from "../tenants/tenants.ts";

const FILTERS_SEARCHED_MAX = 1000;

export interface Subscription extends SharedSubscription {
  /** For a persistent subscription, the number of the last replay of its retained messages. */
  replayNumber?: number | undefined;
}

export type SubscriptionSpec = Omit<Subscription, "subscriber">;

export interface SubscriptionDeps {
  readonly journals: Pick<Journals, "of" | "ask">;
  readonly local: Pick<LocalSubscribers, "add" | "remove">;
  readonly members: Pick<Members, "join" | "leave">;
  readonly announcer: Pick<Announcer, "hold" | "release">;
  /** Orders the changes to each subscription. */
  readonly mutex: KeyedMutex;
  readonly subscriptionsMax: number;
  /** Called once a subscription is routed. */
  onSubscribed(tenant: string, filter: string): void;
}

export interface SubscribedSession extends Sender, GroupSubscriber {
  readonly inbox: number | undefined;
  readonly rights: Rights;
  readonly tenantState: Pick<Tenant, "stats" | "settings">;
}

/** Of subscriptions that match one topic: a client's own before a shared one, and then the highest QoS. */
export function foremostOf<Spec extends SubscriptionSpec>(matching: Spec[]): Spec | undefined {
  const isShared = ({ shareName }: Spec): number => Number(shareName !== undefined);
  return matching.toSorted((a, b) => isShared(a) - isShared(b) || b.qos - a.qos)[0];
}

/** One client's subscriptions. Each change resolves when the whole cluster routes by it (P1). */
export class Subscriptions {
  private readonly byText = new Map<string, Subscription>();
  /** Unlike `byText.size`, it includes subscriptions that are still being stored. */
  private count = 0;
  /** Those that the rules no longer allow. They stay, for when the right is given back. */
  private forbidden: Map<string, Subscription> | undefined;

  constructor(
    private readonly deps: SubscriptionDeps,
    private readonly session: SubscribedSession,
  ) {}

  has(text: string): boolean {
    return this.byText.has(text);
  }

  all(): Subscription[] {
    return [...this.byText.values()];
  }

  /** Whether a subscription that is not shared matches the topic. */
  hasMatch(topic: string): boolean {
    return this.all().some(
      ({ filter, shareName }) => shareName === undefined && matches(filter, topic),
    );
  }

  /** The subscription that decides how it gets a topic, to name in a trace. */
  filterFor(topic: string): string | undefined {
    const matching: Subscription[] = [];
    let searched = 0;
    for (const subscription of this.byText.values()) {
      if (matches(subscription.filter, topic)) matching.push(subscription);
      if (++searched === FILTERS_SEARCHED_MAX) break;
    }
    return foremostOf(matching)?.text;
  }

  /** Undefined if the session has as many as it may. */
  add(spec: SubscriptionSpec): Promise<{ subscription: Subscription; isNew: boolean } | undefined> {
    return this.exclusively(spec.text, async () => {
      // The same text is another filter once the tenant has changed how it reads `#`.
      const { filter = spec.filter } = this.byText.get(spec.text) ?? {};
      if (filter !== spec.filter) await this.removeNow(spec.text);
      const previous = this.byText.get(spec.text);
      if (previous === undefined && this.count >= this.deps.subscriptionsMax) return undefined;
      if (previous === undefined) this.count++;
      const subscription = this.subscriptionOf(spec, previous?.replayNumber);
      // A persistent session gets QoS 1 and 2 from its inbox, and QoS 0 live. So that a change of
      // QoS loses nothing [MQTT5-3.8.4-4], the path that it will use is opened first.
      const isStoredFirst = spec.qos > 0 || previous === undefined;
      const isStored = this.session.inbox !== undefined;
      if (isStored && isStoredFirst && !(await this.store(spec.text, subscription)))
        return void (previous === undefined && this.count--);
      await this.activate(subscription, previous);
      if (isStored && !isStoredFirst) await this.storeOrFail(spec.text, subscription);
      return { subscription, isNew: previous === undefined };
    });
  }

  remove(text: string): Promise<ReasonCode> {
    return this.exclusively(text, () => this.removeNow(text));
  }

  /** Stores that a persistent subscription's retained messages are due. */
  noteReplay(text: string, replayNumber: number): Promise<void> {
    return this.exclusively(text, async () => {
      const subscription = this.byText.get(text);
      if (subscription === undefined) return;
      subscription.replayNumber = replayNumber;
      await this.save(text, subscription);
    });
  }

  onRulesChanged(): void {
    this.forbidden = undefined;
    for (const subscription of this.byText.values()) this.noteIfForbidden(subscription);
  }

  isForbidden(text: string): boolean {
    return this.forbidden?.has(text) === true;
  }

  /** A forbidden subscription that matches the topic, unless an allowed one matches too. */
  forbiddenFor(topic: string): Subscription | undefined {
    if (this.forbidden === undefined) return undefined;
    const isMatch = ({ filter }: Subscription): boolean => matches(filter, topic);
    const found = [...this.forbidden.values()].find(isMatch);
    const isAllowed = (each: Subscription): boolean =>
      isMatch(each) && !this.isForbidden(each.text);
    return found && !this.all().some(isAllowed) ? found : undefined;
  }

  /** Takes up a resumed session's subscriptions. */
  async restore(records: SubscriptionRecord[]): Promise<void> {
    this.count = records.length;
    await allEnded(
      records.map((each) =>
        this.activate(this.subscriptionOf({ shareName: undefined, ...each }, each.replayNumber)),
      ),
    );
  }

  /** Takes this edge out of every route. What is stored stays. */
  async close(): Promise<void> {
    const all = this.all();
    this.byText.clear();
    await allEnded(all.map((subscription) => this.deactivate(subscription)));
  }

  private async removeNow(text: string): Promise<ReasonCode> {
    const subscription = this.byText.get(text);
    if (subscription === undefined) return ReasonCode.NoSubscriptionExisted;
    this.byText.delete(text);
    this.forbidden?.delete(text);
    this.count--;
    await this.deactivate(subscription);
    await this.storeOrFail(text, undefined);
    return ReasonCode.Success;
  }

  private noteIfForbidden(subscription: Subscription): void {
    const { rights } = this.session;
    if (rights.maySubscribe(subscription.text)) return;
    (this.forbidden ??= new Map()).set(subscription.text, subscription);
  }

  private exclusively<T>(text: string, change: () => Promise<T>): Promise<T> {
    return this.deps.mutex.run(`${this.session.sessionKey} ${text}`, change);
  }

  private subscriptionOf(spec: SubscriptionSpec, replayNumber: number | undefined): Subscription {
    const { text, filter, shareName, qos, noLocal, retainAsPublished, subscriptionId } = spec;
    const subscriber = this.session.deliveries;
    return {
      text,
      filter,
      shareName,
      qos,
      noLocal,
      retainAsPublished,
      subscriptionId,
      subscriber,
      replayNumber,
    };
  }

  private async activate(subscription: Subscription, previous?: Subscription): Promise<void> {
    const { local, members, announcer } = this.deps;
    this.byText.set(subscription.text, subscription);
    this.noteIfForbidden(subscription);
    if (previous === undefined) this.session.tenantState.stats.subscriptions++;
    const steps = previous === undefined ? [announcer.hold(this.routeOf(subscription))] : [];
    if (subscription.shareName === undefined) {
      local.add(this.session.tenant, subscription);
      if (previous !== undefined) local.remove(this.session.tenant, previous);
    } else {
      steps.push(members.join(this.session, subscription, previous));
    }
    await allEnded(steps);
    this.deps.onSubscribed(this.session.tenant, subscription.filter);
  }

  private async deactivate(subscription: Subscription): Promise<void> {
    const { local, members, announcer } = this.deps;
    this.session.tenantState.stats.subscriptions--;
    announcer.release(this.routeOf(subscription));
    if (subscription.shareName === undefined) local.remove(this.session.tenant, subscription);
    else await members.leave(subscription);
  }

  private routeOf({ filter, shareName }: Subscription): EdgeRoute {
    const { tenant } = this.session;
    return [tenant, filter, shareName === undefined ? null : keys.group(tenant, shareName, filter)];
  }

  /** Resolves once every edge routes by it. False if the matcher has no room for it. */
  private async store(text: string, subscription: Subscription | undefined): Promise<boolean> {
    const { inbox, sessionKey } = this.session;
    if (inbox === undefined) return true;
    if (!(await this.save(text, subscription))) return false;
    await this.deps.journals.ask(sessionKey, "awaitRoutes", null);
    return true;
  }

  /** For a change that is made already. The connection ends, and the next finds what is stored. */
  private async storeOrFail(text: string, subscription: Subscription | undefined): Promise<void> {
    if (!(await this.store(text, subscription)))
      throw new StoreRefusal("there is no room to change a subscription");
  }

  private async save(text: string, subscription: Subscription | undefined): Promise<boolean> {
    const { inbox, sessionKey } = this.session;
    const record = subscription === undefined ? null : { ...subscription, subscriber: undefined };
    const command = { name: "saveSubscription", inbox: inbox!, text, record } as const;
    return (await this.deps.journals.of(sessionKey).command(command)).status !== Status.Refused;
  }
}
