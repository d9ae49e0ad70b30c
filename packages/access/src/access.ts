import type { X509Certificate } from "node:crypto";

/** What a client presents. */
export interface Credentials extends ConnectionFacts {
  /** Empty for an HTTP request. */
  readonly clientId: string;
  readonly username?: string;
  readonly password?: Buffer;
  readonly bearerToken?: string;
  /** Already verified against the clients' CA. */
  readonly certificate?: X509Certificate;
  /** One that no authority vouches for. The handshake has proved only that the client has its key. */
  readonly unverifiedCertificate?: X509Certificate;
  /** Of its certificate, even where that may not identify it, as in a request from a web page. */
  readonly fingerprint?: string;
  /** Whether the handshake would have failed, were there no registry to ask. */
  readonly mustBeRegistered?: boolean;
  readonly address: string | undefined;
}

/**
 * Plain JSON, small and with no secret: it is stored with the session, so that any edge can check
 * the client's will.
 */
export interface Identity {
  readonly tenant: string;
  /** Unset for an anonymous client. */
  readonly username?: string;
  readonly commonName?: string;
  /** Names of policy documents, besides those attached to the user. */
  readonly policies?: readonly string[];
  /** When the connection must end. For a JWT, it allows for clocks that differ. */
  readonly expiresAtMs?: number;
  /** Such a user may do nothing more once it is taken out of the file. */
  readonly isFromPasswordFile?: boolean;
  /** The registered device that the client has proved to be. */
  readonly thing?: Thing;
  /** This and `connection` are there for policies to read, so a broker with none leaves them out. */
  readonly certificate?: CertificateFacts;
  readonly connection?: ConnectionFacts;
}

export interface Thing {
  readonly name: string;
  readonly type?: string;
  readonly attributes?: Readonly<Record<string, string>>;
}

/** The values of each field that a certificate has, by short names such as `subject.O`. */
export type CertificateFacts = Readonly<Record<string, readonly string[]>>;

export interface ConnectionFacts {
  readonly address?: string;
  /** The server name that the client asked for in its TLS handshake. */
  readonly domain?: string;
  readonly isSecure?: boolean;
  /** Whether CONNECT asked to resume a session, or for one that outlasts the connection. */
  readonly isPersistent?: boolean;
  readonly willTopic?: string;
}

/** Undefined for an anonymous client. */
export function userOf({ username, commonName }: Identity): string | undefined {
  return username ?? commonName;
}

/** A client that has proved who it is. It is kept only in memory, beside the connection. */
export interface Login {
  readonly identity: Identity;
  readonly isBanned: boolean;
  /** Why the credential that the client presented is no longer good, if it is not. */
  problem(): string | undefined;
}

export type RefusalKind = "bad-credentials" | "not-authorized" | "banned" | "unavailable" | "busy";

/** Its message holds no secret, so it may be logged and sent to the client. */
export class AccessRefusal extends Error {
  override readonly name = "AccessRefusal";

  constructor(
    readonly kind: RefusalKind,
    message: string,
    /** The known user or device that the client tried to be. Its tenant may hear of the attempt. */
    readonly claimant?: Identity,
  ) {
    super(message);
  }
}

/** A retained message needs "retain" as well as "publish". */
export type Action = "connect" | "publish" | "retain" | "subscribe" | "receive";

export interface Verdict {
  readonly isAllowed: boolean;
  /** The file, line and text of the deciding rule, or the default that applied. */
  readonly rule: string;
}

/** What one client may do, under the rules as they were when this was made. */
export interface Permits {
  /** `resource` is a client id, a topic, or a filter with any `$share/group/` before it. */
  allows(action: Action, resource: string): boolean;
  explain(action: Action, resource: string): Verdict;
  readonly isUnrestricted: boolean;
  /** AWS refuses a client whose will it may not publish. Mosquitto lets it in, and drops the will. */
  readonly refusesForbiddenWill: boolean;
}

export interface TenantSettings {
  readonly connectionsMax?: number;
  readonly messageRateMax?: number;
  readonly byteRateMax?: number;
  readonly storedBytesMax?: number;
  /** Whether `a/#` matches `a`, as MQTT says. In AWS IoT Core it does not. */
  readonly hashMatchesParent: boolean;
}
