// What a partition's owner tells of connectors, and of the messages that wait for them.
import type { views } from "@dunlin/admin";
import { ByteReader } from "@dunlin/protocol";
import type { Inbox, Partition } from "@dunlin/store";
import { readParcel, type PartitionAnswer, type PartitionQuery } from "@dunlin/wire";

const PAGE_BYTES_MAX = 1024 * 1024;

interface Served {
  readonly partition: Pick<Partition, "state" | "reader">;
}

/** Saves reading the same message back each time that a stalled backlog is measured. */
const oldest = new WeakMap<Inbox, { readonly index: number; readonly atMs: number | undefined }>();

export const CONNECTOR_ANSWERS = {
  listConnectors: ({ partition: { state } }: Served): PartitionAnswer<"listConnectors"> => {
    const found: PartitionAnswer<"listConnectors"> = [];
    for (const { revision, record } of state.groups.values())
      if (record.connector !== undefined) found.push({ revision, value: record });
    return found;
  },

  measureConnector: async (served: Served, key: string): Promise<views.ConnectorBacklog> => {
    const inbox = served.partition.state.groups.get(key)?.inbox;
    if (inbox === undefined || inbox.count === 0) return { messages: 0, bytes: 0 };
    const { count: messages, bytes } = inbox;
    return { messages, bytes, oldestAtMs: await oldestAtMs(served, inbox) };
  },

  peekGroup: async (
    served: Served,
    { key, from, limit }: PartitionQuery<"peekGroup">,
  ): Promise<PartitionAnswer<"peekGroup">> => {
    const inbox = served.partition.state.groups.get(key)?.inbox;
    if (inbox === undefined) return null;
    const parcels: [number, string][] = [];
    for (let bytes = 0; parcels.length < limit && bytes < PAGE_BYTES_MAX;) {
      const found = await readFrom(served, inbox, from);
      if (found === undefined) break;
      parcels.push([found.index, found.parcel.toString("base64")]);
      bytes += found.parcel.length;
      from = found.index + 1;
    }
    return { inbox: inbox.number, endIndex: inbox.endIndex, parcels };
  },

  listRetainedTenants: ({ partition: { state } }: Served): string[] => {
    const tenants = new Set<string>();
    for (const { tenant } of state.retained.byKey.values()) tenants.add(tenant);
    return [...tenants];
  },
};

async function oldestAtMs(served: Served, inbox: Inbox): Promise<number | undefined> {
  const known = oldest.get(inbox);
  if (known !== undefined && known.index === inbox.peekFrom(0)?.index) return known.atMs;
  const found = await readFrom(served, inbox, 0);
  if (found === undefined) return undefined;
  const atMs = readParcel(new ByteReader(found.parcel)).stamp?.atMs;
  oldest.set(inbox, { index: found.index, atMs });
  return atMs;
}

/** The first unfinished message at or after an index. */
async function readFrom(
  { partition: { state, reader } }: Served,
  inbox: Inbox,
  from: number,
): Promise<{ index: number; parcel: Buffer } | undefined> {
  for (let item; (item = inbox.peekFrom(from));) {
    const { index, slot } = item;
    // During the read it may be moved by the cleaner, or finished and its slot given to another.
    const parcel = await reader.read(slot, state.table.recordOf(slot));
    if (parcel !== undefined) return { index, parcel };
  }
  return undefined;
}
