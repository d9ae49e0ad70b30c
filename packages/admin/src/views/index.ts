// What an operator is shown of a cluster. Members answer each other in these shapes, and the admin
// API's OpenAPI document is generated from them.
export * from "./backlog.ts";
export * from "./clients.ts";
export * from "./cluster.ts";
export * from "./connectors.ts";
export * from "./explain.ts";
export * from "./groups.ts";
export * from "./messages.ts";
export * from "./page.ts";
export * from "./spans.ts";
export * from "./store.ts";
