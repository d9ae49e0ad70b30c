import type { PartitionLink } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import type { Spans } from "@dunlin/telemetry";
import {
  deliveryOptions,
  Status,
  type InboxRecipient,
  type Principal,
  type Result,
} from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";
import { Attribute } from "../observe/attributes.ts";
import { traceRemaining } from "../observe/traced-delivery.ts";
import { lowerQos } from "../routing/recipient.ts";
import type { Route } from "../routing/route.ts";
import type { Publication } from "./publication.ts";
import type { StoredReaders } from "./stored-readers.ts";

export interface AppenderDeps {
  readonly journals: Pick<Journals, "of" | "partitions">;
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

  /** Whether the message goes into any session's inbox. */
  isForSessions({ inboxes }: Route, { sessionKey }: AppendingSender, { topic }: Message): boolean {
    for (const recipient of inboxes) {
      const qos = recipient.grantFor(sessionKey)?.qos;
      if (qos && this.deps.readers.mayReceive(recipient.target.principal, topic)) return true;
    }
    return false;
  }

  toSessions({ inboxes }: Route, sender: AppendingSender, publication: Publication): void {
    const { journals, readers, tracedDeliveriesMax } = this.deps;
    const { message } = publication;
    let gathered: InboxRecipient[] = [];
    let count = 0;
    let denied: Principal[] | undefined;
    for (let at = 0; at < inboxes.length; at++) {
      const { inbox, principal, partition } = inboxes[at]!.target;
      const grant = inboxes[at]!.grantFor(sender.sessionKey);
      if (grant?.qos && !readers.mayReceive(principal, message.topic))
        (denied ??= []).push(principal);
      else if (grant?.qos) {
        const retain = message.retain && grant.retainAsPublished;
        const options = deliveryOptions(
          lowerQos(message.qos, grant.qos),
          retain,
          grant.subscriptionIds,
        );
        if (++count > tracedDeliveriesMax || message.trace === undefined)
          gathered.push({ inbox, options });
        else
          this.appendTraced(
            journals.partitions[partition]!,
            { inbox, options },
            sender,
            publication,
            principal.clientId,
          );
      }
      if (gathered.length === 0 || inboxes[at + 1]?.target.partition === partition) continue;
      this.append(journals.partitions[partition]!, gathered, sender, publication);
      gathered = [];
    }
    if (denied) readers.countWithheld(denied, publication.topic.tenant, message.topic);
    if (message.trace !== undefined)
      traceRemaining(this.deps.spans, message, count - tracedDeliveriesMax);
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
  ): void {
    const { message, priority } = publication;
    const origin = mayResend ? publication.origin : undefined;
    const untraced = message.trace === undefined ? message : message.tracedAt(undefined);
    partition.append(untraced, hash, origin, priority, recipients, publication.hold());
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
    const span = this.deps.spans.begin(message.trace!, "store", "client", {
      [Attribute.inbox]: clientId === undefined ? "group" : "session",
      ...(clientId !== undefined && { [Attribute.clientId]: clientId }),
    });
    partition.append(message.tracedAt(span.trace), hash, origin, priority, [recipient], {
      onResult: (result) => {
        span.end(storeErrorOf(result));
        publication.onResult(result);
      },
    });
  }
}

/** For the span of an append. */
export function storeErrorOf({ status }: Result): string | undefined {
  if (status === Status.Refused) return "store_full";
  return status === Status.Dropped ? "inbox_full" : undefined;
}
