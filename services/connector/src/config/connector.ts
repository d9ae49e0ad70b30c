/** As a connector's `tenant`: it serves them all, and the far side's names begin with the tenant's. */
export const ALL_TENANTS = "*";

/** The contents of the files, so that a renewed certificate makes a different configuration. */
export interface ClientTls {
  readonly ca?: string[];
  readonly cert?: string;
  readonly key?: string;
}

interface Common {
  /** 1 to 64 letters, digits, "_" and "-". */
  readonly name: string;
  /** It holds no user name or password. A webhook's path or query may be secret: see `address`. */
  readonly url: string;
  /** The scheme, host and port, which are safe to show. */
  readonly address: string;
  /** A tenant's name, or `ALL_TENANTS`. */
  readonly tenant: string;
  /** Filters of Dunlin's own topics, whatever the far side calls them. */
  readonly out: readonly string[];
  readonly in: readonly string[];
  /** Levels that are taken off a topic on its way out, and put back on its way in. May be empty. */
  readonly stripPrefix: string;
  readonly tls: ClientTls | undefined;
  readonly username: string | undefined;
  readonly password: string | undefined;
}

export interface NatsConfig extends Common {
  readonly type: "nats";
  /** The first tokens of every subject. May be empty. */
  readonly prefix: string;
  readonly jetstream: boolean;
  readonly jetstreamDomain: string | undefined;
  /** Names the durable consumer, and marks what we publish so that it does not come back. */
  readonly clientId: string;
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
  /** The first levels of every topic on the far side. May be empty. */
  readonly prefix: string;
  readonly clientId: string;
  /** Undefined is the newest that the broker speaks. */
  readonly version: "3.1.1" | "5" | undefined;
}

/** Plain data with its secrets read, so `isDeepStrictEqual` says whether a reload has changed it. */
export type ConnectorConfig = NatsConfig | WebhookConfig | MqttConfig;
