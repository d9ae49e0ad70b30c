export { ALL_TENANTS, type ConnectorConfig, type ConnectorRoutes } from "./config/connector.ts";
export { ConnectorRoutesFile, ConnectorsFile } from "./config/connectors-file.ts";
export { openFarSide } from "./kinds/open.ts";
export { type ConnectorOptions, startConnectors } from "./service.ts";
