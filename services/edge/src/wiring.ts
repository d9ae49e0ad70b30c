// Builds an edge's parts, bottom layer first, each time it joins the cluster. A part's constructor
// type lists what it uses. A call to a higher layer is passed as a function.
import { StoredConnectors, type Member, type RoleWork } from "@dunlin/cluster";
import { KeyedMutex, Limiter, RateLimiters } from "@dunlin/runtime";
import { DRAINING } from "@dunlin/wire";
import { ConnectorAdmin } from "./admin/connectors.ts";
import { DeviceTenants } from "./admin/device-tenants.ts";
import { edgeMetrics } from "./admin/metrics.ts";
import { Operations } from "./admin/operations.ts";
import { Sys } from "./admin/sys.ts";
import { Totals } from "./admin/totals.ts";
import { publishArrivals } from "./connectors/arrivals.ts";
import { Catalog } from "./connectors/catalog.ts";
import { Keeper } from "./connectors/keeper.ts";
import { Budget } from "./delivery/budget.ts";
import { Transfers } from "./delivery/transfers.ts";
import { Drain } from "./drain.ts";
import { Directory } from "./groups/directory.ts";
import { Members } from "./groups/members.ts";
import { Journals } from "./journal/journals.ts";
import { RetainedStore } from "./journal/retained.ts";
import { StoreWatch } from "./journal/store-watch.ts";
import type { Intake } from "./listeners/intake.ts";
import type { AdmitDeps } from "./mqtt/admit.ts";
import { Connections } from "./mqtt/connections.ts";
import { Flusher } from "./mqtt/outbox.ts";
import { Denials } from "./observe/denials.ts";
import { DropTallies } from "./observe/drop-tallies.ts";
import { Drops } from "./observe/drops.ts";
import { History } from "./observe/history.ts";
import { RefusedConnects } from "./observe/refused-connects.ts";
import { Tracer } from "./observe/tracer.ts";
import type { EdgeLimits, EdgeOptions } from "./options.ts";
import { ConnectorAppender } from "./publish/connector-appender.ts";
import { LiveReaders } from "./publish/live-readers.ts";
import { Origins } from "./publish/origins.ts";
import { Publisher } from "./publish/publisher.ts";
import { Retainer } from "./publish/retainer.ts";
import { Router } from "./publish/router.ts";
import { StoredReaders } from "./publish/stored-readers.ts";
import { RegistryEditor } from "./registry/registry-editor.ts";
import { RegistryWatch } from "./registry/registry-watch.ts";
import { Announcer } from "./routing/announcer.ts";
import { ConnectorRoutes } from "./routing/connector-routes.ts";
import { LocalSubscribers } from "./routing/local-subscribers.ts";
import { Lookups } from "./routing/lookups.ts";
import { Matchers } from "./routing/matchers.ts";
import { TopicCache } from "./routing/topic-cache.ts";
import { Claims } from "./session/claims.ts";
import { Presence } from "./session/presence.ts";
import { SessionStore } from "./session/session-store.ts";
import { Session, type SessionDeps } from "./session/session.ts";
import { Tenants } from "./tenants/tenants.ts";
import { edgeTraffic } from "./traffic.ts";

/** What storing a message can add to its packet: a topic that came as an alias, and our fields. */
const STORAGE_MARGIN_BYTES = 128 * 1024;
const REPLAY_PAGES_AT_ONCE = 32;
/** The matchers may be stopping too. */
const LAST_SAVE_MS_MAX = 1000;
const SWEEP_MS = 2000;
const CONNECTORS_POLL_MS = 5000;

export type WiringOptions = Pick<
  EdgeOptions,
  | "limits"
  | "access"
  | "tracing"
  | "spanExport"
  | "drain"
  | "shareStrategy"
  | "sessionOwner"
  | "connectorsFile"
>;

export interface WiredEdge extends RoleWork, Intake {
  readonly operations: Operations;
}

