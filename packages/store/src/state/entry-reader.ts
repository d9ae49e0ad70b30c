// Entries as values, for the tools that rewrite them. An owner uses `applyEntries`, which allocates less.
import { ByteReader } from "@dunlin/protocol";
import { FormatError, readJson, readOptions, readOrigin, type DeliveryOptions } from "@dunlin/wire";
import { EntryKind, type Change, type Enqueued } from "./entries.ts";

function repeat<T>(reader: ByteReader, read: () => T): T[] {
  const all: T[] = [];
  for (let left = reader.uint(); left > 0; left--) all.push(read());
  return all;
}

type Item = { slot: number; options: DeliveryOptions };

function location(r: ByteReader): Record<"slot" | "record" | "offset" | "size", number> {
  return { slot: r.uint(), record: r.uint(), offset: r.uint(), size: r.uint() };
}

const LAYOUTS = {
  Message: (r) => {
    const [slot, size] = [r.uint(), r.uint()];
    return { slot, size, offset: r.skip(size) };
  },
  Enqueue: (r) => ({
    slot: r.uint(),
    origin: readOrigin(r),
    recipients: repeat<Enqueued>(r, () => ({ inbox: r.uint(), options: readOptions(r) })),
  }),
  Finish: (r) => ({ inbox: r.uint(), index: r.uint() }),
  Release: (r) => ({ inbox: r.uint(), index: r.uint() }),
  Skip: (r) => ({ inbox: r.uint(), index: r.uint(), to: r.uint() }),
  Retain: (r) => ({ revision: r.uint(), key: r.text(), value: r.sized() }),
  Batch: (r) => ({ number: r.uint(), floor: r.uint(), edge: r.text(), results: r.sized() }),
  Change: (r) => ({ change: readJson(r) as Change }),
  Location: location,
  // To the tools it is a Location. A message has its expiry again wherever they write it.
  ExpiringLocation: (r) => ({ kind: "Location" as const, ...location(r), expiry: r.uint() }),
  Items: (r) => ({
    inbox: r.uint(),
    items: repeat<Item>(r, () => ({ slot: r.uint(), options: readOptions(r) })),
  }),
  Miss: (r) => ({ inbox: r.uint(), count: r.uint(), atMs: r.uint() }),
  Expire: (r) => ({ inbox: r.uint(), index: r.uint(), count: r.uint(), atMs: r.uint() }),
} satisfies Record<keyof typeof EntryKind, (reader: ByteReader) => object>;

type Layouts = typeof LAYOUTS;

/** `bytes` is the whole entry as it was written. */
export type ParsedEntry = {
  [Kind in keyof Layouts]: { kind: Kind; bytes: Buffer } & ReturnType<Layouts[Kind]>;
}[keyof Layouts];

const NAMES = new Map(
  Object.entries(EntryKind).map(([name, kind]) => [kind as number, name as keyof Layouts]),
);

export function parseEntries(record: Buffer): ParsedEntry[] {
  const entries: ParsedEntry[] = [];
  for (const reader = new ByteReader(record); reader.remaining > 0;) {
    const start = reader.at;
    const kind = NAMES.get(reader.u8());
    if (kind === undefined) throw new FormatError(`an entry has unknown kind ${record[start]}`);
    const fields = LAYOUTS[kind](reader);
    entries.push({ kind, ...fields, bytes: record.subarray(start, reader.at) } as ParsedEntry);
  }
  return entries;
}
