import {
  Refusal,
  takePage,
  type Output,
  type Paging,
  type Parsed,
  type views,
} from "@dunlin/admin";
import type { StoredConnector, StoredConnectors } from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import { gauge, type Metric } from "@dunlin/telemetry";
import { connectorKey, type ConnectorInbox } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { REMOVED_KEPT_MS, type Keeper } from "../connectors/keeper.ts";
import { readSetAside, requeue, takeSetAside } from "../connectors/set-aside.ts";
import type { Journals } from "../journal/journals.ts";
import type { Drops } from "../observe/drops.ts";
import { viewOf } from "./messages.ts";
import { needMatcher } from "./need-matcher.ts";

/** A connector whose process takes longer to answer is shown as stopped. */
const TIMEOUT_MS = 2000;

export interface ConnectorAdminDeps {
  readonly cluster: Cluster;
  readonly stored: Pick<StoredConnectors, "list" | "holderOf">;
  readonly keeper: Pick<Keeper, "declaredNames" | "markRemoved" | "delete">;
  readonly journals: Pick<Journals, "of" | "ask">;
  readonly drops: Pick<Drops, "count">;
}

/** What operators see of connectors and do to them. None of it needs a connector process to be up. */
export class ConnectorAdmin {
  private measured: { atMs: number; connectors: readonly views.Connector[] } = {
    atMs: 0,
    connectors: [],
  };

  constructor(private readonly deps: ConnectorAdminDeps) {}

  get hasMetrics(): boolean {
    return this.measured.connectors.length > 0;
  }

  /** Also brings the metrics up to date. */
  readonly measure = coalesced(async (): Promise<readonly views.Connector[]> => {
    const { stored, cluster } = this.deps;
    const connectors = await Promise.all((await stored.list()).map((each) => this.view(each)));
    this.measured = { atMs: cluster.scope.clock.nowMs(), connectors };
    return connectors;
  });

  /** With `tenant`, only those that serve it alone: the figures of any other are not its own. */
  async list(paging: Paging, tenant: string | undefined): Promise<views.Page<views.Connector>> {
    needMatcher(this.deps.cluster);
    const shown = (await this.measure()).filter((each) => isWithin(tenant, each));
    return takePage(shown, ({ name }) => name, paging);
  }

  async delete(name: string): Promise<Output<"deleteConnector">> {
    const { keeper } = this.deps;
    const found = await this.find(name);
    if ((await keeper.declaredNames())?.has(name))
      throw new Refusal("invalid", "It is still in the connectors file: take it out first.");
    if (found.record.removedAtMs === undefined) await keeper.markRemoved(found);
    // The first edge deletes an empty one by itself.
    const current = (await this.deps.stored.list()).find((each) => each.name === name);
    if (current === undefined) return { messages: 0 };
    const isRemoved = current.record.removedAtMs !== undefined;
    const messages = isRemoved ? await keeper.delete(current) : undefined;
    if (messages !== undefined) return { messages };
    if (!(await this.deps.stored.list()).some((each) => each.name === name)) return { messages: 0 };
    throw new Refusal("unavailable", "A process is still running it. Try again shortly.");
  }

  async listSetAside(
    request: Parsed<"listSetAside">,
    tenant: string | undefined,
  ): Promise<Output<"listSetAside">> {
    const { connector, after, limit, payloadBytes } = request;
    await this.find(connector, tenant);
    const from = after === undefined ? 0 : Number(after) + 1;
    const { items } = await readSetAside(this.deps.journals, connector, from, limit);
    const last = items.at(-1)?.index;
    const rest =
      last === undefined
        ? undefined
        : await readSetAside(this.deps.journals, connector, last + 1, 1);
    // A connector that was given another tenant has set aside what it held for the former one.
    const shown = items.filter(({ stamp }) => isWithin(tenant, stamp));
    return {
      items: shown.map(({ message, stamp: { atMs, refusal, ...names } }) => ({
        ...names,
        ...viewOf(message, payloadBytes),
        publishedAtMs: atMs,
        refusedAtMs: refusal!.atMs,
        reason: refusal!.reason,
      })),
      next: rest?.items.length ? String(last) : undefined,
    };
  }

