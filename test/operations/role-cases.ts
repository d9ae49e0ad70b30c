import type { EndpointName } from "@dunlin/admin";
import type { Grant } from "./operators.ts";

type Case = readonly [
  least: Grant["role"],
  reach: "tenant" | "narrowed" | "cluster",
  request: object,
];

/**
 * What each endpoint is meant to allow, written apart from what it declares, and a request that is
 * valid in the tenant acme. None changes what another case reads.
 */
export const CASES: Record<EndpointName, Case> = {
  status: ["viewer", "narrowed", {}],
  listTenants: ["viewer", "narrowed", {}],
  listClients: ["viewer", "tenant", {}],
  topClients: ["viewer", "tenant", {}],
  recentRefusals: ["viewer", "tenant", {}],
  showClient: ["viewer", "tenant", { clientId: "acme-pump" }],
  kickClient: ["operator", "tenant", { clientId: "nobody" }],
  listSessions: ["viewer", "tenant", {}],
  deleteSession: ["operator", "tenant", { clientId: "nobody" }],
  listRetained: ["viewer", "tenant", {}],
  browseRetained: ["viewer", "tenant", {}],
  getRetained: ["viewer", "tenant", { topic: "acme/state" }],
  deleteRetained: ["operator", "tenant", { topic: "nothing" }],
  listGroups: ["viewer", "tenant", {}],
  listConnectors: ["viewer", "narrowed", {}],
  deleteConnector: ["admin", "cluster", { connector: "nothing" }],
  listSetAside: ["viewer", "narrowed", { connector: "acme-hook" }],
  retrySetAside: ["operator", "cluster", { connector: "nothing" }],
  discardSetAside: ["operator", "cluster", { connector: "nothing" }],
  explain: ["viewer", "tenant", { topic: "acme/state", clientId: "elsewhere" }],
  publish: ["operator", "tenant", { messages: [{ topic: "unheard", payload: "SECRET" }] }],
  watch: ["viewer", "tenant", { filter: "+/live" }],
  trace: ["viewer", "tenant", { filter: "+/live" }],
  listAudit: ["admin", "tenant", {}],
  listDevices: ["viewer", "tenant", {}],
  showDevice: ["viewer", "tenant", { name: "acme-meter" }],
  addDevice: ["admin", "tenant", { name: "acme-meter", password: "SECRET" }],
  updateDevice: ["admin", "tenant", { name: "nothing", password: "SECRET" }],
  disableDevice: ["operator", "tenant", { name: "nothing" }],
  enableDevice: ["operator", "tenant", { name: "acme-meter" }],
  deleteDevice: ["admin", "tenant", { name: "nothing" }],
  importDevices: ["admin", "tenant", { devices: [{ name: "acme-meter" }], existing: "skip" }],
  exportDevices: ["admin", "tenant", {}],
  listBans: ["viewer", "tenant", {}],
  addBan: ["operator", "tenant", { kind: "client", value: "acme-thief" }],
  removeBan: ["operator", "tenant", { kind: "client", value: "nobody" }],
  rebalance: ["admin", "cluster", { countMax: 0 }],
};
