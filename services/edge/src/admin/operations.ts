import { Refusal, type Paging, type views } from "@dunlin/admin";
import { isFailure, ReasonCode, type Message } from "@dunlin/protocol";
import type { FinishedSpan } from "@dunlin/telemetry";
import { filterProblem } from "@dunlin/topic";
import {
  keys,
  type CallRequest,
  type ClientName,
  type ClientSearch,
  type TenantPaging,
} from "@dunlin/wire";
import { filterAsRouted } from "../tenants/filters.ts";
import type { Broker } from "../wiring.ts";
import { listClients, serveClients, showClient } from "./clients.ts";
import { explain, serveExplanations, type Question } from "./explain.ts";
import { listGroups, serveGroups } from "./groups.ts";
import type { WatchRequest } from "./live-traces.ts";
import { messageOf, viewOf } from "./messages.ts";
import { askEdges, askMatcher, needMatcher } from "./peers.ts";
import { rebalance, serveRebalancing } from "./rebalance.ts";
import { getRetained, listRetained } from "./retained.ts";
import { listTenants, serveStatus, status } from "./status.ts";
import { Sys } from "./sys.ts";

export type PublishOutcome = "published" | "no_subscribers" | "refused";

/** What an operator can ask of the whole cluster through this edge. Each may throw a Refusal. */
export class Operations {
  private readonly sys: Sys;

  constructor(private readonly broker: Broker) {
    this.sys = new Sys(broker);
    for (const serve of [
      serveStatus,
      serveClients,
      serveExplanations,
      serveGroups,
      serveRebalancing,
    ])
      serve(broker);
  }

  /** Aborts when this edge's stay in the cluster ends, and with it all that was begun here. */
  get signal(): AbortSignal {
    return this.broker.node.scope.signal;
  }

  /** Call once a subscription is routed. */
  onSubscribed(tenant: string, filter: string): void {
    this.sys.onSubscribed(tenant, filter);
  }

  status(): Promise<Omit<views.Status, "version">> {
    return status(this.broker);
  }

  listTenants(paging: Paging): Promise<views.Page<views.Tenant>> {
    return listTenants(this.broker, paging);
  }

  listClients(request: ClientSearch): Promise<views.Page<views.Connection>> {
    return listClients(this.broker, { ...request, search: request.search.toLowerCase() });
  }

  showClient(name: ClientName): Promise<views.Client> {
    return showClient(this.broker, name);
  }

  async kickClient(name: ClientName): Promise<void> {
    if ((await askEdges(this.broker, "kickClient", name)).includes(true)) return;
    throw new Refusal("missing", "No such client is connected.");
  }

  listSessions(request: ClientSearch): Promise<views.Page<views.OfflineSession>> {
    return askMatcher(this.broker, "listOffline", {
      ...request,
      search: request.search.toLowerCase(),
    });
  }

  async deleteSession({ tenant, clientId }: ClientName): Promise<void> {
    if (await this.broker.sessions.remove(keys.session(tenant, clientId))) return;
    throw new Refusal("missing", "No such client has a session.");
  }

  listRetained(
    request: CallRequest<"pageRetained">,
    payloadBytesMax: number,
  ): Promise<views.Page<views.Message>> {
    const filter = request.filter && this.readFilter(request.tenant, request.filter);
    return listRetained(this.broker, { ...request, filter }, payloadBytesMax);
  }

  browseRetained(request: CallRequest<"browseRetained">): Promise<views.Page<views.TopicNode>> {
    return askMatcher(this.broker, "browseRetained", request);
  }

  async getRetained(
    tenant: string,
    topic: string,
    payloadBytesMax?: number,
  ): Promise<views.Message> {
    return viewOf(await getRetained(this.broker, tenant, topic), payloadBytesMax);
  }

  async deleteRetained(tenant: string, topic: string): Promise<void> {
    const { qos } = await getRetained(this.broker, tenant, topic);
    const [outcome] = await this.publish(tenant, [
      { topic, payload: "", encoding: "utf8", qos, retain: true, properties: {} },
    ]);
    if (outcome === "refused") throw new Refusal("unavailable", "The store refused the write.");
  }

  listGroups(request: TenantPaging): Promise<views.Page<views.Group>> {
    return listGroups(this.broker, request);
  }

  explain(question: Question): Promise<views.Explanation> {
    return explain(this.broker, question);
  }

  check(given: readonly views.NewMessage[]): Message[] {
    return given.map((each) => messageOf(this.broker, each));
  }

  /** Messages for one topic go in the order given. */
  publish(tenant: string, given: readonly views.NewMessage[]): Promise<PublishOutcome[]> {
    const { broker } = this;
    needMatcher(broker);
    const outcomes = this.check(given).map(async (message) => {
      const reason = await broker.lanes.run(
        `operator ${keys.retained(tenant, message.topic)}`,
        () => broker.publishOwn(tenant, message),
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
    needMatcher(this.broker);
    const stop = await this.broker.listen(tenant, this.readFilter(tenant, filter), (message) =>
      onMessage((payloadBytesMax) => viewOf(message, payloadBytesMax)),
    );
    this.onSubscribed(tenant, filter);
    return stop;
  }

  trace(request: WatchRequest, onSpan: (span: FinishedSpan) => void): Promise<() => void> {
    if (this.broker.options.tracing.rateMax === 0) {
      throw new Refusal("unavailable", "Tracing is off, because trace-rate-max is 0.");
    }
    const filter = request.filter && this.readFilter(request.tenant, request.filter);
    return this.broker.tracer.watch({ ...request, filter }, onSpan);
  }

  rebalance(countMax: number): Promise<views.Move[]> {
    return rebalance(this.broker, countMax);
  }

  private readFilter(tenant: string, filter: string): string {
    const problem = filterProblem(filter, this.broker.limits.topicLevelsMax);
    if (problem !== undefined) throw new Refusal("invalid", `The filter is refused: ${problem}.`);
    return filterAsRouted(this.broker.options.access.tenant(tenant), filter);
  }
}