export function wireEdge(cluster: Member, options: WiringOptions): WiredEdge {
  const { scope, membership, mesh, spans, storage } = cluster;
  const { clock, random } = scope;
  const { access, tracing, shareStrategy, sessionOwner } = options;
  const limits = withinPayloadLimit(options.limits, cluster);
  const { receiveMaximum, subscriptionsMax, topicLevelsMax } = limits;
  const queuedBytesMax = limits.outboxBytesMax;

  // The outside world and the settings. None of the edge's own parts belongs here.
  const ports = { cluster, scope, clock, random, spans, access, limits };

  // observe/ and tenants/
  const tenants = new Tenants(cluster, access);
  const history = new History();
  const dropTallies = new DropTallies(scope, (key, drops) => journals.saveDrops(key, drops));
  const drops = new Drops(scope, (name) => tenants.get(name).stats, history, dropTallies);
  const refusedConnects = new RefusedConnects(clock);
  const denials = new Denials(scope);
  const tracer = new Tracer(scope, spans, options.spanExport, tracing);

  // journal/
  const storeWatch = new StoreWatch(cluster, access, limits.storeBytesMax);
  const journals = new Journals(cluster, limits);
  const retained = new RetainedStore(cluster, journals, storage.retained);

  // registry/
  const registryWatch = new RegistryWatch(cluster, access, (devices) => {
    for (const session of sessions.values())
      if (devices.has(session.rights.identity.thing?.name ?? "")) session.onRulesChanged();
    if (devices.size > 0)
      for (const part of [readers, local, directory, members]) part.onRulesChanged();
    connections.recheckCredentials();
  });
  new RegistryEditor(cluster, registryWatch, access, storeWatch);

  // routing/
  const matchers = new Matchers(cluster);
  const announcer = new Announcer(cluster, matchers);
  const topics = new TopicCache(limits.routeCacheBytesMax);
  const lookups = new Lookups(
    cluster,
    spans,
    matchers,
    topics,
    (tenant, filter) => presence.onRouteChange(tenant, filter),
    access.devices && ((filters) => readers.prepare(filters)),
  );
  const local = new LocalSubscribers(topics, drops, spans, tracing.deliveriesMax);
  scope.every(SWEEP_MS, () => local.sweep());
  const connectorRoutes = new ConnectorRoutes();

  // delivery/ and groups/
  const budget = new Budget(limits.outboxBudgetBytes);
  const transfers = new Transfers(limits.outboxBudgetBytes);
  const groupDeps = { ...ports, journals, matchers, budget, drops, queuedBytesMax, shareStrategy };
  const directory: Directory = new Directory({
    ...groupDeps,
    assignLocally: (id, message, onOutcome, nowMs) =>
      members.onAssign(id, message, onOutcome, nowMs),
  });
  const members = new Members(cluster, spans, directory);
  mesh.takeTraffic(edgeTraffic(spans, topics, local, directory, members));

  // publish/
  const readers = new StoredReaders(access, drops, denials);
  const connectorAppender = new ConnectorAppender({ edge: cluster.id, journals, drops, spans });
  const router = new Router({
    lookups,
    connectorRoutes,
    connectorAppender,
    local,
    directory,
    readers,
    storeWatch,
    spans,
    journals,
    tracedDeliveriesMax: tracing.deliveriesMax,
  });
  const retainer = new Retainer(retained, storeWatch, drops, spans);
  const unsettled = { bytes: 0, bytesMax: limits.outboxBudgetBytes / 2 };
  const lease = membership;
  const liveReaders = new LiveReaders(cluster, topics, local);
  const steps = { lookups, tracer, retainer, router, liveReaders };
  const pipeline = { scope, lease, topics, unsettled, ...steps };
  const origins = new Origins(random);
  const rateLimiters = new RateLimiters(limits);
  const publishing = { pipeline, rateLimiters, origins, drops, denials };
  const publisher = new Publisher({ ...publishing, access, tenants });

  // session/
  const sessions = new Map<string, Session>();
  const presence = new Presence({
    clock,
    tenants,
    matchers,
    connectorRoutes,
    publisher,
    drops,
    topicLevelsMax,
  });
  const claims = new Claims(cluster, journals, history);
  const sessionStore = new SessionStore({
    ...ports,
    journals,
    drops,
    claims,
    presence,
    publisher,
    sessionOwner,
  });
  const sessionDeps: SessionDeps = {
    ...ports,
    sessions,
    journals,
    sessionStore,
    presence,
    delivery: { clock, queuedBytesMax, budget, drops, denials },
    feed: { spans, journals, transfers },
    ingress: { ...publishing, receiveMaximum },
    requests: { retained, denials },
    replay: {
      scope,
      journals,
      retained,
      transfers,
      limiter: new Limiter(REPLAY_PAGES_AT_ONCE),
    },
    subscriptions: {
      journals,
      local,
      members,
      announcer,
      subscriptionsMax,
      mutex: new KeyedMutex(),
      onSubscribed: (tenant, filter) => sys.onSubscribed(tenant, filter),
    },
  };

  // mqtt/
  const admit: AdmitDeps = {
    ...ports,
    tenants,
    sessionStore,
    denials,
    presence,
    createSession: (client, sink, admission) => new Session(sessionDeps, client, sink, admission),
  };
  const connections = new Connections(
    {
      scope,
      limits,
      admit,
      transfers,
      history,
      drops,
      refusedConnects,
      flusher: new Flusher(clock),
    },
    options.drain.connectionsPerSecond,
  );

  // connectors/
  const stored = new StoredConnectors(cluster, journals);
  const keeper = new Keeper({ ...ports, stored, journals, retained, drops, connectorAppender });
  const catalog: Catalog = new Catalog({
    cluster,
    stored,
    routes: connectorRoutes,
    file: options.connectorsFile,
    onRefreshed: () => tendConnectors(),
  });

  // admin/
  const connectorAdmin = new ConnectorAdmin({ cluster, stored, keeper, journals, drops });
  const tendConnectors = (): void => {
    sys.askForConnectors();
    if (catalog.connectors.length > 0) scope.spawn(keeper.tend());
    if (catalog.connectors.length > 0 || connectorAdmin.hasMetrics)
      scope.spawn(connectorAdmin.measure());
  };
  scope.every(CONNECTORS_POLL_MS, tendConnectors);
  const observing = { tenants, history, drops, dropTallies, refusedConnects, tracer };
  const totals = new Totals(cluster, tenants, drops);
  const sys = new Sys({ cluster, sessions, tenants, topics, lookups, connectorRoutes, publisher });
  const operations = new Operations({
    ...ports,
    ...observing,
    journals,
    retained,
    topics,
    lookups,
    router,
    members,
    announcer,
    connectorRoutes,
    connectorAdmin,
    registryWatch,
    local,
    directory,
    publisher,
    sessions,
    sessionStore,
    connections,
    sys,
    totals,
    deviceTenants: new DeviceTenants(scope, registryWatch),
    traceRateMax: tracing.rateMax,
  });
  const measured = {
    ...observing,
    lookups,
    router,
    budget,
    unsettled,
    directory,
    storeWatch,
    access,
  };

  const drain = new Drain(scope, membership, options.drain, connections, directory);
  mesh.serve({
    tendSession: (due) => drain.unlessDraining(() => sessionStore.handleDue(due)),
    endOverflowing: ({ session, inbox }) =>
      drain.unlessDraining(() => sessionStore.endOverflowing(session, inbox)),
    reportOverflows: (losses) => (drops.countReported("inbox_full", losses), null),
    reportExpired: (losses) => (drops.countReported("expired", losses), null),
    publishArrivals: ({ connector, arrivals }) =>
      drain.isDraining
        ? DRAINING
        : drain.track(publishArrivals({ pipeline, tenants, limits }, connector, arrivals)),
    isDraining: () => drain.isDraining,
    tendGroup: (name) => drain.unlessDraining(() => directory.find(name)),
  });
  scope.onEnd(
    access.onRulesChanged(() => {
      for (const part of [tenants, readers, local, ...sessions.values(), directory, members])
        part.onRulesChanged();
      connections.recheckCredentials();
      storeWatch.tellLimits();
      catalog.onReload();
    }),
  );

  const isReady = (): boolean =>
    journals.hasOpened && connectorRoutes.isLoaded && membership.roster.matchers.length > 0;
  return {
    operations,
    transfers,
    isReady,
    problems: () => [
      ...(membership.roster.matchers.length === 0 ? ["there is no matcher"] : []),
      ...(storeWatch.isFull ? ["the store is full, so publishes that need it are refused"] : []),
      ...(journals.isAnyStalled
        ? ["NATS can store nothing, so persistent sessions are refused"]
        : []),
    ],
    packetBytesMax: limits.packetBytesMax,
    metrics: () => [
      ...edgeMetrics(measured),
      ...connectorAdmin.metrics(),
      ...registryWatch.metrics(),
    ],
    windDownMs: () => drain.expectedMs(),
    windDown: async () => {
      await drain.run();
      drops.report();
      totals.announce();
      await Promise.race([dropTallies.saveAll(), scope.sleep(LAST_SAVE_MS_MAX)]);
    },
    accept: (socket, peer) =>
      void (drain.isStopping ? socket.destroy() : connections.accept(socket, peer)),
    publishFor: async (identity, message, traceparent) => {
      if (drain.isStopping || !isReady()) return "unavailable";
      const published = scope.race(publisher.publishFor(identity, message, traceparent));
      return (await drain.track(published)) ?? "unavailable";
    },
  };
}

/** A packet must fit in one NATS message when it is stored. */
function withinPayloadLimit(limits: EdgeLimits, { transport, log }: Member): EdgeLimits {
  const { payloadBytesMax } = transport;
  const packetBytesMax = Math.floor(
    payloadBytesMax - Math.min(STORAGE_MARGIN_BYTES, payloadBytesMax / 4),
  );
  if (packetBytesMax >= limits.packetBytesMax) return limits;
  log.info({ packetBytesMax }, "packet size is limited by NATS's max_payload");
  return { ...limits, packetBytesMax };
}
