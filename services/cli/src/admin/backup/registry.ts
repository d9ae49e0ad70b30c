// The registry in a backup: a copy of its stream, from which a restore writes one run.
import type { StoreAccess } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";
import { PREFIXES, StoreRefusal, Table, TableWriter, type Gap, type TableLog } from "@dunlin/store";
import { isDamage, REGISTRY } from "@dunlin/wire";
import { fileOf, type Manifest } from "./manifest.ts";
import { Progress } from "./progress.ts";
import { RecordFile, RecordFileWriter } from "./record-file.ts";
import type { Report } from "./report.ts";

/** Adds nothing to the manifest if the store has no registry. */
export async function saveRegistry(
  access: StoreAccess,
  folder: string,
): Promise<Manifest["streams"]> {
  const usage = await (await access.find(REGISTRY))?.usage();
  if (usage === undefined) return {};
  const [file, tail] = [new RecordFileWriter(fileOf(folder, REGISTRY.name)), access.tail(REGISTRY)];
  const progress = new Progress("Copying the registry", usage.bytes);
  // To its very end: no page is trimmed while the last head needs it.
  try {
    while (await tail.hasMore()) {
      const before = file.bytes;
      file.write((await tail.pull()).entries);
      progress.add(file.bytes - before);
    }
  } finally {
    tail.close();
  }
  progress.end();
  return { [REGISTRY.name]: { sha256: file.finish() } };
}

export function registryIn(folder: string, { streams }: Manifest): TableLog | undefined {
  const { name } = REGISTRY;
  return name in streams ? new RecordFile(name, fileOf(folder, name)) : undefined;
}

/** Reads every page that counts. */
export async function checkRegistry(log: TableLog | undefined, report: Report): Promise<void> {
  if (log === undefined) return;
  const table = await open(log, report);
  for (;;) {
    const [{ head }, tally] = [table, new Tally()];
    for await (const rows of table.whatIsLeft(tally.addGap)) tally.add(rows);
    // In a store that is in use, the pages may have been rewritten meanwhile.
    if (tally.gaps.length > 0) await table.refresh();
    if (table.head === head) return tally.tell(report);
  }
}

export async function restoreRegistry(
  access: StoreAccess,
  log: TableLog | undefined,
  report: Report,
): Promise<void> {
  if (log === undefined) return;
  const [source, tally] = [await open(log, report), new Tally()];
  async function* rows(): ReturnType<Table["whatIsLeft"]> {
    for await (const some of source.whatIsLeft(tally.addGap)) yield tally.add(some);
  }
  const target = access.registry();
  try {
    await target.create();
    await new TableWriter(access.scope, target.log, new Table(target.log)).load(rows());
  } catch (cause) {
    if (!(cause instanceof StoreRefusal)) throw cause;
    const advice = "make room for it, and run the restore again";
    throw new StartupError(`NATS refuses the registry (${cause.message}): ${advice}.`, { cause });
  }
  tally.tell(report);
}

/** With a damaged head it is empty, since an earlier head would bring back what was removed. */
async function open(log: TableLog, report: Report): Promise<Table> {
  const table = new Table(log);
  await table.refresh().catch((error: unknown) => {
    if (!isDamage(error)) throw error;
    report.addLoss(`${REGISTRY.name}: its head is damaged, so all devices and bans are lost.`);
  });
  return table;
}

class Tally {
  readonly gaps: Gap[] = [];
  private readonly counts = { device: 0, ban: 0 };

  readonly addGap = (gap: Gap): void => void this.gaps.push(gap);

  add<Rows extends readonly (readonly [string, string])[]>(rows: Rows): Rows {
    for (const [key] of rows) {
      if (key.startsWith(PREFIXES.device)) this.counts.device++;
      else if (key.startsWith(PREFIXES.ban)) this.counts.ban++;
    }
    return rows;
  }

  tell(report: Report): void {
    report.addCounts(this.counts);
    for (const { cause, from, before } of this.gaps) {
      const end = before === undefined ? "to the end" : `up to ${describe(before)}`;
      report.addLoss(`The registry's ${cause}. Entries from ${describe(from)} ${end} may be lost.`);
    }
  }
}

function describe(key: string): string {
  const [noun, prefix] = Object.entries(PREFIXES).find(([, each]) => key.startsWith(each))!;
  return `the ${noun} ${key.slice(prefix.length)}`;
}
