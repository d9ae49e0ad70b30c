/** As a connector's `tenant`: it serves them all, and the far side's names begin with the tenant's. */
export { ALL_TENANTS } from "@dunlin/wire";

/** The contents of the files, so that a renewed certificate makes a different configuration. */
export interface ClientTls {
  readonly ca?: string[];
  readonly cert?: string;
  readonly key?: string;
}

/** What an edge must know of a connector. It holds no secret. */
export interface ConnectorRoutes {
  /** 1 to 64 letters, digits, "_" and "-". */
  readonly name: string;
  readonly type: "nats" | "webhook" | "mqtt";
  /** The scheme, host and port, which are safe to show. */
  readonly address: string;
  /** A tenant's name, or `ALL_TENANTS`. */
  readonly tenant: string;
  /** Filters of Dunlin's own topics, whatever the far side calls them. */
  readonly out: readonly string[];
  readonly in: readonly string[];
}

interface Common extends ConnectorRoutes {
  /** With no user name or password, but a webhook's path may be secret. NATS may have a list. */
  readonly url: string;
  /** Levels that are taken off a topic on its way out, and put back on its way in. May be empty. */
  readonly stripPrefix: string;
  /** What every topic or subject starts with on the far side. May be empty. */
  readonly prefix: string;
  readonly tls: ClientTls | undefined;
  readonly username: string | undefined;
  readonly password: string | undefined;
}

export interface NatsConfig extends Common {
  readonly type: "nats";
  readonly jetstream: boolean;
  readonly jetstreamDomain: string | undefined;
  /** Where a new durable consumer starts. */
  readonly deliver: "all" | "new";
  /** Names this cluster in its durable consumers, and in what it publishes, which must not come back. */
  readonly origin: string;
  readonly token: string | undefined;
  /** The text of a `.creds` file. */
  readonly credentials: string | undefined;
}

export interface WebhookConfig extends Common {
  readonly type: "webhook";
  /** Keys for Standard Webhooks signatures. There are two while one replaces the other. */
  readonly signingKeys: readonly Buffer[];
  readonly token: string | undefined;
  readonly headers: Readonly<Record<string, string>>;
  readonly timeoutMs: number;
  readonly batchMessagesMax: number;
  readonly batchBytesMax: number;
  readonly requestsMax: number;
}

export interface MqttConfig extends Common {
  readonly type: "mqtt";
  readonly clientId: string;
  /** Undefined is the newest that the broker speaks. */
  readonly version: "3.1.1" | "5" | undefined;
}

/** Plain data with its secrets read, so `isDeepStrictEqual` says whether a reload has changed it. */
export type ConnectorConfig = NatsConfig | WebhookConfig | MqttConfig;
