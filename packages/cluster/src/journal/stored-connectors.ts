import {
  connectorGroup,
  connectorKey,
  NEW_INBOX,
  Status,
  type ConnectorDefinition,
  type ConnectorInbox,
  type ConnectorRecord,
  type GroupRecord,
  type MemberId,
  type Result,
} from "@dunlin/wire";
import type { Member } from "../member.ts";
import type { PartitionLinks } from "./partition-links.ts";

const REFUSED_RETRY_MS = 1000;

export interface StoredConnector {
  readonly name: string;
  readonly revision: number;
  readonly inbox: number;
  readonly record: ConnectorRecord;
  /** The process that has claimed it, which may have died since. */
  readonly holder: GroupRecord["dispatcher"];
}

/** The connectors' records in the journal. Edges and connector processes change them by compare-and-set. */
export class StoredConnectors {
  constructor(
    private readonly cluster: Pick<Member, "membership" | "mesh" | "scope">,
    private readonly partitions: Pick<PartitionLinks, "of" | "ask" | "askAll">,
  ) {}

  /** By name. */
  async list(): Promise<StoredConnector[]> {
    const groups = (await this.partitions.askAll("listConnectors", null)).flat();
    return groups
      .map(({ revision, value: { shareName, inbox, connector, dispatcher } }) => ({
        name: shareName,
        revision,
        inbox,
        record: connector!,
        holder: dispatcher,
      }))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Like `list`, once each of these has its inbox and is not marked as removed. */
  async listWith(
    declared: readonly ConnectorDefinition[],
  ): Promise<{ connectors: StoredConnector[]; wasChanged: boolean }> {
    for (let wasChanged = false; ; wasChanged = true) {
      const connectors = await this.list();
      const writes = declared.flatMap((definition) => {
        const { name } = definition;
        const stored = connectors.find((each) => each.name === name);
        if (stored !== undefined && stored.record.removedAtMs === undefined) return [];
        const { revision = 0, holder } = stored ?? {};
        return this.save({ name, revision, holder, record: recordOf(definition, stored?.record) });
      });
      if (writes.length === 0) return { connectors, wasChanged };
      await Promise.all(writes);
    }
  }

  /** False if it has moved on from that revision. */
  async save({ name, revision, record, holder }: Omit<StoredConnector, "inbox">): Promise<boolean> {
    const fields = { connector: record, dispatcher: holder };
    return (await this.write(name, "out", revision, fields)).status === Status.Done;
  }

  /** Does nothing if it has one. */
  async addSetAsideInbox(name: string): Promise<void> {
    await this.write(name, "set-aside", 0, {});
  }

  /** How many messages went with it, or undefined if it has moved on from that revision. */
  async delete({ name, revision }: StoredConnector): Promise<number | undefined> {
    // This one goes first, since only the other's record would lead anyone to it after a crash.
    const key = connectorKey(name, "set-aside");
    const setAside = await this.partitions.ask(key, "readGroup", key);
    const first = setAside && (await this.write(name, "set-aside", setAside.revision, null));
    const { status, count } = await this.write(name, "out", revision, null);
    return status === Status.Done ? count + (first?.count ?? 0) : undefined;
  }

  /** The live process that has claimed it, if any. */
  async holderOf({ holder }: StoredConnector): Promise<MemberId | undefined> {
    const isAlive =
      holder && (await this.cluster.membership.isAlive(holder.edge, holder.rosterRevision));
    return isAlive ? holder.edge : undefined;
  }

  /** Resolves when every edge routes by what is stored now. */
  async announce(): Promise<void> {
    const { edges, connectors } = this.cluster.membership.roster;
    const tell = (id: MemberId): Promise<unknown> =>
      this.cluster.mesh.call(id, "connectorsChanged", null);
    // A process that has died would hold this up until its lease has run out.
    for (const id of connectors) tell(id).catch(() => {});
    await Promise.all(edges.map(tell));
  }

  private async write(
    name: string,
    inbox: ConnectorInbox,
    revision: number,
    fields: Pick<GroupRecord, "connector" | "dispatcher"> | null,
  ): Promise<Result> {
    const key = connectorKey(name, inbox);
    const blank = { ...connectorGroup(name, inbox), cursor: "", series: "", inbox: NEW_INBOX };
    const record = fields && { ...blank, ...fields };
    const result = await this.partitions
      .of(key)
      .command({ name: "saveGroup", key, revision, record });
    // Callers try again at once, and a partition that is damaged or has no disk would refuse again.
    if (result.status === Status.Refused) await this.cluster.scope.sleep(REFUSED_RETRY_MS);
    return result;
  }
}

/** The record of a definition. A bridge is owed the retained messages of each filter that is new to it. */
export function recordOf(
  definition: ConnectorDefinition,
  earlier: ConnectorRecord | undefined,
): ConnectorRecord {
  const { type, address, tenant, out } = definition;
  const record = { type, address, tenant, out, in: definition.in };
  const isSame =
    earlier?.type === type && earlier.tenant === tenant && earlier.removedAtMs === undefined;
  const unreplayed = out.filter(
    (filter) => !isSame || !earlier.out.includes(filter) || earlier.unreplayed?.includes(filter),
  );
  return type === "mqtt" && unreplayed.length > 0 ? { ...record, unreplayed } : record;
}
