import { Reloading, type TlsPems } from "@dunlin/access";
import { startConnectors } from "@dunlin/connector";
import { AuditLog, operatorRoutes, startEdge, type Edge } from "@dunlin/edge";
import { startMatcher } from "@dunlin/matcher";
import {
  metricsRoutes,
  startAdmin,
  startSpanExport,
  watchProcess,
  type Metric,
  type Service,
} from "@dunlin/telemetry";
import manifest from "../../../package.json" with { type: "json" };
import { adminTlsFiles } from "./admin/tls.ts";
import { keepToken, makeToken, needsOwnToken } from "./admin/token/own-token.ts";
import { announce, type Ports } from "./announce.ts";
import type { Context } from "./context.ts";
import { limitHeapGrowth } from "./heap-growth.ts";
import type { Member } from "./settings/layout.ts";
import { connectorOptions, edgeOptions, matcherOptions } from "./settings/options.ts";
import { readOperators } from "./settings/security-options.ts";

/** Runs one role in this process, or (a broker) all of them, and resolves when they are ready. */
export async function serve(role: Member["role"] | "broker", context: Context): Promise<Ports> {
  const runs = (wanted: Member["role"]): boolean => role === wanted || role === "broker";
  const { settings, lifecycle } = context;
  const log = context.log.child({ role, pid: process.pid });
  const services: Service[] = [];
  let edge: Edge | undefined;
  let isStarted = false;

  function add(service: Service): void {
    services.push(service);
    service.failed.catch((error: unknown) => lifecycle.fail(error));
    lifecycle.onStop(() => service.stop());
  }

  limitHeapGrowth();
  const { version } = manifest;
  const processMetrics = watchProcess(version);
  const readMetrics = (): Metric[] => [
    ...processMetrics(),
    ...services.flatMap((service) => service.metrics()),
    ...(api?.audit.metrics() ?? []),
    {
      name: "store_losses_total",
      help: "Times that this process found stored data gone from NATS.",
      type: "counter",
      value: Math.max(0, ...services.map((service) => service.storeLosses())),
    },
  ];
  const ownToken = runs("edge") && needsOwnToken(settings) ? makeToken() : undefined;
  const storeBytesMax = settings["max-store-bytes"];
  const api = !runs("edge")
    ? undefined
    : {
        host: settings.host,
        operators: readOperators(settings, log, ownToken),
        audit: new AuditLog({ log, storeBytesMax, store: () => edge?.auditStore() }),
        version,
        packetBytesMax: settings["max-packet-size"],
        log,
        operations: () => edge?.operations(),
      };
  const tlsFiles = adminTlsFiles(settings);
  const tls: Reloading<TlsPems> | undefined =
    tlsFiles && new Reloading(tlsFiles, log, (renewed) => admin.renewTls(renewed));
  // First up and last down, so that probes are answered while clients drain.
  const admin = await startAdmin({
    host: settings.host,
    port: settings["admin-port"],
    tls: tls?.current,
    log,
    isReady: () =>
      isStarted && !lifecycle.signal.aborted && services.every((service) => service.isReady()),
    problems: () => [...new Set(services.flatMap((service) => service.problems()))],
    routes: [...(api ? operatorRoutes(api, ownToken) : []), metricsRoutes(readMetrics)],
  });
  lifecycle.onStop(() => admin.stop());
  if (ownToken !== undefined) await keepToken(ownToken, admin.port, { settings, lifecycle, log });

  const serviceName = role === "broker" ? "dunlin" : `dunlin-${role}`;
  const spanExport = await startSpanExport({ serviceName, version, log });
  if (spanExport) lifecycle.onStop(() => spanExport.stop());

  let ports: Ports = { adminPort: admin.port };
  if (runs("matcher")) add(startMatcher({ ...matcherOptions(settings, log), spanExport }));
  if (api !== undefined) {
    const options = edgeOptions(settings, log);
    // So that status and the metrics report their failures, too.
    options.access.reloadables.push(...api.operators.reloadables, ...(tls ? [tls] : []));
    edge = await startEdge({ ...options, spanExport }, () => api.audit.flush());
    add(edge);
    const { port, tlsPort, httpPort, httpsPort } = edge;
    ports = { port, tlsPort, httpPort, httpsPort, ...ports };
  }
  const connectors = runs("connector") ? connectorOptions(settings, log) : undefined;
  if (connectors !== undefined) add(startConnectors({ ...connectors, spanExport }));
  isStarted = true;
  announce(log, ports, "listening");

  await lifecycle.until(Promise.all(services.map((service) => service.ready)));
  announce(log, ports, "ready");
  return ports;
}
