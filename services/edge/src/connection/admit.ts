import { randomUUID, type X509Certificate } from "node:crypto";
import { AccessRefusal, type Identity } from "@dunlin/access";
import { keys, type ReleaseCause } from "@dunlin/cluster";
import { encodeMessage, ProtocolError, ReasonCode, type Connect } from "@dunlin/protocol";
import { isBrokerTopic } from "@dunlin/topic";
import type { Broker } from "../broker.ts";
import type { EdgeLimits } from "../options.ts";

import { Rights } from "../tenants/rights.ts";
import { Client, sessionExpiry } from "./client.ts";
import type { Connection } from "./connection.ts";
import { CONNECTION_LOST } from "./farewell.ts";
import type { Outbox } from "./outbox.ts";

/** What a listener knows of a client before it has said anything. */
export interface Peer {
  readonly address: string | undefined;
  /** Only one that has been verified. */
  readonly certificate?: X509Certificate;
  /** Why that certificate is no longer good, if it is not. */
  readonly certificateProblem?: () => string | undefined;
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
): Promise<Client | undefined> {
  peer.onConnect?.();
  const clientId = connect.clientId || `dunlin-${randomUUID()}`;
  const identity = await authenticate(broker, connect, clientId, peer);
  const rights = new Rights(broker.options.access, identity, clientId);
  authorize(rights, connect);

  const tenant = broker.tenants.get(identity.tenant);
  const session = keys.session(tenant.name, clientId);
  const isConnected = async (): Promise<boolean> =>
    (await broker.store.sessions.get(session))?.value.owner !== undefined;
  await broker.tenants.takeSeat(tenant, isConnected);
  const turn = broker.sessions.newTurn();
  let client: Client | undefined;
  try {
    const { will, cleanStart } = connect;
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
      isWanted: () => connection.isWanted,
      onRelease: evicting(connection),
      turn,
    });
    if (opened === undefined) return undefined;

    const keepAliveSeconds = keepAlive(connect, broker.limits);
    const terms = { claim: opened.claim, rights, connect, keepAliveSeconds };
    client = new Client(broker, connection, outbox, terms);
    await welcome(broker, client, connect, opened.isResumed, expirySeconds);
    return client;
  } finally {
    turn.end();
    if (client === undefined) tenant.seats--;
  }
}

async function authenticate(
  { options }: Broker,
  { username, password }: Connect,
  clientId: string,
  peer: Peer,
): Promise<Identity> {
  try {
    return (await options.access.authenticate({ clientId, username, password, ...peer })).identity;
  } catch (error) {
    if (!(error instanceof AccessRefusal)) throw error;
    throw new ProtocolError(REFUSALS[error.kind], error.message);
  }
}

function authorize(rights: Rights, { will }: Connect): void {
  const refusal = (why: string): ProtocolError => new ProtocolError(ReasonCode.NotAuthorized, why);
  if (!rights.mayConnect()) throw refusal("the rules do not let this client connect");
  if (will === undefined) return;
  if (isBrokerTopic(will.message.topic)) throw refusal("the will's topic belongs to the broker");
  if (!rights.mayPublish(will.message)) throw refusal("the rules do not allow this will");
}

async function welcome(
  broker: Broker,
  client: Client,
  connect: Connect,
  isResumed: boolean,
  expirySeconds: number,
): Promise<void> {
  try {
    await client.arrive(isResumed);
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
