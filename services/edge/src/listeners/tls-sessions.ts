import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import QuickLRU from "quick-lru";

/** Ticket keys change this often, at the same moment on every edge. No session outlasts it. */
export const SESSION_MS_MAX = 12 * 3_600_000;
/** Past either, a client that has no ticket does a full handshake. The cache may hold twice as many. */
const SESSIONS_MAX = 10_000;
const SESSION_BYTES_MAX = 4096;

const SECRET_BYTES = 32;
const TICKET_KEYS_BYTES = 48;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** How OpenSSL's record of a TLS 1.2 session starts. Those of TLS 1.3 resume only by ticket. */
const TLS_1_2_SESSION = /^30(?:[0-7].|81..|82.{4})02010102020303/;

type Notice =
  | { readonly kind: "secret"; readonly madeAtMs: number; readonly secret: string }
  | { readonly kind: "session"; readonly id: string; readonly session: string };

type Secret = Extract<Notice, { kind: "secret" }>;

/**
 * What lets a TLS client resume on any edge: the keys of tickets, and sessions by their id. Edges
 * tell each other of both, sealed with a key that only holders of the server's key can derive.
 *
 * Ticket keys come from a random secret that is never stored. Were they derived from the server's
 * key alone, whoever later stole that could read every recorded TLS 1.2 connection. Each edge makes
 * a secret for each period, and all take the oldest one. A lost notice costs only full handshakes.
 */
export class TlsSessions {
  /** Sends to the other edges, while this one is in the cluster. */
  broadcast: ((sealed: Buffer) => void) | undefined;
  readonly #sessions = new QuickLRU<string, string>({
    maxSize: SESSIONS_MAX,
    maxAge: SESSION_MS_MAX,
  });
  #secret: Secret | undefined;
  #ticketKeys: Buffer | undefined;
  #sealingKey: Buffer;

  constructor(
    serverKey: string,
    private readonly now: () => number = Date.now,
  ) {
    this.#sealingKey = sealingKey(serverKey);
  }

  setServerKey(serverKey: string): void {
    this.#sealingKey = sealingKey(serverKey);
    this.#ticketKeys = undefined;
    this.announce();
  }

  /** The same object until the keys change. */
  ticketKeys(): Buffer {
    const { secret } = this.#currentSecret();
    return (this.#ticketKeys ??= derive(secret, this.#sealingKey, "tickets", TICKET_KEYS_BYTES));
  }

  /** Sends this edge's secret. An edge that has an older one answers with its own. */
  announce(): void {
    this.#send(this.#currentSecret());
  }

  add(id: Buffer, session: Buffer): void {
    if (session.length > SESSION_BYTES_MAX) return;
    if (!TLS_1_2_SESSION.test(session.toString("hex", 0, 12))) return;
    const notice = {
      kind: "session",
      id: id.toString("base64"),
      session: session.toString("base64"),
    } as const;
    this.#sessions.set(notice.id, notice.session);
    this.#send(notice);
  }

  get(id: Buffer): Buffer | undefined {
    const session = this.#sessions.get(id.toString("base64"));
    return session === undefined ? undefined : Buffer.from(session, "base64");
  }

  receive(sealed: Uint8Array): void {
    const notice = this.#open(sealed);
    if (notice?.kind === "session") this.#sessions.set(notice.id, notice.session);
    if (notice?.kind !== "secret") return;

    const own = this.#currentSecret();
    // While clocks disagree about the period, each edge keeps its own.
    if (notice.secret === own.secret || periodOf(notice.madeAtMs) !== periodOf(own.madeAtMs))
      return;
    const isOlder =
      notice.madeAtMs === own.madeAtMs
        ? notice.secret < own.secret
        : notice.madeAtMs < own.madeAtMs;
    if (isOlder) this.#adopt(notice);
    else this.#send(own);
  }

  #currentSecret(): Secret {
    const nowMs = this.now();
    if (this.#secret === undefined || periodOf(this.#secret.madeAtMs) !== periodOf(nowMs)) {
      const secret = randomBytes(SECRET_BYTES).toString("base64");
      this.#adopt({ kind: "secret", madeAtMs: nowMs, secret });
      this.#send(this.#secret!);
    }
    return this.#secret!;
  }

  #adopt(secret: Secret): void {
    this.#secret = secret;
    this.#ticketKeys = undefined;
  }

  #send(notice: Notice): void {
    if (this.broadcast === undefined) return;
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#sealingKey, nonce);
    const text = cipher.update(JSON.stringify(notice));
    this.broadcast(Buffer.concat([nonce, text, cipher.final(), cipher.getAuthTag()]));
  }

  #open(sealed: Uint8Array): Notice | undefined {
    try {
      const nonce = sealed.subarray(0, NONCE_BYTES);
      const cipher = createDecipheriv("aes-256-gcm", this.#sealingKey, nonce, {
        authTagLength: TAG_BYTES,
      });
      cipher.setAuthTag(sealed.subarray(-TAG_BYTES));
      const text = cipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES));
      return JSON.parse(Buffer.concat([text, cipher.final()]).toString()) as Notice;
    } catch {
      // From an edge with another server key, as while a renewal reaches one edge after another.
      return undefined;
    }
  }
}

const periodOf = (atMs: number): number => Math.floor(atMs / SESSION_MS_MAX);
const sealingKey = (serverKey: string): Buffer => derive(serverKey, "", "notices", SECRET_BYTES);

function derive(secret: string, salt: Buffer | string, purpose: string, size: number): Buffer {
  return Buffer.from(hkdfSync("sha256", secret, salt, `dunlin tls ${purpose}`, size));
}
