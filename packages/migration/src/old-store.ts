import type { Catalog, FoundStream } from "@dunlin/cluster";
import { MANIFEST_KEY, type Stream } from "@dunlin/store";
import { journalStream, streams } from "@dunlin/wire";
import { oldStreams } from "./format-1/names.ts";

/** The streams that a migration reads. One that is missing counts as empty. */
export type OldStore = Record<
  keyof typeof oldStreams | "groups" | "retained",
  FoundStream | undefined
>;

/** Undefined if there is none of the streams that only format 1 has. */
export async function findOldStore(catalog: Catalog): Promise<OldStore | undefined> {
  const [sessions, subscriptions, inboxes] = await Promise.all([
    catalog.find(oldStreams.sessions),
    catalog.find(oldStreams.subscriptions),
    catalog.find(oldStreams.inboxes),
  ]);
  if (!sessions && !subscriptions && !inboxes) return undefined;
  const [groups, retained] = await Promise.all([
    catalog.find(streams.groups),
    catalog.find(streams.retained),
  ]);
  return { sessions, subscriptions, inboxes, groups, retained };
}

/** The first journal's first manifest is the one write that makes a store one of format 2. */
export async function isCommitted(firstJournal: Pick<Stream, "get"> | undefined): Promise<boolean> {
  return (await firstJournal?.get(MANIFEST_KEY)) !== undefined;
}

/** Whether the old streams are still the store, whatever the journals hold. */
export async function awaitsMigration(catalog: Catalog): Promise<boolean> {
  if ((await findOldStore(catalog)) === undefined) return false;
  return !(await isCommitted(await catalog.find(journalStream(0))));
}
