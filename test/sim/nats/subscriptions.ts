import type { NatsMessage } from "@dunlin/nats";
import { matches } from "./world.ts";

export type Subscriber = (message: NatsMessage) => void;

/** The servers' subscriptions. Those that are literal, or end in their only `*`, need no search. */
export class Subscriptions {
  private readonly byFilter = new Map<string, Set<Subscriber>>();
  private readonly searched = new Set<string>();

  add(filter: string, subscriber: Subscriber): void {
    this.byFilter.set(filter, (this.byFilter.get(filter) ?? new Set()).add(subscriber));
    if (/>|\*\.|^\*$/.test(filter)) this.searched.add(filter);
  }

  remove(filter: string, subscriber: Subscriber): void {
    const subscribers = this.byFilter.get(filter);
    if (!subscribers?.delete(subscriber) || subscribers.size > 0) return;
    this.byFilter.delete(filter);
    this.searched.delete(filter);
  }

  of(subject: string): Subscriber[] {
    const filters = [subject, `${subject.slice(0, subject.lastIndexOf("."))}.*`];
    for (const filter of this.searched) if (matches(filter, subject)) filters.push(filter);
    const found: Subscriber[] = [];
    for (const filter of filters) this.byFilter.get(filter)?.forEach((each) => found.push(each));
    return found;
  }

  /** `to` differs from the message's subject when a consumer delivers it. False if nobody listens. */
  send(message: NatsMessage, to = message.subject): boolean {
    const subscribers = this.of(to);
    for (const subscriber of subscribers) subscriber(message);
    return subscribers.length > 0;
  }
}
