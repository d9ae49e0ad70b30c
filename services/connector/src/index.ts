export { ALL_TENANTS, type ConnectorConfig } from "./config/connector.ts";
