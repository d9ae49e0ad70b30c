import { Refusal, type Paging, type views } from "@dunlin/admin";
import { isFailure, ReasonCode, type Message } from "@dunlin/protocol";
import { KeyedMutex } from "@dunlin/runtime";
import type { Store } from "@dunlin/store";
import type { FinishedSpan } from "@dunlin/telemetry";
import { filterProblem } from "@dunlin/topic";
import {
  keys,
  type CallRequest,
  type ClientName,
  type ClientSearch,
  type TenantPaging,
} from "@dunlin/wire";
import type { Connections } from "../mqtt/connections.ts";
import type { Drops } from "../observe/drops.ts";
import type { Publisher } from "../publish/publisher.ts";
import type { Announcer } from "../routing/announcer.ts";
import type { LocalSubscribers } from "../routing/local-subscribers.ts";
import { tap } from "../routing/taps.ts";
import type { SessionStore } from "../session/session-store.ts";
import { filterAsRouted } from "../tenants/filters.ts";
import { askMatcher, needMatcher } from "./ask-matcher.ts";
import { listClients, serveClients, showClient } from "./clients.ts";
import { explain, serveExplanations, type ExplainDeps, type Question } from "./explain.ts";
import { listGroups, serveGroups, type GroupsDeps } from "./groups.ts";
import { LiveTraces, type LiveTracesDeps, type WatchRequest } from "./live-traces.ts";
import { messageOf, viewOf } from "./messages.ts";
import { rebalance, serveRebalancing } from "./rebalance.ts";
import { getRetained, listRetained, type RetainedDeps } from "./retained.ts";
import { listTenants, serveStatus, status, type StatusDeps } from "./status.ts";
import type { Sys } from "./sys.ts";

export type PublishOutcome = "published" | "no_subscribers" | "refused";

export interface OperationsDeps
  extends ExplainDeps, GroupsDeps, LiveTracesDeps, RetainedDeps, StatusDeps {
  readonly store: Store;
  readonly sessionStore: Pick<SessionStore, "remove">;
  readonly connections: Pick<Connections, "redirect">;
  readonly local: LocalSubscribers;
  readonly announcer: Announcer;
  readonly publisher: Pick<Publisher, "publishOwn">;
  readonly sys: Pick<Sys, "onSubscribed">;
  readonly drops: Drops;
  readonly traceRateMax: number;
}

/** What an operator can ask of the whole cluster through this edge. Each may throw a Refusal. */
export class Operations {
  private readonly traces: LiveTraces;
  /** Orders the messages for each topic. */
  private readonly mutex = new KeyedMutex();

  constructor(private readonly deps: OperationsDeps) {
    this.traces = new LiveTraces(deps);
    for (const serve of [serveStatus, serveClients, serveExplanations, serveGroups]) serve(deps);
    serveRebalancing(deps.cluster, deps.connections);
  }

  /** Aborts when this edge leaves the cluster, which ends every watch and trace begun here. */
  get signal(): AbortSignal {
    return this.deps.cluster.scope.signal;
  }

  status(): Promise<Omit<views.Status, "version">> {
    return status(this.deps);
  }

  listTenants(paging: Paging): Promise<views.Page<views.Tenant>> {
    return listTenants(this.deps, paging);
  }

  listClients(request: ClientSearch): Promise<views.Page<views.Connection>> {
    return listClients(this.deps, { ...request, search: request.search.toLowerCase() });
  }

  showClient(name: ClientName): Promise<views.Client> {
    return showClient(this.deps, name);
  }

  async kickClient(name: ClientName): Promise<void> {
    if ((await this.deps.cluster.mesh.callEdges("kickClient", name)).includes(true)) return;
    throw new Refusal("missing", "No such client is connected.");
  }

  listSessions(request: ClientSearch): Promise<views.Page<views.OfflineSession>> {
    return askMatcher(this.deps.cluster, "listOffline", {
      ...request,
      search: request.search.toLowerCase(),
    });
  }

  async deleteSession({ tenant, clientId }: ClientName): Promise<void> {
    if (await this.deps.sessionStore.remove(keys.session(tenant, clientId))) return;
    throw new Refusal("missing", "No such client has a session.");
  }

  listRetained(
    request: CallRequest<"pageRetained">,
    payloadBytesMax: number,
  ): Promise<views.Page<views.Message>> {
    const filter = request.filter && this.readFilter(request.tenant, request.filter);
    return listRetained(this.deps, { ...request, filter }, payloadBytesMax);
  }

  browseRetained(request: CallRequest<"browseRetained">): Promise<views.Page<views.TopicNode>> {
    return askMatcher(this.deps.cluster, "browseRetained", request);
  }

  async getRetained(
    tenant: string,
    topic: string,
    payloadBytesMax?: number,
  ): Promise<views.Message> {
    return viewOf(await getRetained(this.deps, tenant, topic), payloadBytesMax);
  }

  async deleteRetained(tenant: string, topic: string): Promise<void> {
    const { qos } = await getRetained(this.deps, tenant, topic);
    const [outcome] = await this.publish(tenant, [
      { topic, payload: "", encoding: "utf8", qos, retain: true, properties: {} },
    ]);
    if (outcome === "refused") throw new Refusal("unavailable", "The store refused the write.");
  }

  listGroups(request: TenantPaging): Promise<views.Page<views.Group>> {
    return listGroups(this.deps, request);
  }

  explain(question: Question): Promise<views.Explanation> {
    return explain(this.deps, question);
  }

  check(given: readonly views.NewMessage[]): Message[] {
    return given.map((each) =>
      messageOf(each, this.deps.limits, this.deps.cluster.scope.clock.nowMs()),
    );
  }

  /** Messages for one topic go in the order given. */
  publish(tenant: string, given: readonly views.NewMessage[]): Promise<PublishOutcome[]> {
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

  /** Resolves with the way to stop. A message is turned into a view only if the caller asks. */
  async watch(
    tenant: string,
    filter: string,
    onMessage: (view: (payloadBytesMax: number) => views.Message) => void,
  ): Promise<() => void> {
    needMatcher(this.deps.cluster);
    const stop = await tap(this.deps, tenant, this.readFilter(tenant, filter), (message) =>
      onMessage((payloadBytesMax) => viewOf(message, payloadBytesMax)),
    );
    this.deps.sys.onSubscribed(tenant, filter);
    return stop;
  }

  trace(request: WatchRequest, onSpan: (span: FinishedSpan) => void): Promise<() => void> {
    if (this.deps.traceRateMax === 0) {
      throw new Refusal("unavailable", "Tracing is off, because trace-rate-max is 0.");
    }
    const filter = request.filter && this.readFilter(request.tenant, request.filter);
    return this.traces.start({ ...request, filter }, onSpan);
  }

  rebalance(countMax: number): Promise<views.Move[]> {
    return rebalance(this.deps.cluster, countMax);
  }

  private readFilter(tenant: string, filter: string): string {
    const problem = filterProblem(filter, this.deps.limits.topicLevelsMax);
    if (problem !== undefined) throw new Refusal("invalid", `The filter is refused: ${problem}.`);
    return filterAsRouted(this.deps.access.tenant(tenant), filter);
  }
}
