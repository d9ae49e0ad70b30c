import { createMessage } from "@dunlin/protocol";
import {
  decodeResults,
  deliveryOptions,
  DONE,
  keys,
  newSessionState,
  Priority,
  readOutputs,
  RequestWriter,
  type Command,
  type Delivery,
  type InboxLimits,
  type InboxName,
  type Origin,
  type OutputHandler,
  type Result,
  type SessionRecord,
} from "@dunlin/wire";
import { encodeRetained } from "../retained.ts";

const tenant = "acme";

export const messageOf = (payload: string, topic = "a") =>
  createMessage({ topic, payload, qos: 2, retain: false }, 0);

export const retainedKey = (topic: string) => keys.retained(tenant, topic);

export function sessionOf(clientId: string, state: object = {}): SessionRecord {
  return { tenant, clientId, identity: { tenant }, state: { ...newSessionState(60), ...state } };
}

export const groupOf = (shareName: string, cursor = "") => ({
  tenant,
  shareName,
  filter: "#",
  cursor,
  series: "s",
  inbox: 0,
});

export const subscriptionOf = (text: string) =>
  ({
    text,
    filter: text,
    qos: 1,
    noLocal: false,
    retainAsPublished: false,
    subscriptionId: 0,
  }) as const;

/** A batch of one request. */
export interface Sent {
  readonly number: number;
  readonly bytes: Buffer;
  /** Undefined until it is answered. */
  result?: Result;
}

export interface TestFeed {
  readonly inbox: number;
  readonly deliveries: Delivery[];
  endIndex: number;
  credit: number;
}

export const textOf = ({ parcel }: Delivery) => parcel?.message.payload.toString() ?? "released";

interface AppendOptions {
  qos?: number;
  subscriptionIds?: number[];
  origin?: Origin | undefined;
  priority?: number;
}

/** An edge's side of the protocol: it numbers its batches, and sends the unanswered to each new owner. */
export class TestEdge implements OutputHandler {
  limits: InboxLimits = { inboxBytesMax: 2 ** 30, inboxOverflow: "drop-newest" };
  readonly unanswered: Sent[] = [];
  receivedBytes = 0;
  private readonly feeds = new Map<number, TestFeed>();
  private lastNumber = 0;
  private lastFeed = 0;

  constructor(private readonly transmit: (bytes: Buffer) => void) {}

  send(write: (requests: RequestWriter) => void): Sent {
    const [requests, number] = [new RequestWriter(), ++this.lastNumber];
    requests.begin({ number, floor: this.unanswered[0]?.number ?? number, ...this.limits });
    write(requests);
    const sent = { number, bytes: requests.take() };
    this.unanswered.push(sent);
    this.transmit(sent.bytes);
    return sent;
  }

  append(text: string, inboxes: InboxName[], more: AppendOptions = {}) {
    const { qos = 1, subscriptionIds, origin, priority = Priority.Ordinary } = more;
    const options = deliveryOptions(qos, false, subscriptionIds);
    const recipients = inboxes.map((inbox) => ({ inbox, options }));
    return this.send((to) => to.append(messageOf(text), 0, origin, priority, recipients));
  }

  /** An empty text clears the topic. */
  retain(topic: string, text: string, priority: number = Priority.Ordinary) {
    const value = text ? encodeRetained({ tenant, message: messageOf(text, topic) }) : Buffer.of();
    return this.send((to) => to.retain(retainedKey(topic), value, priority));
  }

  command(command: Command) {
    return this.send((to) => to.command(command));
  }

  finish(inbox: number, ...indexes: number[]) {
    return this.send((to) => indexes.forEach((index) => to.finish(inbox, index)));
  }

  /** Reads an inbox from its start, in place of any earlier feed. */
  attach(inbox: number, credit = 2 ** 40): TestFeed {
    for (const [id, each] of this.feeds) if (each.inbox === inbox) this.feeds.delete(id);
    const feed = { inbox, deliveries: [], endIndex: 0, credit };
    this.reattach(feed);
    return feed;
  }

  giveCredit(feed: TestFeed, credit: number) {
    const [id] = [...this.feeds].find(([, each]) => each === feed)!;
    feed.credit += credit;
    this.send((to) => to.flow({ name: "credit", inbox: feed.inbox, feed: id, credit }));
  }

  onNewOwner() {
    for (const { bytes } of [...this.unanswered]) this.transmit(bytes);
    const feeds = [...this.feeds.values()];
    this.feeds.clear();
    for (const feed of feeds) this.reattach(feed);
  }

  receive(outputs: Buffer) {
    this.receivedBytes += outputs.length;
    readOutputs(outputs, this);
  }

  onAnswer(number: number, results: Buffer) {
    const sent = this.unanswered.shift();
    if (sent?.number !== number) throw new Error(`the answer to batch ${number} is out of order`);
    sent.result = decodeResults(results).get(0) ?? DONE;
  }

  onDelivery(id: number, delivery: Delivery) {
    const feed = this.feeds.get(id);
    if (feed === undefined) return;
    feed.deliveries.push(delivery);
    feed.endIndex = delivery.index + 1;
    feed.credit -= delivery.cost;
  }

  onReached(id: number, index: number) {
    const feed = this.feeds.get(id);
    if (feed !== undefined) feed.endIndex = index;
  }

  private reattach(feed: TestFeed) {
    const { inbox, endIndex: from, credit } = feed;
    const id = ++this.lastFeed;
    this.feeds.set(id, feed);
    this.send((to) => to.flow({ name: "attach", inbox, feed: id, from, credit }));
  }
}
