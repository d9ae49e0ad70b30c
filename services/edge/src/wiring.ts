// Builds an edge's parts, from the bottom layer up, for one stay in the cluster. Where a lower part
// calls a higher one, it is handed a function, since that part does not exist yet.
import type { Member, RoleWork } from "@dunlin/cluster";
import { KeyedMutex, Limiter, RateLimiters } from "@dunlin/runtime";
import { openStore, Quota } from "@dunlin/store";
import { edgeMetrics } from "./admin/metrics.ts";
import { Operations } from "./admin/operations.ts";
import { Sys } from "./admin/sys.ts";
import type { Cluster } from "./cluster.ts";
import { Budget } from "./delivery/budget.ts";
import { Inboxes } from "./delivery/inboxes.ts";
import { Transfers } from "./delivery/transfers.ts";
import { Drain } from "./drain.ts";
import { Directory } from "./groups/directory.ts";
import { Members } from "./groups/members.ts";
import type { Intake } from "./listeners/intake.ts";
import type { AdmitDeps } from "./mqtt/admit.ts";
import { Connections } from "./mqtt/connections.ts";
import { Flusher } from "./mqtt/outbox.ts";
import { Denials } from "./observe/denials.ts";
import { Drops } from "./observe/drops.ts";
import { History } from "./observe/history.ts";
import { Tracer } from "./observe/tracer.ts";
import type { EdgeLimits, EdgeOptions } from "./options.ts";
import { Origins } from "./publish/origins.ts";
import { Publisher } from "./publish/publisher.ts";
import { Retainer } from "./publish/retainer.ts";
import { Router } from "./publish/router.ts";
import { StoredReaders } from "./publish/stored-readers.ts";
import { Announcer } from "./routing/announcer.ts";
import { LocalSubscribers } from "./routing/local-subscribers.ts";
import { Lookups } from "./routing/lookups.ts";
import { Matchers } from "./routing/matchers.ts";
import { TopicCache } from "./routing/topic-cache.ts";
import { Claims } from "./session/claims.ts";
import { discardInbox } from "./session/discard.ts";
import { Overflows } from "./session/overflows.ts";
import { Presence } from "./session/presence.ts";
import { SessionStore } from "./session/session-store.ts";
import { Session, type SessionDeps } from "./session/session.ts";
import { Tenants } from "./tenants/tenants.ts";
import { edgeTraffic } from "./traffic.ts";

/** What storing a message can add to its packet: a topic that came as an alias, and our fields. */
const STORAGE_MARGIN_BYTES = 128 * 1024;
const REPLAY_PAGES_AT_ONCE = 32;
const SWEEP_MS = 2000;

export type WiringOptions = Pick<
  EdgeOptions,
  "limits" | "access" | "tracing" | "spanExport" | "drain" | "shareStrategy" | "sessionOwner"
>;

export interface WiredEdge extends RoleWork, Intake {
  readonly operations: Operations;
}

