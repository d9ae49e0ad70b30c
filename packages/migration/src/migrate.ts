import type { Catalog, Member } from "@dunlin/cluster";
import { StartupError } from "@dunlin/runtime";
import { Journal, PartitionState, StoreRefusal, type Log } from "@dunlin/store";
import { Conversion } from "./conversion.ts";
import { Draft } from "./draft.ts";
import { findOldStore, isCommitted, type OldStore } from "./old-store.ts";
import { asRefusal } from "./refusal.ts";
import { checkRoom, noRoom } from "./room.ts";
import { verify } from "./verify.ts";

export interface MigrationDeps extends Pick<Member, "scope" | "storage" | "transport"> {
  readonly catalog: Catalog;
}

/**
 * One attempt, from scratch. It changes nothing but the journals, and those count for nothing until
 * its last write. It returns with the store uncommitted if it must be tried again.
 */
export async function migrate(deps: MigrationDeps, old: OldStore): Promise<void> {
  const { scope, storage } = deps;
  const startedAtMs = scope.clock.monotonicMs();
  scope.log.info({ partitions: storage.journals.length }, "migrating the store of release 0.1");
  const drafts: Draft[] = [];
  for (const log of storage.journals) {
    const draft = await beginDraft(deps, log);
    if (draft === undefined) return;
    drafts.push(draft);
  }
  const conversion = new Conversion(scope, drafts, old);
  const completions = await scope
    .guard(writeDrafts(deps, old, drafts, conversion))
    .catch(async (error: unknown) => {
      scope.end();
      const refusal = error instanceof StoreRefusal ? noRoom(old) : asRefusal(error);
      // No attempt will follow soon, so the room is given back.
      if (refusal instanceof StartupError) await Promise.all(drafts.map((each) => each.discard()));
      throw refusal;
    });
  // A write of 0.1 can lie in a stalled link for any time.
  if (!isSame(old, await findOldStore(deps.catalog))) return;
  for (const complete of completions.toReversed()) await scope.guard(complete());
  const tookMs = Math.round(scope.clock.monotonicMs() - startedAtMs);
  scope.log.info({ ...conversion.counts, tookMs }, "the store is migrated");
}

/**
 * The first journal is fenced first. After that no earlier attempt can commit, so what it wrote to
 * any journal is junk.
 */
async function beginDraft(deps: MigrationDeps, log: Log): Promise<Draft | undefined> {
  const { scope, storage, transport } = deps;
  const { lastRevision } = await log.usage();
  if (await isCommitted(storage.journals[0])) return undefined;
  const { payloadBytesMax } = transport;
  const onFailure = (error: unknown): void => scope.fail(error as Error);
  const journal = new Journal(
    { scope, log, payloadBytesMax, onFailure },
    { state: new PartitionState(), lastSequence: lastRevision, tailBytes: 0 },
  );
  if (!(await journal.fence())) return undefined;
  await log.trim(lastRevision + 1);
  return new Draft(log, journal);
}

/** Resolves with what writes each journal's manifest. */
async function writeDrafts(
  { scope, storage, catalog }: MigrationDeps,
  old: OldStore,
  drafts: readonly Draft[],
  conversion: Conversion,
): Promise<(() => Promise<void>)[]> {
  await checkRoom(old, storage, catalog);
  await conversion.run();
  const completions = [];
  for (const [partition, draft] of drafts.entries()) {
    const snapshot = await draft.journal.writeSnapshot();
    await verify(scope.clock, draft, snapshot.coveredThrough);
    scope.log.info({ partition, ...draft.expected.counts }, "a migrated partition is verified");
    completions.push(() => snapshot.complete());
  }
  return completions;
}

function isSame(before: OldStore, after: OldStore | undefined): boolean {
  const names = Object.keys(before) as (keyof OldStore)[];
  return names.every((name) => before[name]?.lastRevision === after?.[name]?.lastRevision);
}
