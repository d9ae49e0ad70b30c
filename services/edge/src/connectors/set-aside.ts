// The messages that a connector's far side has refused. They lie in an inbox that nobody is fed from.
import { appendToConnector } from "@dunlin/cluster";
import { ByteReader } from "@dunlin/protocol";
import { connectorKey, Priority, readParcel, Status, type Parcel } from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";

const PAGE_MESSAGES = 1000;

type Partitions = Pick<Journals, "of" | "ask">;

export interface SetAside extends Required<Parcel> {
  readonly index: number;
}

export async function readSetAside(
  journals: Partitions,
  connector: string,
  from: number,
  limit: number,
): Promise<{ inbox: number; endIndex: number; items: SetAside[] }> {
  const key = connectorKey(connector, "set-aside");
  const page = await journals.ask(key, "peekGroup", { key, from, limit });
  const { inbox = 0, endIndex = 0, parcels = [] } = page ?? {};
  const items = parcels.map(([index, text]) => {
    const parcel = readParcel(new ByteReader(Buffer.from(text, "base64"))) as Required<Parcel>;
    return { index, ...parcel };
  });
  return { inbox, endIndex, items };
}

/**
 * Removes those that are there now, or the one with this id, each once `take` has resolved with true.
 * It stops after a page in which one has not.
 */
export async function takeSetAside(
  journals: Partitions,
  connector: string,
  id: string | undefined,
  take: (item: SetAside) => Promise<boolean>,
): Promise<{ count: number; isComplete: boolean }> {
  const partition = journals.of(connectorKey(connector, "set-aside"));
  let count = 0;
  // What is refused again comes back at the end, and must not be taken a second time.
  for (let from = 0, end = Infinity; ;) {
    const { inbox, endIndex, items } = await readSetAside(journals, connector, from, PAGE_MESSAGES);
    end = Math.min(end, endIndex);
    const due = items.filter(({ index }) => index < end);
    if (due.length === 0) return { count, isComplete: true };
    from = due.at(-1)!.index + 1;
    const wanted = due.filter(({ stamp }) => id === undefined || stamp.id === id);
    const results = await Promise.all(wanted.map(take));
    const taken = wanted.filter((_, at) => results[at]);
    for (const { index } of taken) partition.finish(inbox, index);
    // Nobody is told when a finish is stored, but this answer comes after it.
    if (taken.length > 0) await partition.command({ name: "locate", inbox });
    count += taken.length;
    if (taken.length < wanted.length) return { count, isComplete: false };
  }
}

/** False if the store has no room. It keeps its id, and goes in even if the inbox is full. */
export async function requeue(
  journals: Partitions,
  connector: string,
  { message, publisher, stamp }: SetAside,
): Promise<boolean> {
  const parcel = { message, publisher, stamp: { ...stamp, refusal: undefined } };
  const { status } = await appendToConnector(journals, connector, "out", parcel, Priority.Owed);
  return status === Status.Done;
}
