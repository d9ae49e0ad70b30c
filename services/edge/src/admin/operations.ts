import {
  Refusal,
  type EndpointName,
  type Operator,
  type Output,
  type Parsed,
  type StreamName,
  type views,
} from "@dunlin/admin";
import { isFailure, ReasonCode, type Message } from "@dunlin/protocol";
import { KeyedMutex } from "@dunlin/runtime";
import { keys, type ClientName } from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";
import type { Connections } from "../mqtt/connections.ts";
import type { DropTallies } from "../observe/drop-tallies.ts";
import type { Drops } from "../observe/drops.ts";
import type { Publisher } from "../publish/publisher.ts";
import type { SessionStore } from "../session/session-store.ts";
import type { Feed } from "./api/feed.ts";
import { serveHistory } from "./client-history.ts";
import { kickClient, listClients, listOffline, serveClients, showClient } from "./clients.ts";
import type { ConnectorAdmin } from "./connectors.ts";
import { explain, serveExplanations, type ExplainDeps } from "./explain/explain.ts";
import { listGroups, serveGroups, type GroupsDeps } from "./groups.ts";
import { messageOf, viewOf } from "./messages.ts";
import { needMatcher } from "./need-matcher.ts";
import { rebalance, serveRebalancing } from "./rebalance.ts";
import { recentRefusals, serveRefusals, type RefusalsDeps } from "./refusals.ts";
import { registryHandlers, type RegistryDeps } from "./registry.ts";
import { browseRetained, getRetained, listRetained, type RetainedDeps } from "./retained.ts";
import { withRoutedFilter } from "./routed-filter.ts";
import { serveStatus, status, type StatusDeps } from "./status.ts";
import { streamHandlers, type StreamsDeps } from "./streams.ts";
import { listTenants, serveTenants, type TenantListDeps } from "./tenant-list.ts";
import { serveTopClients, topClients } from "./top-clients.ts";

/** What answers each endpoint. That of a stream resolves, with the way to stop, once it is feeding. */
type Handlers = {
  readonly [Name in Exclude<EndpointName, "listAudit">]: Name extends StreamName
    ? (request: Parsed<Name>, feed: Feed) => Promise<() => void>
    : (request: Parsed<Name>, caller: Operator) => Promise<Output<Name>>;
};

export type OperationsDeps = ExplainDeps &
  GroupsDeps &
  StreamsDeps &
  RetainedDeps &
  StatusDeps &
  RefusalsDeps &
  TenantListDeps & {
    readonly registryWatch: RegistryDeps["registryWatch"];
    readonly journals: Journals;
    readonly sessionStore: Pick<SessionStore, "remove">;
    readonly connections: Pick<Connections, "redirect">;
    readonly connectorAdmin: ConnectorAdmin;
    readonly publisher: Pick<Publisher, "publishOwn">;
    readonly drops: Drops;
    readonly dropTallies: DropTallies;
    readonly tenants: StatusDeps["tenants"];
  };

const done = (): Record<string, never> => ({});

/** What an operator can ask of the whole cluster through this edge. Each may throw a Refusal. */
export class Operations {
  readonly handlers: Handlers;
  /** Orders the messages for each topic. */
  private readonly mutex = new KeyedMutex();

  constructor(private readonly deps: OperationsDeps) {
    const { cluster, connections, connectorAdmin } = deps;
    for (const serve of [serveStatus, serveClients, serveExplanations, serveGroups]) serve(deps);
    for (const serve of [serveTenants, serveHistory, serveTopClients, serveRefusals]) serve(deps);
    serveRebalancing(cluster, connections);
    this.handlers = {
      ...registryHandlers(deps),
      ...streamHandlers(deps),
      status: (_, caller) => status(deps, caller),
      listTenants: (paging, { tenant }) => listTenants(deps, paging, tenant),
      listClients: (request) => listClients(deps, request),
      topClients: async (request) => ({ items: await topClients(deps, request) }),
      recentRefusals: async (request, caller) => ({
        items: await recentRefusals(deps, request, caller),
      }),
      showClient: (name) => showClient(deps, name),
      kickClient: (name) => kickClient(deps, name).then(done),
      listSessions: (request) => listOffline(deps, request),
      deleteSession: (name) => this.deleteSession(name).then(done),
      listRetained: (request) => listRetained(deps, withRoutedFilter(deps, request)),
      browseRetained: (request) => browseRetained(deps, request),
      getRetained: async ({ tenant, topic, payloadBytes }) =>
        viewOf(await getRetained(deps, tenant, topic), payloadBytes),
      deleteRetained: ({ tenant, topic }) => this.deleteRetained(tenant, topic).then(done),
      listGroups: (request) => listGroups(deps, request),
      listConnectors: (paging, { tenant }) => connectorAdmin.list(paging, tenant),
      deleteConnector: ({ connector }) => connectorAdmin.delete(connector),
      listSetAside: (request, { tenant }) => connectorAdmin.listSetAside(request, tenant),
      retrySetAside: (request) => connectorAdmin.retry(request),
      discardSetAside: (request) => connectorAdmin.discard(request),
      explain: (question, caller) => explain(deps, question, caller.tenant === undefined),
      rebalance: async ({ countMax }) => ({ edges: await rebalance(cluster, countMax) }),
      publish: async ({ tenant, messages, isDryRun }) => {
        if (isDryRun) this.check(messages);
        return { outcomes: isDryRun ? [] : await this.publish(tenant, messages) };
      },
    };
  }

  /** Aborts when this edge leaves the cluster, which ends every watch and trace begun here. */
  get signal(): AbortSignal {
    return this.deps.cluster.scope.signal;
  }

  async deleteSession({ tenant, clientId }: ClientName): Promise<void> {
    needMatcher(this.deps.cluster);
    if (await this.deps.sessionStore.remove(keys.session(tenant, clientId))) return;
    throw new Refusal("missing", "No such client has a session.");
  }

  /** Messages for one topic go in the order given. */
  publish(
    tenant: string,
    given: readonly views.NewMessage[],
  ): Promise<Output<"publish">["outcomes"]> {
    const { deps } = this;
    needMatcher(deps.cluster);
    const outcomes = this.check(given).map(async (message) => {
      const reason = await this.mutex.run(keys.retained(tenant, message.topic), () =>
        deps.publisher.publishOwn(tenant, message),
      );
      if (isFailure(reason)) return "refused";
      return reason === ReasonCode.NoMatchingSubscribers ? "no_subscribers" : "published";
    });
    return Promise.all(outcomes);
  }

  private check(given: readonly views.NewMessage[]): Message[] {
    const { limits, cluster } = this.deps;
    return given.map((each) => messageOf(each, limits, cluster.scope.clock.nowMs()));
  }

  private async deleteRetained(tenant: string, topic: string): Promise<void> {
    const { qos } = await getRetained(this.deps, tenant, topic);
    const [outcome] = await this.publish(tenant, [
      { topic, payload: "", encoding: "utf8", qos, retain: true, properties: {} },
    ]);
    if (outcome === "refused") throw new Refusal("unavailable", "The store refused the write.");
  }
}
