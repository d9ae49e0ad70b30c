export { operatorRoutes } from "./admin/api/routes.ts";
export { startEdge, type Edge } from "./edge.ts";
export { type ListenerName, type ListenerPorts, LISTENERS } from "./listener-names.ts";
export type { EdgeLimits, EdgeOptions } from "./options.ts";
