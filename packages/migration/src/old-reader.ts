import type { FoundStream } from "@dunlin/cluster";
import type { Scope } from "@dunlin/runtime";
import type { Entry } from "@dunlin/store";
import { FormatError } from "@dunlin/wire";

const PROGRESS_MS = 2000;

/** Reads an old stream to its end, and logs how far it is. */
export async function* readPages(
  { clock, log, signal }: Scope,
  stream: FoundStream | undefined,
): AsyncGenerator<Entry<Buffer | undefined>[]> {
  if (stream === undefined) return;
  let [read, loggedAtMs] = [0, clock.monotonicMs()];
  for await (const page of stream.pages()) {
    signal.throwIfAborted();
    yield page;
    read += page.length;
    if (read < stream.count && clock.monotonicMs() - loggedAtMs < PROGRESS_MS) continue;
    loggedAtMs = clock.monotonicMs();
    log.info({ stream: stream.name, read, of: stream.count }, "migrating");
  }
  if (read < stream.count)
    throw new FormatError(`${stream.name} gave only ${read} of its ${stream.count} entries`);
}

/** The last value of each key, less those that were removed and those for which `decode` gives none. */
export async function readBucket<T>(
  scope: Scope,
  bucket: FoundStream | undefined,
  decode: (entry: Entry, what: string) => T | undefined,
): Promise<Map<string, Entry<T>>> {
  const values = new Map<string, Entry<T>>();
  for await (const page of readPages(scope, bucket)) {
    for (const { key, revision, value: bytes } of page) {
      const what = nameOf(bucket!, revision, key);
      const value = bytes && decode({ key, revision, value: bytes }, what);
      if (value === undefined) values.delete(key);
      else values.set(key, { key, revision, value });
    }
  }
  return values;
}

/** With all that an operator needs to look at an entry, or to remove it. */
export function nameOf(stream: FoundStream, revision: number, key: string): string {
  return `entry ${revision} of ${stream.name} (key ${key})`;
}
