import { type Need, needOf } from "./permissions.tsx";
import type { PageName } from "./place.ts";

export interface Page {
  readonly name: PageName;
  readonly title: string;
  readonly purpose: string;
  /** In place of `purpose`, for an operator who is held to a tenant. */
  readonly purposeWithin?: (tenant: string) => string;
  /** Absent if every operator may open it. */
  readonly need?: Need;
}

/** In the sidebar's order: those about traffic, and then those for running the broker. */
export const pageGroups: readonly (readonly Page[])[] = [
  [
    {
      name: "overview",
      title: "Overview",
      purpose: "The whole cluster, across all tenants.",
      purposeWithin: (tenant) => `The tenant ${tenant}, on every edge.`,
    },
    {
      name: "clients",
      title: "Clients",
      purpose: "Who is connected, offline, busiest or refused.",
    },
    { name: "topics", title: "Retained topics", purpose: "The last value kept for each topic." },
    { name: "live", title: "Live messages", purpose: "Watch a filter, and publish." },
    { name: "groups", title: "Share groups", purpose: "Work queues, with members and backlogs." },
    { name: "fan-out", title: "Fan-out", purpose: "Follow each message to every subscriber." },
  ],
  [
    {
      name: "store",
      title: "Store",
      purpose: "What is on disk, across all tenants.",
      need: ["viewer", "cluster"],
    },
    {
      name: "connectors",
      title: "Connectors",
      purpose: "Messages to and from other systems, across all tenants.",
      purposeWithin: (tenant) => `Those that serve only the tenant ${tenant}.`,
    },
    { name: "devices", title: "Devices", purpose: "Who is registered, and with what." },
    {
      name: "bans",
      title: "Bans",
      purpose: "Who is kept out, across all tenants.",
      purposeWithin: (tenant) => `Who is kept out of the tenant ${tenant}.`,
    },
    {
      name: "audit",
      title: "Audit log",
      purpose: "What operators have done, the newest first.",
      purposeWithin: (tenant) =>
        `What operators have done in the tenant ${tenant}, the newest first.`,
      need: needOf("listAudit"),
    },
  ],
];
