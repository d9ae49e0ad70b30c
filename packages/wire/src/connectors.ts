// Connectors, as members store them and ask each other about them.
import { z } from "zod";
import type { views } from "@dunlin/admin";
import { takes } from "./call.ts";
import { keys } from "./names.ts";
import type { ConnectorRecord } from "./stored.ts";

/** As a connector's tenant: it serves them all. */
export const ALL_TENANTS = "*";

/** No tenant has this name, so no client can join a connector's group, or even name it. */
const NO_TENANT = "";

/** What an entry of the connectors file says of routing. */
export interface ConnectorDefinition extends Omit<ConnectorRecord, "unreplayed" | "removedAtMs"> {
  readonly name: string;
}

/** A connector has two inboxes: one for what is to be sent, and one for what has been refused. */
export type ConnectorInbox = "out" | "set-aside";

/**
 * Each is stored as the inbox of a share group, and so has a group's limits, snapshots and backups.
 * The record of the first holds the definition, and its dispatcher is the process that runs it.
 */
export function connectorGroup(
  name: string,
  inbox: ConnectorInbox,
): { tenant: string; shareName: string; filter: string } {
  return { tenant: NO_TENANT, shareName: name, filter: inbox };
}

export function connectorKey(name: string, inbox: ConnectorInbox): string {
  return keys.group(NO_TENANT, name, inbox);
}

export function isConnectorGroup({ tenant }: { readonly tenant: string }): boolean {
  return tenant === NO_TENANT;
}

export function isSetAside(group: { readonly tenant: string; readonly filter: string }): boolean {
  return isConnectorGroup(group) && group.filter === ("set-aside" satisfies ConnectorInbox);
}

export function servesTenant(connector: { readonly tenant: string }, tenant: string): boolean {
  return connector.tenant === tenant || connector.tenant === ALL_TENANTS;
}

const text = z.string();

/** A message from a far side, in base64. */
const arrival = z.object({ tenant: text, message: text, traceparent: text.optional() });
export type EncodedArrival = z.infer<typeof arrival>;

/** It has been published; or the store or its tenant has no room for it now; or it can never be published. */
export type ArrivalOutcome =
  "published" | "store-full" | "tenant-full" | { readonly problem: string };

export const connectorCalls = {
  // To an edge or a connector process.
  /** An edge answers once it routes by the connectors that are stored now. */
  connectorsChanged: takes(z.null()).gives<null>(),
  /** The names in this member's connectors file. Null if it has none, or is stopping. */
  listDeclaredConnectors: takes(z.null()).gives<string[] | null>(),

  // To an edge.
  /** Publishes in order, and answers when each message would have had its PUBACK. */
  publishArrivals: takes(z.object({ connector: text, arrivals: z.array(arrival) })).gives<
    ArrivalOutcome[] | "draining"
  >(),

  // To a connector process.
  /** Takes the name. Null if it does not run there. */
  describeConnector: takes(text).gives<views.ConnectorRun | null>(),
  connectorStatus: takes(z.null()).gives<views.ConnectorStatus>(),
};
