import type { PartitionLink } from "@dunlin/cluster";
import type { Span, Spans } from "@dunlin/telemetry";
import {
  deliveryOptions,
  Status,
  type InboxRecipient,
  type Principal,
  type Result,
} from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";
import { Attribute } from "../observe/attributes.ts";
import { WITHHELD_NAMED_MAX } from "../observe/drops.ts";
import { TracedFanOut, traceUnnamedWithheld } from "../observe/traced-fan-out.ts";
import { lowerQos, type Recipient } from "../routing/recipient.ts";
import type { Route, StoredSubscriber } from "../routing/route.ts";
import type { Publication } from "./publication.ts";
import type { StoredReaders } from "./stored-readers.ts";

const FOR_SESSIONS = { [Attribute.inbox]: "session" };

export interface AppenderDeps {
  readonly journals: Pick<Journals, "of" | "ask" | "partitions">;
  readonly readers: Pick<StoredReaders, "mayReceive" | "countWithheld">;
  readonly spans: Spans;
  readonly tracedDeliveriesMax: number;
}

export interface AppendingSender {
  readonly sessionKey: string;
  /** A hash of the session, for groups that keep each publisher with one member. */
  readonly hash: number;
  /** Only a persistent publisher sends a message again, so only then need inboxes know its origin. */
  readonly mayResend: boolean;
}

/** Puts a QoS 1 or 2 message into inboxes. Each partition gets it once, with a list of its recipients. */
export class Appender {
  constructor(private readonly deps: AppenderDeps) {}

  /** What a QoS 1 or 2 message comes to for a session's inbox. With no grant above QoS 0, nothing. */
  wayTo(
    recipient: Recipient<StoredSubscriber>,
    publisherSession: string,
    topic: string,
  ): "stored" | "withheld" | undefined {
    if (!recipient.grantFor(publisherSession)?.qos) return undefined;
    return this.deps.readers.mayReceive(recipient.target.principal, topic) ? "stored" : "withheld";
  }

  isForSessions({ inboxes }: Route, publisherSession: string, topic: string): boolean {
    for (const recipient of inboxes)
      if (this.wayTo(recipient, publisherSession, topic) === "stored") return true;
    return false;
  }

  toSessions({ inboxes }: Route, sender: AppendingSender, publication: Publication): void {
    const { journals, spans, tracedDeliveriesMax } = this.deps;
    const { message } = publication;
    const traced =
      message.trace === undefined
        ? undefined
        : new TracedFanOut(spans, message, tracedDeliveriesMax, FOR_SESSIONS);
    let gathered: InboxRecipient[] = [];
    let withheld: Principal[] | undefined;
    for (let at = 0; at < inboxes.length; at++) {
      const recipient = inboxes[at]!;
      const { inbox, principal, partition } = recipient.target;
      const link = journals.partitions[partition]!;
      const way = this.wayTo(recipient, sender.sessionKey, message.topic);
      if (way === "withheld") (withheld ??= []).push(principal);
      else if (way === "stored") {
        const { qos, retainAsPublished, subscriptionIds } = recipient.grantFor(sender.sessionKey)!;
        const retain = message.retain && retainAsPublished;
        const options = deliveryOptions(lowerQos(message.qos, qos), retain, subscriptionIds);
        if (traced?.admit())
          this.appendTraced(link, { inbox, options }, sender, publication, principal.clientId);
        else gathered.push({ inbox, options });
      }
      if (gathered.length === 0 || inboxes[at + 1]?.target.partition === partition) continue;
      this.append(link, gathered, sender, publication, traced?.remainingTrace);
      gathered = [];
    }
    traced?.end();
    if (withheld) this.withhold(withheld, publication);
  }

  /** Counts a message that is not stored for these subscribers, who may not read it. */
  withhold(principals: readonly Principal[], { topic, message }: Publication): void {
    this.deps.readers.countWithheld(principals, topic.tenant, message.topic);
    if (message.trace === undefined) return;
    for (const { clientId } of principals.slice(0, WITHHELD_NAMED_MAX))
      this.beginSpan(message.trace, clientId).end("not_authorized");
    traceUnnamedWithheld(
      this.deps.spans,
      message,
      principals.length - WITHHELD_NAMED_MAX,
      FOR_SESSIONS,
    );
  }

  /** `mayWait`: a persistent member may read it. */
  toGroup(
    group: string,
    mayWait: boolean,
    sender: AppendingSender,
    publication: Publication,
  ): void {
    const partition = this.deps.journals.of(group);
    const recipient = { inbox: group, options: deliveryOptions(publication.message.qos, mayWait) };
    if (publication.message.trace === undefined)
      this.append(partition, [recipient], sender, publication);
    else this.appendTraced(partition, recipient, sender, publication);
  }

  private append(
    partition: PartitionLink,
    recipients: InboxRecipient[],
    { hash, mayResend }: AppendingSender,
    publication: Publication,
    trace?: string,
  ): void {
    const { message, priority } = publication;
    const origin = mayResend ? publication.origin : undefined;
    const stored = trace === undefined ? message : message.tracedAt(trace);
    partition.append(stored, hash, origin, priority, recipients, publication.hold());
  }

  /** The trace goes on from a span of this recipient's own, so it gets a copy of its own. */
  private appendTraced(
    partition: PartitionLink,
    recipient: InboxRecipient,
    { hash, mayResend }: AppendingSender,
    publication: Publication,
    clientId?: string,
  ): void {
    const { message, priority } = publication.hold();
    const origin = mayResend ? publication.origin : undefined;
    const span = this.beginSpan(message.trace!, clientId);
    const named = typeof recipient.inbox === "string" && this.nameGroup(span, recipient.inbox);
    partition.append(message.tracedAt(span.trace), hash, origin, priority, [recipient], {
      onResult: (result) => {
        const end = (): void => span.end(storeErrorOf(result));
        if (named) void named.then(end);
        else end();
        publication.onResult(result);
      },
    });
  }

  /** A route has only a group's key. If the edge leaves the cluster meanwhile, no span matters. */
  private async nameGroup({ attributes }: Span, group: string): Promise<void> {
    const found = await this.deps.journals.ask(group, "readGroup", group).catch(() => null);
    if (found === null) return;
    attributes[Attribute.shareName] = found.value.shareName;
    attributes[Attribute.filter] = found.value.filter;
  }

  private beginSpan(trace: string, clientId: string | undefined): Span {
    return this.deps.spans.begin(trace, "store", "client", {
      [Attribute.inbox]: clientId === undefined ? "group" : "session",
      ...(clientId !== undefined && { [Attribute.clientId]: clientId }),
    });
  }
}

/** For the span of an append. */
export function storeErrorOf({ status }: Result): string | undefined {
  if (status === Status.Refused) return "store_full";
  if (status === Status.Stale) return "inbox_gone";
  return status === Status.Dropped ? "inbox_full" : undefined;
}
