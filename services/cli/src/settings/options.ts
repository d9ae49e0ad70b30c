import { getHeapStatistics } from "node:v8";
import { ConfiguredAccess } from "@dunlin/access";
import type { ClusterOptions } from "@dunlin/cluster";
import { ConnectorRoutesFile, ConnectorsFile, type ConnectorOptions } from "@dunlin/connector";
import { LISTENERS, type EdgeOptions } from "@dunlin/edge";
import type { MatcherOptions } from "@dunlin/matcher";
import { Upgrade, type OwnServer } from "@dunlin/migration";
import { natsConnector, type NatsOptions } from "@dunlin/nats";
import { systemRuntime } from "@dunlin/runtime";
import type { Logger, LoggerOptions } from "@dunlin/telemetry";
import type { InboxLimits } from "@dunlin/wire";
import manifest from "../../../../package.json" with { type: "json" };
import { listenersOf } from "./layout.ts";
import { isDiskLow } from "../embedded/disk-watch.ts";
import type { Settings } from "./schema.ts";
import {
  accessOptions,
  anonymousReach,
  checksSecrets,
  natsCredentials,
  tlsOptions,
} from "./security-options.ts";

const toMs = (seconds: number): number => Math.round(seconds * 1000);

export function loggerOptions(settings: Settings): LoggerOptions {
  return {
    level: settings["log-level"],
    format: settings["log-format"] ?? (process.stdout.isTTY ? "pretty" : "json"),
  };
}

export function natsOptions(settings: Settings): NatsOptions {
  return {
    natsUrls: settings["nats-url"] ?? [],
    ...natsCredentials(settings),
    natsDomain: settings["nats-domain"],
    storeReplicas: settings["store-replicas"],
    storePartitions: settings["store-partitions"],
  };
}

export function clusterOptions(
  settings: Settings,
  log: Logger,
  ownServer?: OwnServer,
): ClusterOptions & Pick<Upgrade, "prepareStore"> {
  const leaseMs = toMs(settings.lease);
  const connector = natsConnector(natsOptions(settings), leaseMs);
  const { connect, prepareStore } = new Upgrade(connector, { leaseMs, ownServer });
  return { ...systemRuntime(log), leaseMs, release: manifest.version, connect, prepareStore };
}

export function matcherOptions(settings: Settings, log: Logger): MatcherOptions {
  const memoryBytesMax =
    settings["max-matcher-memory"] ?? Math.floor(getHeapStatistics().heap_size_limit / 2);
  return { ...clusterOptions(settings, log), memoryBytesMax, isDiskLow };
}

/** Undefined with no connectors file. */
export function connectorOptions(settings: Settings, log: Logger): ConnectorOptions | undefined {
  const path = settings["connectors-file"];
  if (path === undefined) return undefined;
  const file = new ConnectorsFile(path);
  return { ...clusterOptions(settings, log), file, limits: inboxLimits(settings) };
}

function inboxLimits(settings: Settings): InboxLimits {
  return { inboxBytesMax: settings["max-inbox-bytes"], inboxOverflow: settings["inbox-overflow"] };
}

export function edgeOptions(
  settings: Settings,
  log: Logger,
): Omit<EdgeOptions, "listen"> & { access: ConfiguredAccess } {
  const access = new ConfiguredAccess(accessOptions(settings, log));
  const connectorsPath = settings["connectors-file"];
  return {
    ...clusterOptions(settings, log),
    host: settings.host,
    listeners: listenersOf(settings).map((name) => ({
      name,
      port: settings[LISTENERS[name].setting],
      expectsProxyHeader: settings["proxy-protocol"]?.includes(name) ?? false,
    })),
    tls: tlsOptions(settings),
    anonymousReach: anonymousReach(settings),
    checksSecrets: checksSecrets(settings),
    allowedOrigins: settings["allowed-origins"] ?? [],
    sessionOwner: settings["session-owner"],
    shareStrategy: settings["share-strategy"],
    access,
    connectorsFile:
      connectorsPath === undefined
        ? undefined
        : access.watch(new ConnectorRoutesFile(connectorsPath)),
    tracing: {
      rateMax: settings["trace-rate-max"],
      deliveriesMax: settings["trace-deliveries-max"],
      hidesNames: settings["trace-hide-names"],
    },
    drain: {
      delayMs: toMs(settings["drain-delay"]),
      connectionsPerSecond: settings["drain-rate"],
    },
    limits: {
      packetBytesMax: settings["max-packet-size"],
      connectTimeoutMs: toMs(settings["connect-timeout"]),
      connectBytesMax: settings["max-connect-size"],
      topicLevelsMax: settings["max-topic-levels"],
      subscriptionsMax: settings["max-subscriptions"],
      outboxBytesMax: settings["max-queued-bytes"],
      outboxBudgetBytes: settings["max-queued-bytes-total"],
      ...inboxLimits(settings),
      storeBytesMax: settings["max-store-bytes"],
      sessionExpirySecondsMax: settings["max-session-expiry"],
      keepAliveSecondsMax: settings["max-keep-alive"],
      receiveMaximum: settings["receive-maximum"],
      inflightMax: settings["max-inflight"],
      topicAliasMaximum: settings["max-topic-aliases"],
      connectionsMax: settings["max-connections"],
      pendingConnectsMax: settings["max-pending-connects"],
      messageRateMax: settings["max-message-rate"],
      byteRateMax: settings["max-byte-rate"],
      routeCacheBytesMax: settings["route-cache-size"],
    },
  };
}
