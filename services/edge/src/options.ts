import type { Access } from "@dunlin/access";
import type { ClusterOptions } from "@dunlin/cluster";
import type { Listen } from "@dunlin/runtime";
import type { ConnectorDefinition, InboxLimits } from "@dunlin/wire";
import type { ListenerName } from "./listener-names.ts";

export interface EdgeLimits extends InboxLimits {
  readonly packetBytesMax: number;
  readonly connectTimeoutMs: number;
  readonly connectBytesMax: number;
  readonly topicLevelsMax: number;
  readonly subscriptionsMax: number;
  /** Bytes waiting to be written to one connection, and to all of them together. */
  readonly outboxBytesMax: number;
  readonly outboxBudgetBytes: number;
  /** The journals and the retained bucket together. Unset: most of what the NATS account allows. */
  readonly storeBytesMax: number | undefined;
  readonly sessionExpirySecondsMax: number | undefined;
  readonly keepAliveSecondsMax: number | undefined;
  /** Unacknowledged QoS 1 and 2 messages from a client, and to one. */
  readonly receiveMaximum: number;
  readonly inflightMax: number;
  readonly topicAliasMaximum: number;
  readonly connectionsMax: number;
  readonly pendingConnectsMax: number;
  /** What one client may publish each second. Unset: no limit. */
  readonly messageRateMax: number | undefined;
  readonly byteRateMax: number | undefined;
  readonly routeCacheBytesMax: number;
}

export interface ListenerOptions {
  readonly name: ListenerName;
  /** 0 takes any free port. */
  readonly port: number;
  readonly expectsProxyHeader: boolean;
}

/** Paths of PEM files, which are read again when they change. */
export interface TlsOptions {
  readonly cert: string;
  readonly key: string;
  /** With it, clients are asked for a certificate. */
  readonly ca: string | undefined;
  readonly crl: string | undefined;
  readonly requiresClientCertificate: boolean;
}

export interface EdgeOptions extends ClusterOptions {
  readonly listen: Listen;
  readonly host: string;
  readonly listeners: readonly ListenerOptions[];
  /** Needed if a listener uses TLS. */
  readonly tls: TlsOptions | undefined;
  /** Origins of web pages, besides loopback ones, that may connect or publish; "*" is any. */
  readonly allowedOrigins: readonly string[];
  /** From where a client with no credentials is served. */
  readonly anonymousReach: "none" | "loopback" | "network";
  /** Whether any password or token can be checked. */
  readonly checksSecrets: boolean;
  /** Whether only a session's own user may take it over, or anyone who gives its client id. */
  readonly sessionOwner: "user" | "client-id";
  readonly shareStrategy: "round-robin" | "sticky";
  readonly limits: EdgeLimits;
  readonly access: Access;
  /** It must be one that `access` watches, by which the edge hears of a change. */
  readonly connectorsFile?: { readonly current: readonly ConnectorDefinition[] } | undefined;
  readonly tracing: {
    /** Traces that this edge starts each second. */
    readonly rateMax: number;
    /** Delivery spans for one message on this edge. */
    readonly deliveriesMax: number;
    /** Keeps topics, filters and client ids out of spans. */
    readonly hidesNames: boolean;
  };
  /** How long a stopping edge waits, and how fast it then disconnects its clients. */
  readonly drain: { readonly delayMs: number; readonly connectionsPerSecond: number };
}
