export type { Operations } from "./admin/operations.ts";
export { startEdge, type Edge } from "./edge.ts";
export { type ListenerName, type ListenerPorts, LISTENERS } from "./listener-names.ts";
export type { EdgeLimits, EdgeOptions } from "./options.ts";
