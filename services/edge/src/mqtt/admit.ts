import { randomUUID, type X509Certificate } from "node:crypto";
import { AccessRefusal, userOf, type Login } from "@dunlin/access";
import { encodeMessage, ProtocolError, ReasonCode, type Connect } from "@dunlin/protocol";
import { isBrokerTopic } from "@dunlin/topic";
import { keys, type ReleaseCause } from "@dunlin/wire";
import type { EdgeLimits } from "../options.ts";
import { CONNECTION_LOST } from "../session/disconnection.ts";
import { Session, sessionExpiry } from "../session/session.ts";
import { Rights } from "../tenants/rights.ts";
import type { Broker } from "../wiring.ts";
import type { Connection } from "./connection.ts";
import type { Outbox } from "./outbox.ts";

/** What a listener knows of a client before it has said anything. */
export interface Peer {
  readonly address: string | undefined;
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

const EVICTIONS: Record<ReleaseCause, [ReasonCode, string]> = {
  takeover: [ReasonCode.SessionTakenOver, "another connection has this client id"],
  "inbox-full": [ReasonCode.QuotaExceeded, "the session's inbox is over max-inbox-bytes"],
  removal: [ReasonCode.AdministrativeAction, "an operator deleted the session"],
};

const REFUSALS: Record<AccessRefusal["kind"], ReasonCode> = {
  "bad-credentials": ReasonCode.BadUserNameOrPassword,
  "not-authorized": ReasonCode.NotAuthorized,
  unavailable: ReasonCode.ServerUnavailable,
  busy: ReasonCode.ServerBusy,
};

/**
 * CONNECT: checks the client, takes its id from whoever has it, and resumes or begins its session.
 * Undefined if the client gave up first, since a stale attempt must not take over its successor.
 */
export async function admit(
  broker: Broker,
  connection: Connection,
  outbox: Outbox,
  connect: Connect,
  peer: Peer,
): Promise<Session | undefined> {
  peer.onConnect?.();
  const clientId = connect.clientId || `dunlin-${randomUUID()}`;
  const login = await authenticate(broker, connect, clientId, peer);
  const { identity } = login;
  const rights = new Rights(broker.options.access, identity, clientId);
  const will = authorize(broker, rights, connect);

  const tenant = broker.tenants.get(identity.tenant);
  const session = keys.session(tenant.name, clientId);
  const isConnected = async (): Promise<boolean> =>
    (await broker.store.sessions.get(session))?.value.owner !== undefined;
  tenant.holders++;
  await broker.tenants.takeSeat(tenant, isConnected).catch((error: unknown) => {
    tenant.holders--;
    throw error;
  });
  const turn = broker.sessions.newTurn();
  let client: Session | undefined;
  try {
    const { cleanStart } = connect;
    const expirySeconds = sessionExpiry(connect.sessionExpirySeconds, broker.limits);
    const opened = await broker.sessions.open(session, {
      identity,
      clientId,
      cleanStart,
      expirySeconds,
      will: will && {
        message: encodeMessage(will.message).toString("base64"),
        delaySeconds: will.delaySeconds,
      },
      address: peer.address,
      isWanted: (isTakeover) => connection.isWanted(isTakeover),
      onRelease: evicting(connection),
      turn,
    });
    if (opened === undefined) return undefined;

    const keepAliveSeconds = keepAlive(connect, broker.limits);
    const { certificateProblem } = peer;
    const terms = {
      claim: opened.claim,
      login,
      certificateProblem,
      rights,
      connect,
      keepAliveSeconds,
    };
    client = new Session(broker, connection, outbox, terms);
    await welcome(broker, client, connect, opened.isResumed, expirySeconds);
    return client;
  } finally {
    turn.end();
    if (client === undefined) {
      tenant.seats--;
      tenant.holders--;
    }
  }
}

async function authenticate(
  { options }: Broker,
  { username, password }: Connect,
  clientId: string,
  peer: Peer,
): Promise<Login> {
  try {
    const login = await options.access.authenticate({ clientId, username, password, ...peer });
    if (peer.originProblem === undefined || userOf(login.identity) !== undefined) return login;
    throw new AccessRefusal("not-authorized", peer.originProblem);
  } catch (error) {
    if (!(error instanceof AccessRefusal)) throw error;
    throw new ProtocolError(REFUSALS[error.kind], error.message);
  }
}

/** Returns the will, unless it is void. */
function authorize({ denials }: Broker, rights: Rights, { will }: Connect): Connect["will"] {
  const refusal = (why: string): ProtocolError => new ProtocolError(ReasonCode.NotAuthorized, why);
  if (!rights.mayConnect()) {
    denials.log(rights, "connect", rights.clientId);
    throw refusal("the rules do not let this client connect");
  }
  if (will === undefined) return undefined;
  if (!isBrokerTopic(will.message.topic) && rights.mayPublish(will.message)) return will;
  const { refusesForbiddenWill } = rights.permits;
  denials.logPublish(rights, will.message, refusesForbiddenWill ? undefined : "a will is void");
  if (refusesForbiddenWill) throw refusal("the rules do not allow this will");
  return undefined;
}

async function welcome(
  broker: Broker,
  client: Session,
  connect: Connect,
  isResumed: boolean,
  expirySeconds: number,
): Promise<void> {
  try {
    await client.arrive(isResumed);
    // A file may have changed while it waited for its session.
    const problem = client.accessProblem();
    if (problem !== undefined) throw new ProtocolError(ReasonCode.NotAuthorized, problem);
    const fits = client.outbox.connack(client.stats, {
      sessionPresent: isResumed,
      assignedClientId: ifChanged(client.clientId, connect.clientId),
      serverKeepAliveSeconds: ifChanged(client.keepAliveSeconds, connect.keepAliveSeconds),
      sessionExpirySeconds: ifChanged(expirySeconds, connect.sessionExpirySeconds),
      receiveMaximum: broker.limits.receiveMaximum,
      packetBytesMax: broker.streamLimits.packetBytesMax,
      topicAliasMaximum: broker.limits.topicAliasMaximum,
    });
    if (!fits) throw new ProtocolError(ReasonCode.PacketTooLarge, "the client can take no CONNACK");
  } catch (error) {
    await client.leave({ reason: CONNECTION_LOST, cause: String(error), keepsWill: false });
    throw error;
  }
}

// Made apart from `admit`, whose variables it would otherwise keep for as long as the connection.
function evicting(connection: Connection): (cause: ReleaseCause) => void {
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
