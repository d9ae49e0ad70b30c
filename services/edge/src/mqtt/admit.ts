import type { X509Certificate } from "node:crypto";
import {
  AccessRefusal,
  userOf,
  type Access,
  type Credentials,
  type Identity,
  type Login,
} from "@dunlin/access";
import { encodeMessage, ProtocolError, ReasonCode, type Connect } from "@dunlin/protocol";
import type { Random, Scope } from "@dunlin/runtime";
import { isBrokerTopic } from "@dunlin/topic";
import { keys, type ReleaseCause } from "@dunlin/wire";
import type { Denials } from "../observe/denials.ts";
import type { EdgeLimits } from "../options.ts";
import { CONNECTION_LOST } from "../session/disconnection.ts";
import type { FailedConnect, Presence } from "../session/presence.ts";
import type { SessionStore } from "../session/session-store.ts";
import {
  sessionExpiry,
  type PacketSink,
  type Session,
  type SessionClient,
  type Admission,
} from "../session/session.ts";
import { Rights } from "../tenants/rights.ts";
import type { Tenants } from "../tenants/tenants.ts";
import type { Outbox } from "./outbox.ts";

/** What a listener knows of a client before it has said anything. */
export interface Peer extends Pick<
  Credentials,
  "unverifiedCertificate" | "fingerprint" | "mustBeRegistered"
> {
  readonly address: string | undefined;
  readonly isSecure?: boolean;
  /** The server name that it asked for in its TLS handshake. */
  readonly domain?: string;
  /** Only one that has been verified. */
  readonly certificate?: X509Certificate;
  /** Why that certificate is no longer good, if it is not. */
  readonly certificateProblem?: () => string | undefined;
  /** Why its web page may not use this broker with no secret of its own, if it may not. */
  readonly originProblem?: string;
  readonly bearerToken?: string;
  /** Called when a whole CONNECT has come. */
  readonly onConnect?: () => void;
}

/** A connection that has sent CONNECT. */
export interface ConnectingClient extends SessionClient {
  /** The known user or device that it is, or has tried to be. */
  claimant: Identity | undefined;
  /** False once the client has given up. `isTakeover`: another connection has its id. */
  isWanted(isTakeover: boolean): boolean;
}

export interface AdmitDeps {
  readonly scope: Pick<Scope, "spawn">;
  readonly random: Random;
  readonly access: Access;
  readonly limits: EdgeLimits;
  readonly tenants: Pick<Tenants, "get" | "admit">;
  readonly sessionStore: Pick<SessionStore, "open" | "isConnected" | "newConnectSlot">;
  readonly denials: Pick<Denials, "log" | "logPublish">;
  readonly presence: Pick<Presence, "connectFailed">;
  createSession(client: SessionClient, sink: PacketSink, admission: Admission): Session;
}

/** In CONNACK: how many messages a full inbox has dropped since its client was last told. */
const MISSED_PROPERTY = "dunlin-missed-messages";

const EVICTIONS: Record<ReleaseCause, [ReasonCode, string]> = {
  takeover: [ReasonCode.SessionTakenOver, "another connection has this client id"],
  "inbox-full": [ReasonCode.QuotaExceeded, "the session's inbox is full"],
  removal: [ReasonCode.AdministrativeAction, "an operator deleted the session"],
};

const REFUSALS: Record<AccessRefusal["kind"], ReasonCode> = {
  "bad-credentials": ReasonCode.BadUserNameOrPassword,
  "not-authorized": ReasonCode.NotAuthorized,
  banned: ReasonCode.Banned,
  unavailable: ReasonCode.ServerUnavailable,
  busy: ReasonCode.ServerBusy,
};

/**
 * CONNECT: checks the client, takes its id from whoever has it, and resumes or begins its session.
 * Undefined if the client gave up first, since a stale attempt must not take over its successor.
 */
export async function admit(
  deps: AdmitDeps,
  connection: ConnectingClient,
  outbox: Outbox,
  connect: Connect,
  peer: Peer,
): Promise<Session | undefined> {
  peer.onConnect?.();
  const clientId = connect.clientId || `dunlin-${deps.random.uuid()}`;
  const login = await authenticate(deps, connection, connect, clientId, peer);
  const { identity } = login;
  connection.claimant = identity;
  const rights = new Rights(deps.access, identity, clientId);
  const will = authorize(deps, rights, connect, peer);

  const tenant = deps.tenants.get(identity.tenant);
  const sessionKey = keys.session(tenant.name, clientId);
  await deps.tenants.admit(tenant, () => deps.sessionStore.isConnected(sessionKey));
  const slot = deps.sessionStore.newConnectSlot();
  let session: Session | undefined;
  try {
    const expirySeconds = sessionExpiry(connect.sessionExpirySeconds, deps.limits);
    const opened = await deps.sessionStore.open(sessionKey, {
      identity,
      clientId,
      cleanStart: connect.cleanStart,
      expirySeconds,
      will: will && {
        message: encodeMessage(will.message).toString("base64"),
        delaySeconds: will.delaySeconds,
      },
      address: peer.address,
      isWanted: (isTakeover) => connection.isWanted(isTakeover),
      onRelease: evicting(connection),
      slot,
    });
    if (opened === undefined) return undefined;

    session = deps.createSession(connection, outbox, {
      claim: opened.claim,
      tenantState: tenant,
      login,
      certificateProblem: peer.certificateProblem,
      rights,
      connect,
      keepAliveSeconds: keepAlive(connect, deps.limits),
    });
    await sendConnack(deps, session, outbox, connect, opened.isResumed, expirySeconds);
    return session;
  } finally {
    slot.end();
    if (session === undefined) tenant.withdraw();
  }
}

