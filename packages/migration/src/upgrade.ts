import type { Catalog, Connector, Member } from "@dunlin/cluster";
import { Scope } from "@dunlin/runtime";
import { Journal, Loader, StoreRefusal, type Storage } from "@dunlin/store";
import { streams } from "@dunlin/wire";
import { OLD_STREAMS } from "./format-1/names.ts";
import { passGate, type GateOptions } from "./gate.ts";
import { migrate } from "./migrate.ts";
import { findOldStore, isCommitted } from "./old-store.ts";
import { asRefusal } from "./refusal.ts";

const POLL_MS = 100;
const REFUSED_RETRY_MS = 5000;

/** Lets a process start on a store of any format: `connect` for all, and `prepareStore` for matchers. */
export class Upgrade {
  private readonly catalogs = new WeakMap<Storage, Catalog>();

  constructor(
    private readonly inner: Connector,
    private readonly options: GateOptions,
  ) {}

  readonly connect: Connector = async (name, scope, isFirst) => {
    const connection = await this.inner(name, scope, isFirst);
    await passGate(connection, scope, this.options).catch((error: unknown) => {
      throw asRefusal(error);
    });
    return {
      ...connection,
      connectData: async (id, hasLease) => {
        const data = await connection.connectData(id, hasLease);
        this.catalogs.set(data.storage, data.catalog);
        return data;
      },
    };
  };

  /** The roster's first matcher does the work. The others wait, and take it up if they become first. */
  readonly prepareStore = async (member: Member): Promise<void> => {
    const { id, membership, storage, scope } = member;
    const catalog = this.catalogs.get(storage)!;
    while (!(await isCommitted(storage.journals[0])) && !(await hasLostCommit(member, catalog))) {
      if (membership.roster.matchers[0] === id) await commit(member, catalog);
      else await scope.sleep(POLL_MS);
    }
    // At every start: the last may have been cut short, and 0.1 creates its streams before it gives up.
    await Promise.all([streams.retained, streams.groups].map((each) => catalog.raiseHistory(each)));
    await Promise.all(OLD_STREAMS.map((stream) => catalog.remove(stream)));
  };
}

/** A first journal that has lost its manifest to damage must be neither migrated into nor begun anew. */
async function hasLostCommit({ storage, endMarks }: Member, catalog: Catalog): Promise<boolean> {
  if ((await endMarks.read(0)) > 0) return true; // only an owner writes one
  if ((await findOldStore(catalog)) !== undefined) return false;
  const log = storage.journals[0]!;
  return !((await Loader.ifWhole(log, (await log.usage()).lastRevision)) instanceof Loader);
}

/** One attempt. It has a scope of its own, so that all it holds is let go afterwards. */
async function commit(member: Member, catalog: Catalog): Promise<void> {
  const scope = new Scope(member.scope);
  member.scope.onEnd(() => scope.end());
  try {
    const old = await findOldStore(catalog);
    if (old === undefined) await scope.guard(commitNewStore(member, scope));
    else await migrate({ ...member, scope, catalog }, old);
  } catch (error) {
    // With no room even to begin a journal.
    if (!(error instanceof StoreRefusal)) throw error;
    scope.log.warn({ cause: error.message }, "NATS has no room for a journal; still trying");
    await member.scope.sleep(REFUSED_RETRY_MS);
  } finally {
    scope.end();
  }
}

/** So that the empty streams which a stray 0.1 creates are never taken for a store to migrate. */
async function commitNewStore({ storage, transport }: Member, scope: Scope): Promise<void> {
  const log = storage.journals[0]!;
  const loader = new Loader(log);
  await loader.catchUp();
  if (await isCommitted(log)) return;
  const { payloadBytesMax } = transport;
  const onFailure = (error: unknown): void => scope.fail(error as Error);
  const journal = new Journal({ scope, log, payloadBytesMax, onFailure }, loader);
  if (await journal.fence()) await (await journal.writeSnapshot()).complete();
  else await loader.checkEnd();
}
