import { Scope, systemRuntime, type Runtime } from "@dunlin/runtime";
import { ByteReader } from "@dunlin/protocol";
import { readParcel } from "@dunlin/wire";
import { inspect, type Inspection, type ReadableStore } from "../damage/inspect.ts";
import { Journal } from "../log/journal.ts";
import { readRecord } from "../log/message-reader.ts";
import { MemoryStream } from "../memory-stream.testing.ts";
import { PartitionState } from "../state/state.ts";
import { Rebuild } from "./rebuild.ts";

export const newScope = () => new Scope(systemRuntime({} as Runtime["log"]));

export function emptyStore(length: number) {
  const journals = Array.from({ length }, (_, at) => new MemoryStream(`journal ${at}`));
  return { journals, retained: new MemoryStream("retained"), ends: journals.map(() => 0) };
}

export async function inspectAll(store: ReadableStore): Promise<Inspection[]> {
  const all = [];
  for await (const each of inspect(store, () => {})) all.push(each);
  return all;
}

export async function openJournal(scope: Scope, log: MemoryStream): Promise<Journal> {
  const onFailure = (error: unknown) => scope.fail(error as Error);
  const position = { state: new PartitionState(), lastSequence: 0, tailBytes: 0 };
  const journal = new Journal({ scope, log, payloadBytesMax: 2 ** 14, onFailure }, position);
  await journal.fence();
  return journal;
}

export async function rebuilt(from: ReadableStore, partitions: number) {
  const [scope, store] = [newScope(), emptyStore(partitions)];
  const journals = await Promise.all(store.journals.map((log) => openJournal(scope, log)));
  const rebuild = new Rebuild(from, { journals, retained: store.retained, onBytes() {} });
  for (const each of await inspectAll(from)) await rebuild.add(each);
  await rebuild.finish();
  scope.end();
  return store;
}

export async function bytesIn({ log, state: { table } }: Inspection, slot: number) {
  const record = (await readRecord(log, table.recordOf(slot)))!;
  return record.subarray(table.offsetOf(slot), table.offsetOf(slot) + table.sizeOf(slot));
}

/** By session, the payloads that wait for it. */
export async function backlogsOf(store: ReadableStore): Promise<Record<string, string[]>> {
  const backlogs: Record<string, string[]> = {};
  for (const found of await inspectAll(store)) {
    for (const inbox of found.state.inboxes.values()) {
      inbox.takeBefore(Infinity);
      const parcels = await Promise.all(inbox.open.map(({ slot }) => bytesIn(found, slot)));
      backlogs[inbox.key] = parcels.map((bytes) =>
        readParcel(new ByteReader(bytes), bytes.length).message.payload.toString(),
      );
    }
  }
  return backlogs;
}
