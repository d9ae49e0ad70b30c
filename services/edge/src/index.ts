export { Operators } from "./admin/api/operators.ts";
export { AuditLog } from "./admin/audit/audit-log.ts";
export { operatorRoutes } from "./admin/api/routes.ts";
export { startEdge, type Edge } from "./edge.ts";
export { type ListenerName, type ListenerPorts, LISTENERS } from "./listener-names.ts";
export { acceptHandle, type Handle, handleOf } from "./listeners/direct-socket.ts";
export type { EdgeLimits, EdgeOptions } from "./options.ts";