  async retry({ connector, id }: Parsed<"retrySetAside">): Promise<Output<"retrySetAside">> {
    const { journals } = this.deps;
    await this.find(connector);
    const { count, isComplete } = await takeSetAside(journals, connector, id, (item) =>
      requeue(journals, connector, item),
    );
    if (isComplete) return found(count, id);
    throw new Refusal("unavailable", `The store is full, and took only ${count} of them.`);
  }

  async discard({ connector, id }: Parsed<"discardSetAside">): Promise<Output<"discardSetAside">> {
    const { journals, drops } = this.deps;
    await this.find(connector);
    const { count } = await takeSetAside(journals, connector, id, () => Promise.resolve(true));
    drops.count("set_aside_discarded", { connector }, count);
    return found(count, id);
  }

  metrics(): Metric[] {
    const { atMs, connectors } = this.measured;
    if (connectors.length === 0) return [];
    const each = (name: string, help: string, value: (of: views.Connector) => number): Metric =>
      gauge(
        `connector_${name}`,
        help,
        connectors.map((of) => [{ connector: of.name }, value(of)]),
      );
    return [
      each("up", "1 while a connector runs and its far side is connected.", ({ state }) =>
        Number(state === "connected"),
      ),
      each("backlog_messages", "Messages that wait for a connector.", (of) => of.backlog.messages),
      each("backlog_bytes", "Bytes that wait for a connector.", (of) => of.backlog.bytes),
      each(
        "backlog_age_seconds",
        "Age of the oldest message that waits for a connector.",
        ({ backlog }) => Math.max(atMs - (backlog.oldestAtMs ?? atMs), 0) / 1000,
      ),
      each("set_aside_messages", "Refused messages that are kept.", (of) => of.setAside.messages),
    ];
  }

  private async find(name: string, tenant?: string): Promise<StoredConnector> {
    needMatcher(this.deps.cluster);
    const connector = (await this.deps.stored.list()).find((each) => each.name === name);
    if (connector === undefined || !isWithin(tenant, connector.record))
      throw new Refusal("missing", "There is no such connector.");
    return connector;
  }

  private async view(connector: StoredConnector): Promise<views.Connector> {
    const { name, record } = connector;
    const { type, address, tenant, out, removedAtMs } = record;
    const measure = (inbox: ConnectorInbox): Promise<views.ConnectorBacklog> => {
      const key = connectorKey(name, inbox);
      return this.deps.journals.ask(key, "measureConnector", key);
    };
    const process = await this.deps.stored.holderOf(connector);
    const [backlog, setAside, run] = await Promise.all([
      measure("out"),
      measure("set-aside"),
      process === undefined ? undefined : this.describe(process, name),
    ]);
    const facts = { name, type, address, tenant, out, in: record.in, backlog, setAside };
    if (removedAtMs !== undefined)
      return { ...facts, state: "removed", deletedAtMs: removedAtMs + REMOVED_KEPT_MS };
    if (!run) return { ...facts, state: "stopped" };
    return {
      ...facts,
      ...run,
      process,
      processName: this.deps.cluster.membership.nameOf(process!),
    };
  }

  private describe(process: string, name: string): Promise<views.ConnectorRun | null | undefined> {
    const { mesh, scope } = this.deps.cluster;
    return new Promise((resolve, reject) => {
      const timer = scope.after(TIMEOUT_MS, () => resolve(undefined));
      void mesh
        .call(process, "describeConnector", name)
        .then(resolve, reject)
        .then(() => timer.cancel());
    });
  }
}

function isWithin(tenant: string | undefined, owner: { readonly tenant: string }): boolean {
  return tenant === undefined || owner.tenant === tenant;
}

function found(messages: number, id: string | undefined): { messages: number } {
  if (messages > 0 || id === undefined) return { messages };
  throw new Refusal("missing", "No message with that id is set aside.");
}
