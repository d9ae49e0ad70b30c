import type { ResultWaiter } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import type { Waiter } from "@dunlin/runtime";
import type { Span, Spans } from "@dunlin/telemetry";
import { deliveryOptions, Status, type MemberId, type Stamp } from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";
import { Attribute } from "../observe/attributes.ts";
import type { Drops } from "../observe/drops.ts";
import type { Sender } from "../observe/tracer.ts";
import type { ConnectorTarget } from "../routing/topic-cache.ts";
import { storeErrorOf, type AppendingSender } from "./appender.ts";
import type { Publication } from "./publication.ts";

export interface ConnectorAppenderDeps {
  readonly edge: MemberId;
  readonly journals: Pick<Journals, "of">;
  readonly drops: Pick<Drops, "countNamed">;
  readonly spans: Spans;
}

/** Puts a message of any QoS into connectors' inboxes, stamped with who published it. */
export class ConnectorAppender {
  private stampCount = 0;

  constructor(private readonly deps: ConnectorAppenderDeps) {}

  /** Whether their partitions have credit. If not, the waiter is resumed when they have. */
  admits(connectors: readonly ConnectorTarget[], waiter: Waiter): boolean {
    for (const { key } of connectors) if (!this.deps.journals.of(key).admits(waiter)) return false;
    return true;
  }

  append(
    connectors: readonly ConnectorTarget[],
    { hash, mayResend, sender }: AppendingSender & { readonly sender: Sender },
    publication: Publication,
    nowMs: number,
  ): void {
    const { priority } = publication;
    const origin = mayResend ? publication.origin : undefined;
    for (const { name, key } of connectors) {
      let { message } = publication.hold();
      let waiter: ResultWaiter = message.qos > 0 ? publication : this.unanswered(name, publication);
      if (message.trace !== undefined) [message, waiter] = this.traced(name, message, waiter);
      const recipients = [{ inbox: key, options: deliveryOptions(message.qos, message.qos === 0) }];
      const stamp = this.stamp(sender, nowMs);
      this.deps.journals.of(key).append(message, hash, origin, priority, recipients, waiter, stamp);
    }
  }

  /** Each connector's copy has an id of its own: two may feed one stream, which would keep only one. */
  stamp({ tenant, clientId, user }: Omit<Sender, "sessionKey">, atMs: number): Stamp {
    const id = `${this.deps.edge}-${(this.stampCount++).toString(36)}`;
    return { id, atMs, tenant, clientId, user };
  }

  /** For a message that the store has no room for, and whose publisher cannot be told. */
  drop(connectors: readonly Pick<ConnectorTarget, "name">[], trace?: string): void {
    for (const { name } of connectors) {
      this.deps.drops.countNamed("connector_store_full", { connector: name }, 1);
      if (trace !== undefined) this.beginSpan(trace, name).end("store_full");
    }
  }

  /** At QoS 0 a refusal is this connector's drop, since the other recipients have the message. */
  private unanswered(name: string, publication: Publication): ResultWaiter {
    return {
      onResult: ({ status }) => {
        if (status === Status.Refused) this.drop([{ name }]);
        publication.release();
      },
    };
  }

  private beginSpan(trace: string, name: string): Span {
    const attributes = { [Attribute.inbox]: "connector", [Attribute.connector]: name };
    return this.deps.spans.begin(trace, "store", "client", attributes);
  }

  private traced(name: string, message: Message, waiter: ResultWaiter): [Message, ResultWaiter] {
    const span = this.beginSpan(message.trace!, name);
    const onResult: ResultWaiter["onResult"] = (result) => {
      span.end(storeErrorOf(result));
      waiter.onResult(result);
    };
    return [message.tracedAt(span.trace), { onResult }];
  }
}