export function wireEdge(member: Member, options: WiringOptions): WiredEdge {
  const { scope, membership, mesh, spans, storage } = member;
  const { clock, random } = scope;
  const { access, tracing, shareStrategy, sessionOwner } = options;
  const cluster: Cluster = member;
  const limits = withinPayloadLimit(options.limits, member);
  const {
    outboxBytesMax: queuedBytesMax,
    receiveMaximum,
    subscriptionsMax,
    topicLevelsMax,
  } = limits;
  const store = openStore(storage);
  const quota = new Quota(
    scope,
    storage.capacity,
    [storage.inboxes, storage.retained],
    limits.storeBytesMax,
  );

  // observe/ and tenants/
  const tenants = new Tenants(cluster, access);
  const history = new History(clock);
  const drops = new Drops(scope, (name) => tenants.get(name).stats, history);
  const denials = new Denials(scope);
  const tracer = new Tracer(scope, spans, options.spanExport, tracing);

  // routing/
  const matchers = new Matchers(cluster);
  const announcer = new Announcer(cluster, matchers);
  const topics = new TopicCache(limits.routeCacheBytesMax);
  const lookups = new Lookups(cluster, spans, matchers, topics, (tenant, filter) =>
    presence.onRouteChange(tenant, filter),
  );
  const local = new LocalSubscribers(topics, drops, spans, tracing.deliveriesMax);
  scope.every(SWEEP_MS, () => local.sweep());

  // delivery/ and groups/
  const budget = new Budget(limits.outboxBudgetBytes);
  const transfers = new Transfers(limits.outboxBudgetBytes);
  const inboxes = new Inboxes(cluster, store, (growth) => overflows.onGrowth(growth));
  const directory: Directory = new Directory({
    ...{ cluster, spans, store, inboxes, matchers, access, budget, drops },
    ...{ queuedBytesMax, shareStrategy },
    assignLocally: (id, message, onOutcome, nowMs) =>
      members.onAssign(id, message, onOutcome, nowMs),
  });
  const members = new Members(cluster, spans, directory);
  mesh.traffic = edgeTraffic(spans, topics, local, directory, members);

  // publish/
  const readers = new StoredReaders(access, drops, denials);
  const router = new Router({
    ...{ lookups, local, directory, readers, quota, spans },
    inboxes: inboxes.writer,
    tracedDeliveriesMax: tracing.deliveriesMax,
  });
  const retainer = new Retainer(store.retained, quota, membership, drops, spans);
  const unsettled = { bytes: 0, bytesMax: limits.outboxBudgetBytes / 2 };
  const pipeline = {
    scope,
    lease: membership,
    topics,
    lookups,
    tracer,
    retainer,
    router,
    unsettled,
  };
  const [origins, rateLimiters] = [new Origins(random), new RateLimiters(limits)];
  const publisher = new Publisher({
    pipeline,
    access,
    tenants,
    rateLimiters,
    origins,
    drops,
    denials,
  });

  // session/
  const sessions = new Map<string, Session>();
  const presence: Presence = new Presence({
    clock,
    tenants,
    matchers,
    publisher,
    drops,
    topicLevelsMax,
  });
  const claims = new Claims(cluster, store);
  const sessionStore = new SessionStore({
    scope,
    claims,
    store,
    presence,
    publisher,
    sessionOwner,
  });
  const discarding = { store, announcer, inboxes, drops };
  const overflows: Overflows = new Overflows({
    ...discarding,
    scope,
    sessionStore,
    directory,
    limits,
  });
  const sessionDeps: SessionDeps = {
    ...{ scope, limits, sessions, sessionStore, presence },
    delivery: { clock, queuedBytesMax, budget, drops, denials },
    feed: { scope, spans, store, inboxes, transfers },
    ingress: { pipeline, rateLimiters, origins, receiveMaximum, drops, denials },
    requests: { matchers, denials },
    replay: {
      scope,
      store,
      quota,
      matchers,
      transfers,
      limiter: new Limiter(REPLAY_PAGES_AT_ONCE),
    },
    subscriptions: {
      ...{ store, local, members, announcer, subscriptionsMax, mutex: new KeyedMutex() },
      onSubscribed: (tenant, filter) => sys.onSubscribed(tenant, filter),
    },
  };

  // mqtt/
  const admit: AdmitDeps = {
    ...{ random, access, limits, tenants, sessionStore, denials },
    createSession: (client, sink, terms) => new Session(sessionDeps, client, sink, terms),
  };
  const connections = new Connections(
    { scope, limits, admit, transfers, history, flusher: new Flusher(clock) },
    options.drain.connectionsPerSecond,
  );

  // admin/
  const sys = new Sys({ cluster, sessions, tenants, topics, lookups, publisher });
  const operations = new Operations({
    ...{ cluster, store, limits, access, tenants, sessions, sessionStore, connections, history },
    ...{ drops, tracer, matchers, announcer, local, directory, publisher, sys },
    traceRateMax: tracing.rateMax,
  });
  const measured = {
    tenants,
    drops,
    history,
    lookups,
    router,
    budget,
    unsettled,
    directory,
    quota,
    access,
  };

  const drain = new Drain(scope, options.drain, connections, directory);
  mesh.serve({
    tendSession: (due) => drain.chore(() => sessionStore.tend(due)),
    discardInbox: (inbox) => drain.chore(() => discardInbox(discarding, inbox)),
    tendGroup: (name) => drain.chore(() => directory.find(name)),
  });
  scope.onEnd(
    access.onRulesChanged(() => {
      for (const part of [tenants, readers, local, ...sessions.values(), directory])
        part.onRulesChanged();
      connections.recheckCredentials();
    }),
  );

  const isReady = (): boolean => membership.roster.matchers.length > 0;
  return {
    ...{ operations, transfers, isReady, packetBytesMax: limits.packetBytesMax },
    metrics: () => edgeMetrics(measured),
    windDownMs: () => drain.expectedMs(),
    windDown: () => drain.run(),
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
