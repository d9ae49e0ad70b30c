import { isUtf8 } from "node:buffer";
import type { Logger } from "@dunlin/telemetry";
import { z } from "zod";
import { AccessRefusal, type Credentials } from "../access.ts";
import { claimFields, expiryMsOf, type Claims } from "./claims.ts";
import { loginLimiter } from "./login-limiter.ts";
import { outagesOf, readBounded } from "./remote-service.ts";

export interface HookOptions {
  readonly url: string;
  /** Sent as a bearer token, so that the hook knows who asks. */
  readonly token: string | undefined;
  readonly timeoutMs: number;
}

const SERVICE = "the authentication hook";
const REQUESTS_AT_ONCE = 64;
const REQUESTS_WAITING_MAX = 10_000;
const ANSWER_BYTES_MAX = 64 * 1024;

// Strict, because some hooks refuse with a 200 and a body such as {"result":"deny"}.
const answer = z.strictObject({ ...claimFields, expiresAt: z.number().positive() }).partial();

/** Asks the operator's own HTTP service who a client is. */
export class Hook {
  readonly #limiter = loginLimiter(SERVICE, REQUESTS_AT_ONCE, REQUESTS_WAITING_MAX);
  readonly #unavailable: (error: unknown) => AccessRefusal;

  constructor(
    private readonly options: HookOptions,
    log: Logger,
  ) {
    this.#unavailable = outagesOf(SERVICE, log);
  }

  async ask(credentials: Credentials, commonName: string | undefined): Promise<Claims> {
    // The wait for a turn counts, so that a hook that hangs leaves no queue of departed clients.
    const signal = AbortSignal.timeout(this.options.timeoutMs);
    try {
      const { expiresAt, ...claims } = await this.#limiter.run(() =>
        this.#post(question(credentials, commonName), signal),
      );
      const expiresAtMs = expiresAt && expiryMsOf(expiresAt);
      if (expiresAtMs !== undefined && expiresAtMs <= Date.now()) {
        throw new AccessRefusal("bad-credentials", "the credentials have expired");
      }
      return { username: credentials.username, ...claims, expiresAtMs };
    } catch (error) {
      throw error instanceof AccessRefusal ? error : this.#unavailable(error);
    }
  }

  async #post(body: string, signal: AbortSignal): Promise<z.infer<typeof answer>> {
    const { url, token } = this.options;
    const headers = {
      "content-type": "application/json",
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
    };
    // A redirect would take the password somewhere that the operator did not name.
    const response = await fetch(url, { method: "POST", headers, body, signal, redirect: "error" });
    const { status } = response;
    if (status === 200 || status === 204)
      return parseAnswer(await readBounded(response, ANSWER_BYTES_MAX));
    await response.body?.cancel();
    if (status === 401) throw new AccessRefusal("bad-credentials", "the hook refused the client");
    if (status === 403) throw new AccessRefusal("not-authorized", "the hook refused the client");
    throw new Error(`it answered with status ${status}`);
  }
}

function question(credentials: Credentials, commonName: string | undefined): string {
  const { clientId, username, password, bearerToken: token, address } = credentials;
  const secret =
    password && !isUtf8(password)
      ? { passwordBase64: password.toString("base64") }
      : { password: password?.toString() };
  const sent = credentials.certificate ?? credentials.unverifiedCertificate;
  const certificate = sent && {
    pem: sent.toString(),
    fingerprint: credentials.fingerprint,
    isVerified: sent === credentials.certificate,
  };
  return JSON.stringify({ clientId, username, ...secret, token, commonName, certificate, address });
}

/** Its faults quote no value: a hook may echo the password. */
function parseAnswer(text: string): z.infer<typeof answer> {
  let json: unknown;
  try {
    json = JSON.parse(text.trim() || "{}");
  } catch {
    throw new Error("its answer is not JSON");
  }
  const { data, error } = answer.safeParse(json);
  if (data) return data;
  throw new Error(`its answer is not valid: ${z.prettifyError(error)}`);
}
