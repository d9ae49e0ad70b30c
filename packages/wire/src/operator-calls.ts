// What members ask of each other on an operator's behalf. Any edge can answer for the cluster.
import type { Paging, views } from "@dunlin/admin";

export interface ClientName {
  readonly tenant: string;
  readonly clientId: string;
}

export interface TenantPaging extends Paging {
  readonly tenant: string;
}

export interface ClientSearch extends TenantPaging {
  /** In lower case. */
  readonly search: string;
}

/** A message that might be published. */
export interface Hypothesis {
  readonly tenant: string;
  readonly topic: string;
  readonly qos: number;
  readonly from?: string | undefined;
}

/** How far an inbox has been read: where its next message is, and those before it that are open. */
export interface InboxPlace {
  readonly inbox: string;
  readonly revision: number;
  readonly offset: number;
  readonly open: [index: number, revision: number, offset: number, ...rest: unknown[]][];
}

export interface ListedGroup {
  readonly group: string;
  readonly shareName: string;
  readonly filter: string;
  readonly dispatcher: string | undefined;
  readonly backlog: views.Backlog;
}

export interface ConnectedClient {
  readonly connection: views.Connection;
  readonly subscriptions: views.Subscription[];
  readonly place: InboxPlace | undefined;
}

interface MatcherOperatorCalls {
  matcherStatus(request: null): views.MatcherStatus;
  countStored(tenant: string): { offlineSessions: number; retainedTopics: number };
  listOffline(request: ClientSearch): views.Page<views.OfflineSession>;
  /** The tenants that have an offline session with this client id. */
  findOffline(clientId: string): string[];
  listGroups(request: TenantPaging): views.Page<ListedGroup>;
  measureInbox(place: InboxPlace): views.Backlog;
  pageRetained(
    request: TenantPaging & { filter?: string | undefined },
  ): views.Page<[topic: string, bytes: number]>;
  browseRetained(
    request: TenantPaging & { parent?: string | undefined },
  ): views.Page<views.TopicNode>;
}

interface EdgeOperatorCalls {
  edgeStatus(request: null): views.EdgeStatus;
  listTenants(request: Paging): views.Page<views.Tenant>;
  tenantFigures(tenant: string): views.Figures;
  listConnections(request: ClientSearch): views.Page<views.Connection>;
  /** The tenants that have a connection here with this client id. */
  findConnected(clientId: string): string[];
  listConnectedAmong(sessions: string[]): string[];
  describeClient(name: ClientName): ConnectedClient | null;
  recallClient(name: ClientName): views.History | null;
  /** Whether it was connected here. */
  kickClient(name: ClientName): boolean;
  listRecipients(request: Hypothesis & Paging): { items: views.Recipient[]; count: number };
  judgeClient(request: Hypothesis & ClientName): Omit<views.Verdict, keyof views.History> | null;
  describeGroup(group: string): views.Dispatch | null;
  /** Disconnects this many clients within about a second, and returns how many it did. */
  shedClients(count: number): number;
  /** Has the tenant's $SYS topics published now, and for as long as they have a subscriber. */
  reportSys(tenant: string): null;
}

export type OperatorCalls = MatcherOperatorCalls & EdgeOperatorCalls;