async function authenticate(
  deps: AdmitDeps,
  connection: ConnectingClient,
  { username, password, cleanStart, sessionExpirySeconds, will }: Connect,
  clientId: string,
  peer: Peer,
): Promise<Login> {
  try {
    const isPersistent = !cleanStart || sessionExpirySeconds > 0;
    const willTopic = will?.message.topic;
    const credentials = { clientId, username, password, isPersistent, willTopic, ...peer };
    const login = await deps.access.authenticate(credentials);
    if (peer.originProblem === undefined || userOf(login.identity) !== undefined) return login;
    throw new AccessRefusal("not-authorized", peer.originProblem);
  } catch (error) {
    if (!(error instanceof AccessRefusal)) throw error;
    const { claimant: identity, kind } = error;
    connection.claimant = identity;
    const reason = kind === "bad-credentials" ? "AUTHENTICATION_FAILED" : "AUTHORIZATION_FAILED";
    if (identity) announce(deps, { clientId, identity, address: peer.address, reason });
    throw new ProtocolError(REFUSALS[error.kind], error.message);
  }
}

/** Throws if the client may not connect. Returns its will, unless the rules forbid that. */
function authorize(
  deps: AdmitDeps,
  rights: Rights,
  { will }: Connect,
  { address }: Peer,
): Connect["will"] {
  const { denials } = deps;
  const { clientId, identity } = rights;
  const refusal = (why: string): ProtocolError => {
    announce(deps, { clientId, identity, address, reason: "AUTHORIZATION_FAILED" });
    return new ProtocolError(ReasonCode.NotAuthorized, why);
  };
  if (!rights.mayConnect()) {
    denials.log(rights, "connect", clientId);
    throw refusal("the rules do not let this client connect");
  }
  if (will === undefined) return undefined;
  if (!isBrokerTopic(will.message.topic) && rights.mayPublish(will.message)) return will;
  const { refusesForbiddenWill } = rights.permits;
  denials.logPublish(rights, will.message, refusesForbiddenWill ? undefined : "a will is void");
  if (refusesForbiddenWill) throw refusal("the rules do not allow this will");
  return undefined;
}

/** The client's refusal does not wait for its event. */
function announce({ scope, random, presence }: AdmitDeps, failure: FailedConnect): void {
  scope.spawn(presence.connectFailed({ ...failure, connection: { id: random.uuid() } }));
}

async function sendConnack(
  deps: AdmitDeps,
  session: Session,
  outbox: Outbox,
  connect: Connect,
  isResumed: boolean,
  expirySeconds: number,
): Promise<void> {
  try {
    const missedCount = await session.attach(isResumed);
    // Passwords or rules may have been reloaded while the client waited for its session.
    const problem = session.accessProblem();
    if (problem !== undefined) throw new ProtocolError(ReasonCode.NotAuthorized, problem);
    const fits = outbox.connack(session.tenantState.stats, session.traffic, {
      sessionPresent: isResumed,
      assignedClientId: ifChanged(session.clientId, connect.clientId),
      serverKeepAliveSeconds: ifChanged(session.keepAliveSeconds, connect.keepAliveSeconds),
      sessionExpirySeconds: ifChanged(expirySeconds, connect.sessionExpirySeconds),
      receiveMaximum: deps.limits.receiveMaximum,
      packetBytesMax: deps.limits.packetBytesMax,
      topicAliasMaximum: deps.limits.topicAliasMaximum,
      userProperties: missedCount === 0 ? undefined : { [MISSED_PROPERTY]: `${missedCount}` },
    });
    if (!fits) throw new ProtocolError(ReasonCode.PacketTooLarge, "the client can take no CONNACK");
    if (missedCount > 0) session.forgetMissed(missedCount);
  } catch (error) {
    await session.detach({ reason: CONNECTION_LOST, cause: String(error), keepsWill: false });
    throw error;
  }
}

// Not inline in `admit`, whose variables the closure would keep alive as long as the connection.
function evicting(connection: ConnectingClient): (cause: ReleaseCause) => void {
  return (cause) => connection.fail(new ProtocolError(...EVICTIONS[cause]));
}

function keepAlive({ version, keepAliveSeconds }: Connect, limits: EdgeLimits): number {
  const max = limits.keepAliveSecondsMax;
  // Only an MQTT 5 client can be told of another value [MQTT5-3.2.2-21].
  if (max === undefined || version < 5) return keepAliveSeconds;
  return keepAliveSeconds === 0 ? max : Math.min(keepAliveSeconds, max);
}

function ifChanged<T>(ours: T, asked: T): T | undefined {
  return ours === asked ? undefined : ours;
}
