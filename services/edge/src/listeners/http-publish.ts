import type { IncomingMessage } from "node:http";
import { AccessRefusal, userOf, type Access, type Identity, type Login } from "@dunlin/access";
import { createMessage, ProtocolError, type Message, type MessageFields } from "@dunlin/protocol";
import { HttpError } from "../http-error.ts";
import type { Peer } from "../mqtt/admit.ts";
import type { EdgeLimits } from "../options.ts";
import { topicRefusal } from "../publish/publisher.ts";
import type { Intake } from "./intake.ts";
import { parseAuthorization, parsePublishRequest } from "./publish-request.ts";

/** Past either limit, the answer is 429. */
const REQUESTS_MAX = 4096;
/** For one user. All users together hold less than twice this. */
const BODY_BYTES_MAX = 128 * 1024 * 1024;

const REFUSALS = {
  forbidden: "the rules do not allow publishing to this topic",
  reserved: "only the broker may publish to this topic",
  "rate-limited": "the tenant is over its rate",
  "store-full": "the store is full",
  unavailable: "the broker is unavailable",
} as const;

export interface HttpPublisherOptions {
  readonly access: Access;
  readonly limits: Pick<EdgeLimits, "topicLevelsMax">;
}

/** Publishes the bodies of HTTP requests, holding a bounded amount of them at once. */
export class HttpPublisher {
  #requests = 0;
  #bodyBytes = 0;
  readonly #bytesByUser = new Map<string, number>();

  constructor(
    private readonly options: HttpPublisherOptions,
    private readonly currentIntake: () => Intake | undefined,
  ) {}

  /** Resolves when a PUBACK would be sent. Rejects with an HttpError. */
  async publish(request: IncomingMessage, peer: Peer): Promise<void> {
    if (this.#requests >= REQUESTS_MAX) throw busy();
    const body: Body = { user: "", chunks: [], bytes: 0 };
    this.#requests++;
    try {
      // Before the body is read, so that strangers cannot use up the room for bodies.
      const login = await this.#authenticate(request, peer);
      const { identity } = login;
      if (peer.originProblem !== undefined && userOf(identity) === undefined) {
        throw new HttpError("forbidden", peer.originProblem);
      }
      const { url = "", headers } = request;
      const fields = parsePublishRequest(url, headers, this.options.limits.topicLevelsMax);
      const refusal = topicRefusal(this.options.access, identity, fields);
      if (refusal !== undefined) throw this.#denial(refusal, identity, fields.topic);
      body.user = JSON.stringify([identity.tenant, identity.username, identity.commonName]);
      const bytesMax = this.#intake().packetBytesMax;
      await this.#read(request, body, bytesMax);
      checkStillAdmitted(login, peer);

      const message = toMessage({ ...fields, payload: Buffer.concat(body.chunks.splice(0)) });
      if (message.size > bytesMax) throw tooLarge(bytesMax);
      const traceparent = headers.traceparent?.toString();
      const outcome = await this.#intake().publishFor(identity, message, traceparent);
      if (outcome !== "published") throw new HttpError(outcome, REFUSALS[outcome]);
    } finally {
      this.#requests--;
      this.#count(body, -body.bytes);
    }
  }

  #denial(refusal: "reserved" | "forbidden", identity: Identity, topic: string): HttpError {
    const permits = this.options.access.permitsOf(identity, "");
    const action =
      refusal === "forbidden" && permits.allows("publish", topic) ? "retain" : "publish";
    const rule = refusal === "reserved" ? REFUSALS.reserved : permits.explain(action, topic).rule;
    const facts = { tenant: identity.tenant, user: userOf(identity), action, topic, rule };
    return new HttpError(refusal, REFUSALS[refusal], facts);
  }

  #intake(): Intake {
    const intake = this.currentIntake();
    if (intake === undefined) throw new HttpError("unavailable", REFUSALS.unavailable);
    return intake;
  }

  async #authenticate({ headers }: IncomingMessage, peer: Peer): Promise<Login> {
    const offered = parseAuthorization(headers.authorization);
    try {
      return await this.options.access.authenticate({ clientId: "", ...offered, ...peer });
    } catch (error) {
      if (!(error instanceof AccessRefusal)) throw error;
      const { kind, message } = error;
      if (kind === "busy" || kind === "unavailable") throw new HttpError(kind, message);
      if (kind === "banned") throw new HttpError("forbidden", message);
      const isKnown = kind === "not-authorized" && Object.keys(offered).length > 0;
      throw new HttpError(isKnown ? "forbidden" : "unauthenticated", message);
    }
  }

  async #read(request: IncomingMessage, body: Body, bytesMax: number): Promise<void> {
    if (Number(request.headers["content-length"]) > bytesMax) throw tooLarge(bytesMax);
    const chunks = request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>;
    for await (const chunk of chunks) {
      if (body.bytes + chunk.length > bytesMax) throw tooLarge(bytesMax);
      // One user takes at most half of what the others have left, so that there is room for the next.
      const userBytes = (this.#bytesByUser.get(body.user) ?? 0) + chunk.length;
      if (this.#bodyBytes + chunk.length + userBytes > 2 * BODY_BYTES_MAX) throw busy();
      body.chunks.push(chunk);
      this.#count(body, chunk.length);
    }
  }

  #count(body: Body, bytes: number): void {
    const userBytes = (this.#bytesByUser.get(body.user) ?? 0) + bytes;
    if (userBytes === 0) this.#bytesByUser.delete(body.user);
    else this.#bytesByUser.set(body.user, userBytes);
    body.bytes += bytes;
    this.#bodyBytes += bytes;
  }
}

/** A body that is being read, and whose share of memory it uses. */
interface Body {
  user: string;
  readonly chunks: Buffer[];
  bytes: number;
}

/** A body can take a minute to arrive, and its sender may have been shut out meanwhile. */
function checkStillAdmitted(login: Login, peer: Peer): void {
  const certificateProblem = peer.certificateProblem?.();
  if (certificateProblem !== undefined) throw new HttpError("forbidden", certificateProblem);
  const hasExpired = Date.now() >= (login.identity.expiresAtMs ?? Infinity);
  const problem = login.problem() ?? (hasExpired ? "the credentials have expired" : undefined);
  if (problem !== undefined)
    throw new HttpError(login.isBanned ? "forbidden" : "unauthenticated", problem);
}

function toMessage(fields: MessageFields): Message {
  try {
    return createMessage(fields, Date.now());
  } catch (error) {
    throw error instanceof ProtocolError ? new HttpError("bad-request", error.message) : error;
  }
}

const busy = (): HttpError => new HttpError("busy", "too many requests are under way");
const tooLarge = (bytesMax: number): HttpError =>
  new HttpError("too-large", `the message is over ${bytesMax} bytes`);
