// What members ask of each other on an operator's behalf. Any edge can answer for the cluster.
import { z } from "zod";
import type { views } from "@dunlin/admin";
import { takes } from "./call.ts";
import { registryCalls } from "./registry-calls.ts";

const text = z.string();
const number = z.number();
const paging = z.object({ after: text.optional(), limit: number });

export const clientName = z.object({ tenant: text, clientId: text });
export type ClientName = z.infer<typeof clientName>;

export const tenantPaging = paging.extend({ tenant: text });
export type TenantPaging = z.infer<typeof tenantPaging>;

/** `search` is in lower case. */
export const clientSearch = tenantPaging.extend({ search: text });
export type ClientSearch = z.infer<typeof clientSearch>;

export interface ConnectedClient {
  readonly connection: views.Connection;
  readonly subscriptions: views.Subscription[];
}

const counts = z.record(text, number).readonly();
/** Counters, by name. */
export type Counts = z.infer<typeof counts>;

export interface LedgerCopy {
  readonly edges: [edge: string, accounts: [account: string, Counts][]][];
  readonly departed: [account: string, Counts][];
}

/** Where a call takes a bare string and no comment says otherwise, that is the tenant. */
export const operatorCalls = {
  ...registryCalls,

  // To an edge or a matcher.
  noteCounts: takes(z.array(z.tuple([text, counts]))).gives<null>(),
  /** Null from one that is still waiting for a copy itself. */
  copyLedger: takes(z.null()).gives<LedgerCopy | null>(),

  // To a matcher.
  matcherStatus: takes(z.null()).gives<views.MatcherStatus>(),
  reportPartitions: takes(z.null()).gives<views.PartitionReport[]>(),
  storeStatus: takes(z.null()).gives<views.Store>(),

  // To an edge.
  edgeStatus: takes(z.null()).gives<views.EdgeStatus>(),
  listTenants: takes(paging).gives<views.Page<views.Tenant>>(),
  tenantFigures: takes(text).gives<views.Figures>(),
  listConnections: takes(clientSearch).gives<views.Page<views.Connection>>(),
  describeClient: takes(clientName).gives<ConnectedClient | null>(),
  recallClient: takes(clientName).gives<views.History | null>(),
  /** Whether it was connected here. */
  kickClient: takes(clientName).gives<boolean>(),
  /** Takes the group's key. */
  describeGroup: takes(text).gives<views.Dispatch | null>(),
  /** Disconnects this many clients within about a second, and returns how many it did. */
  shedClients: takes(number).gives<number>(),
  /** Has the tenant's $SYS topics published now, and for as long as they have a subscriber. */
  reportSys: takes(text).gives<null>(),
};
