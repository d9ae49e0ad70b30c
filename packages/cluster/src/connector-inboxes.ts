import {
  connectorKey,
  deliveryOptions,
  type ConnectorInbox,
  type Parcel,
  type Result,
} from "@dunlin/wire";
import type { PartitionLinks } from "./journal/partition-links.ts";

/** Adds one message to an inbox of a connector. It does not wait for credit, so the caller bounds its work. */
export function appendToConnector(
  partitions: Pick<PartitionLinks, "of">,
  connector: string,
  which: ConnectorInbox,
  { message, publisher, stamp }: Required<Parcel>,
  priority: number,
): Promise<Result> {
  const inbox = connectorKey(connector, which);
  const recipients = [{ inbox, options: deliveryOptions(message.qos, false) }];
  return new Promise((onResult) =>
    partitions
      .of(inbox)
      .append(message, publisher, undefined, priority, recipients, { onResult }, stamp),
  );
}
