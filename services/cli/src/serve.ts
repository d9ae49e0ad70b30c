import { Reloading, type TlsPems } from "@dunlin/access";
import { startConnectors } from "@dunlin/connector";
import { AuditLog, operatorRoutes, startEdge, type Edge } from "@dunlin/edge";
import { startMatcher } from "@dunlin/matcher";
import { listen } from "@dunlin/runtime";
import {
  metricsRoutes,
  startAdmin,
  startSpanExport,
  toFamily,
  watchProcess,
  type Health,
  type MetricFamily,
} from "@dunlin/telemetry";
import manifest from "../../../package.json" with { type: "json" };
import { adminTlsFiles } from "./admin/tls.ts";
import { keepToken, makeToken, needsOwnToken } from "./admin/token/own-token.ts";
import { announce, type Ports } from "./announce.ts";
import type { Context } from "./context.ts";
import { limitHeapGrowth } from "./heap-growth.ts";
import { Services } from "./services.ts";
import { connectorOptions, edgeOptions, matcherOptions } from "./settings/options.ts";
import type { Role } from "./settings/schema.ts";
import { readOperators } from "./settings/security-options.ts";
import type { ParentLink } from "./workers/parent-link.ts";

/**
 * Runs one role in this process, or (a broker) all of them, and resolves when they are ready.
 * A worker has a `parent`, which holds its ports, announces them, and answers for all its workers.
 */
export async function serve(
  role: Role | "broker",
  context: Context,
  parent?: ParentLink,
): Promise<Ports> {
  const runs = (wanted: Role): boolean => role === wanted || role === "broker";
  const { settings, lifecycle } = context;
  const log = context.log.child({ role, pid: process.pid });
  const services = new Services(lifecycle);
  let edge: Edge | undefined;

  // A worker that is draining already would take its parent's SIGTERM for a second one.
  if (parent) lifecycle.ignoreRepeatedSignals();
  limitHeapGrowth();
  const { version } = manifest;
  const processMetrics = watchProcess(version);
  const self = {
    listen,
    health: (): Health => services.health(),
    metrics: (): MetricFamily[] =>
      [...processMetrics(), ...services.metrics(), ...(api?.audit.metrics() ?? [])].map(toFamily),
  };
  const front = parent ?? self;
  const madeToken = !parent && runs("edge") && needsOwnToken(settings) ? makeToken() : undefined;
  const ownToken = madeToken ?? parent?.ownToken;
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
    listen: front.listen,
    host: settings.host,
    port: settings["admin-port"],
    tls: tls?.current,
    log,
    health: () => front.health(),
    routes: [...(api ? operatorRoutes(api, ownToken) : []), metricsRoutes(() => front.metrics())],
  });
  lifecycle.onStop(() => admin.stop());
  if (madeToken !== undefined) await keepToken(madeToken, admin.port, { settings, lifecycle, log });

  const serviceName = role === "broker" ? "dunlin" : `dunlin-${role}`;
  const spanExport = await startSpanExport({ serviceName, version, log });
  if (spanExport) lifecycle.onStop(() => spanExport.stop());

  if (runs("matcher")) services.add(startMatcher({ ...matcherOptions(settings, log), spanExport }));
  if (api !== undefined) {
    const options = edgeOptions(settings, log);
    // So that status and the metrics report their failures, too.
    options.access.reloadables.push(...api.operators.reloadables, ...(tls ? [tls] : []));
    edge = await startEdge({ ...options, listen: front.listen, spanExport }, () =>
      api.audit.flush(),
    );
    services.add(edge);
  }
  const connectors = runs("connector") ? connectorOptions(settings, log) : undefined;
  if (connectors !== undefined) services.add(startConnectors({ ...connectors, spanExport }));

  const ports = { ...edge?.ports, adminPort: admin.port };
  if (parent)
    parent.start({ ...self, signal: lifecycle.signal, memberId: () => services.memberId() });
  else announce(log, ports, "listening");

  await services.untilReady();
  if (!parent) announce(log, ports, "ready");
  return ports;
}
