import type { Access } from "@dunlin/access";
import { Refusal } from "@dunlin/admin";
import { Draft, liveBytesOf, StoreRefusal, TableWriter } from "@dunlin/store";
import { FormatError, type Edited, type RegistryChange } from "@dunlin/wire";
import { changeDevice, deleteBan, findDevice, putBan, putDevices } from "./edits.ts";
import type { RegistryMember, RegistryWatch } from "./registry-watch.ts";

/** Of the store's limit. A rewrite needs as much again, which the store's margin and reserve hold. */
const STORE_SHARE_MAX = 1 / 8;
/** So that a device can be disabled in a full store. */
const FREE_GROWTH_BYTES = 32;
const LIMIT_AGE_MS_MAX = 1000;

/** The registry is at its share of the store. */
class NoShare extends Refusal {}

/** Makes the changes that edges send here, and answers once they hold on every edge. */
export class RegistryEditor {
  private readonly writer: TableWriter;
  private isAnnounced = false;
  private limit = { bytes: Infinity, atMs: -Infinity };

  constructor(
    private readonly cluster: RegistryMember,
    private readonly watch: RegistryWatch,
    access: Pick<Access, "policyProblem" | "listedTenantOf">,
    private readonly storeWatch: { readonly isFull: boolean },
  ) {
    const { scope, mesh, storage } = cluster;
    const policyProblem = (name: string): string | undefined => access.policyProblem(name);
    const now = (): number => scope.clock.nowMs();
    this.writer = new TableWriter(scope, storage.registry.log, watch.table);
    mesh.serve({
      putDevices: (request) =>
        this.edit((draft) =>
          putDevices(draft, request, policyProblem, (name) => access.listedTenantOf(name)),
        ),
      changeDevice: (request) => this.edit((draft) => changeDevice(draft, request, policyProblem)),
      deleteDevice: ({ tenant, name }) =>
        this.edit(async (draft) => {
          draft.delete(await findDevice(draft.registry, tenant, name));
          return null;
        }),
      putBan: (ban) => this.edit((draft) => putBan(draft, ban, now()).then(() => null)),
      deleteBan: (name) => this.edit((draft) => deleteBan(draft, name, now()).then(() => null)),
    });
  }

  private async edit<Result>(change: (draft: Draft) => Promise<Result>): Promise<Edited<Result>> {
    try {
      if (!this.isAnnounced) {
        // A request that changes nothing makes no stream.
        const draft = new Draft(this.watch.table);
        await this.watch.catchUp();
        const result = this.watch.exists ? undefined : await change(draft);
        if (!this.watch.exists && draft.rows.size === 0) return { result: result as Result };
        await this.cluster.storage.registry.create();
        // Before the first write, so that every edge finds that even if we die.
        await this.announce(null);
        this.isAnnounced = true;
      }
      const result = await this.commit(change).catch(async (error: unknown) => {
        if (!(error instanceof NoShare)) throw error;
        await this.writer.compact();
        return this.commit(change);
      });
      return { result };
    } catch (error) {
      if (error instanceof Refusal) return { kind: error.kind, message: error.message };
      if (!(error instanceof StoreRefusal || error instanceof FormatError)) throw error;
      const cause = error.message.replace(/\.$/, "");
      return { kind: "unavailable", message: `The registry cannot be changed: ${cause}.` };
    }
  }

  private async commit<Result>(change: (draft: Draft) => Promise<Result>): Promise<Result> {
    const committed = await this.writer.commit(async () => {
      const draft = new Draft(this.watch.table);
      const result = await change(draft);
      if (draft.rows.size > 0 && draft.addedBytes > FREE_GROWTH_BYTES) await this.checkRoom(draft);
      return { rows: draft.rows, result: { draft, result } };
    });
    const { draft, result } = committed.result;
    const { changedDevices: devices, changesBans } = draft;
    if (draft.rows.size > 0)
      await this.announce({ change: committed.change, devices, changesBans });
    return result;
  }

  private async announce(change: RegistryChange | null): Promise<void> {
    // An edge that joins after this reading of the roster reads the registry after the commit.
    await this.cluster.membership.refresh();
    await this.cluster.mesh.callEdges("followRegistry", change);
  }

  private async checkRoom({ addedBytes }: Draft): Promise<void> {
    if (this.storeWatch.isFull) throw new StoreRefusal("the store is full");
    const bytesMax = Math.floor((await this.storeBytesMax()) * STORE_SHARE_MAX);
    if (liveBytesOf(this.watch.table.head.runs) + addedBytes <= bytesMax) return;
    throw new NoShare(
      "too-large",
      `The registry may take ${bytesMax} bytes, an eighth of the store: raise max-store-bytes, or NATS's limits.`,
    );
  }

  private async storeBytesMax(): Promise<number> {
    const { scope, membership, mesh } = this.cluster;
    const atMs = scope.clock.monotonicMs();
    if (atMs - this.limit.atMs < LIMIT_AGE_MS_MAX) return this.limit.bytes;
    const [matcher] = membership.roster.matchers;
    const bytes =
      matcher === undefined ? undefined : await mesh.call(matcher, "storeBytesMax", null);
    if (bytes === undefined) throw new StoreRefusal("no matcher is running");
    return (this.limit = { bytes: bytes ?? Infinity, atMs }).bytes;
  }
}
