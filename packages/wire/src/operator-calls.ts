// What members ask of each other on an operator's behalf. Any edge can answer for the cluster.
import { z } from "zod";
import { CLIENT_MEASURES, type views } from "@dunlin/admin";
import { takes } from "./call.ts";
import { inboxLoss, type Drop } from "./drops.ts";
import { registryCalls } from "./registry-calls.ts";
import type { Disconnect, RefusedFilter } from "./stored.ts";

const text = z.string();
const number = z.number();
export const paging = z.object({ after: text.optional(), limit: number });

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

/** How a client left an edge. */
export interface Departure {
  /** Of its session's record at the time, which orders departures from different edges. */
  readonly revision: number;
  readonly lastDisconnect: Disconnect;
  readonly refusedFilters: RefusedFilter[] | undefined;
}

type ClientStats = Omit<views.ClientCounters, "reconnects"> & { connects: number };

/** What one edge knows of a client. */
interface RecalledClient {
  /** Those that the store does not keep. */
  readonly drops: Drop[];
  readonly stats: ClientStats;
  readonly departure: Departure | undefined;
  readonly connected: Pick<Departure, "refusedFilters"> | undefined;
}

export interface CountedClient {
  readonly key: string;
  readonly clientId: string;
  readonly isConnected: boolean;
  readonly stats: ClientStats;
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
  /** Counts and logs messages that have expired in inboxes. */
  reportExpired: takes(z.array(inboxLoss)).gives<null>(),
  edgeStatus: takes(z.null()).gives<views.EdgeStatus>(),
  listTenants: takes(paging).gives<views.Page<views.Tenant>>(),
  tenantFigures: takes(text).gives<views.Figures>(),
  listConnections: takes(clientSearch).gives<views.Page<views.Connection>>(),
  describeClient: takes(clientName).gives<ConnectedClient | null>(),
  recallClient: takes(clientName).gives<RecalledClient>(),
  /** The session keys of the clients that have done the most here. */
  nominateClients: takes(z.object({ tenant: text, by: z.enum(CLIENT_MEASURES) })).gives<string[]>(),
  /** Takes session keys, and leaves out those that it knows nothing of. */
  countClients: takes(z.array(text)).gives<CountedClient[]>(),
  recallRefusals: takes(
    z.object({ tenant: text.optional(), showsUnknown: z.boolean(), search: text, limit: number }),
  ).gives<views.RefusedConnect[]>(),
  /** Whether it was connected here. */
  kickClient: takes(clientName).gives<boolean>(),
  /** Takes the group's key. It first stores the drops that it has counted for the group. */
  describeGroup: takes(text).gives<views.Dispatch | null>(),
  /** Disconnects this many clients within about a second, and returns how many it did. */
  shedClients: takes(number).gives<number>(),
  /** Has the tenant's $SYS topics published now, and for as long as they have a subscriber. */
  reportSys: takes(text).gives<null>(),
};
