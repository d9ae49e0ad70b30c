import type { Operations } from "@dunlin/edge";
import {
  PROMETHEUS_CONTENT_TYPE,
  renderMetrics,
  watchProcess,
  type Logger,
  type Routes,
  type Service,
} from "@dunlin/telemetry";
import manifest from "../../../../package.json" with { type: "json" };
import { consoleRoutes } from "../console/routes.ts";
import type { Settings } from "../settings/schema.ts";
import { Api } from "./api/api.ts";
import { proofRoutes } from "./token/proof.ts";

const BATCH_BYTES = 4 * 1024 * 1024;

export function metricsRoutes(services: readonly Service[]): Routes {
  const processMetrics = watchProcess(manifest.version);
  const headers = { "content-type": PROMETHEUS_CONTENT_TYPE };
  const render = (): string =>
    renderMetrics([...processMetrics(), ...services.flatMap((service) => service.metrics())]);
  return { "/metrics": { GET: () => ({ status: 200, headers, body: render() }) } };
}

/** What only an edge serves. */
export function operatorRoutes(
  settings: Settings,
  ownToken: string | undefined,
  log: Logger,
  operations: () => Operations | undefined,
): Routes {
  const { host, "admin-token": token = ownToken } = settings;
  const isOwnToken = ownToken !== undefined;
  // JSON's escapes can double a payload.
  const bodyBytesMax = BATCH_BYTES + 2 * settings["max-packet-size"];
  return {
    ...consoleRoutes(),
    ...(isOwnToken && proofRoutes(ownToken)),
    ...new Api({ host, token, isOwnToken, bodyBytesMax, log, operations }).routes(),
  };
}
