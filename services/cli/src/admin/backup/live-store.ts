import type { StoreAccess } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";
import { EndMarks, type ReadableLog, type ReadableStore } from "@dunlin/store";
import { streams } from "@dunlin/wire";
import { streamsOf } from "./manifest.ts";

export interface LiveStore extends ReadableStore {
  /** The names of the streams that should be there and are not. They read as empty. */
  readonly missing: readonly string[];
}

/** The store as NATS has it, whether or not a broker is using it. */
export async function findLiveStore(access: StoreAccess): Promise<LiveStore> {
  const { length } = await access.journalNames();
  if (length === 0) throw new StartupError("There is no Dunlin store here.");
  const missing: string[] = [];
  const logs: ReadableLog[] = [];
  for (const names of streamsOf(length)) {
    const found = await access.find(names);
    if (found === undefined) missing.push(names.name);
    logs.push(found ?? emptyLog(names.name));
  }
  const [retained, ...journals] = logs;
  const members = missing.length === 0 ? await access.find(streams.members) : undefined;
  const marks = members && new EndMarks(members, await access.storeId(length));
  const endOf = async (log: ReadableLog, partition: number): Promise<number> =>
    Math.max(
      (await marks?.read(partition)) ?? 0,
      (await log.usage()).lastRevision,
      missing.includes(log.name) ? 1 : 0,
    );
  return { retained: retained!, journals, ends: await Promise.all(journals.map(endOf)), missing };
}

export async function bytesOf({ journals, retained }: ReadableStore): Promise<number> {
  const usages = await Promise.all([retained, ...journals].map((each) => each.usage()));
  return usages.reduce((sum, { bytes }) => sum + bytes, 0);
}

function emptyLog(name: string): ReadableLog {
  const nothing = (): Promise<undefined> => Promise.resolve(undefined);
  const usage = { bytes: 0, bytesMax: Infinity, replicas: 1, lastRevision: 0 };
  return {
    name,
    get: nothing,
    next: nothing,
    at: nothing,
    scan: nothing,
    usage: () => Promise.resolve(usage),
  };
}
