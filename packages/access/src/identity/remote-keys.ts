import type { Logger } from "@dunlin/telemetry";
import { errors, type JWTVerifyGetKey } from "jose";
import { z } from "zod";
import type { AccessRefusal } from "../access.ts";
import type { Reloadable, ReloadFailure } from "../files/reloading.ts";
import { KeySet } from "./key-set.ts";
import { causeOf, outagesOf, readBounded } from "./remote-service.ts";

const FETCH_TIMEOUT_MS = 5000;
const ANSWER_BYTES_MAX = 1024 * 1024;
/** A withdrawn key must end its connections even if no new client comes. */
const REFETCH_MS = 30_000;
/** A token with an unknown key id fetches the set again, but no more often than this. */
const REFETCH_MS_MIN = 5000;
/** How long into an outage the last set still admits clients. Those connected stay. */
const AGE_MS_MAX = 600_000;

const jwks = z.object({ keys: z.array(z.looseObject({})) });

/** The keys at a JWKS URL. jose's own client would not say when they change. */
export class RemoteKeys implements Reloadable {
  readonly setting = "jwks-url";
  failure: ReloadFailure | undefined;
  #keys = new KeySet([]);
  #fetchedAtMs = -Infinity;
  #underWay: Promise<void> | undefined;
  readonly #unavailable: (error: unknown) => AccessRefusal;
  readonly #timer: NodeJS.Timeout;

  constructor(
    private readonly url: string,
    log: Logger,
    private readonly onKeyRemoved: () => void,
  ) {
    this.#unavailable = outagesOf("the JWKS", log);
    // A failure has been logged, and is kept in `failure`.
    this.#timer = setInterval(() => void this.#refetch().catch(() => {}), REFETCH_MS).unref();
  }

  get fingerprints(): ReadonlySet<string> {
    return this.#keys.fingerprints;
  }

  readonly find: JWTVerifyGetKey = async (header, token) => {
    if (this.#ageMs() > AGE_MS_MAX) await this.#refetch();
    try {
      return await this.#keys.find(header, token);
    } catch (error) {
      const isUnknown = error instanceof errors.JWKSNoMatchingKey;
      if (!isUnknown || this.#ageMs() < REFETCH_MS_MIN) throw error;
      await this.#refetch();
      return this.#keys.find(header, token);
    }
  };

  close(): void {
    clearInterval(this.#timer);
  }

  #ageMs(): number {
    return performance.now() - this.#fetchedAtMs;
  }

  #refetch(): Promise<void> {
    return (this.#underWay ??= fetchKeys(this.url)
      .then(
        (keys) => this.#adopt(keys),
        (error: unknown) => this.#fail(error),
      )
      .finally(() => (this.#underWay = undefined)));
  }

  #adopt(keys: KeySet): void {
    const isAnyRemoved = [...this.fingerprints].some((each) => !keys.fingerprints.has(each));
    this.#keys = keys;
    this.#fetchedAtMs = performance.now();
    this.failure = undefined;
    if (isAnyRemoved) this.onKeyRemoved();
  }

  #fail(error: unknown): never {
    const cause = `Cannot fetch the keys: ${causeOf(error)}.`;
    this.failure = { setting: this.setting, cause, sinceMs: this.failure?.sinceMs ?? Date.now() };
    throw this.#unavailable(error);
  }
}

async function fetchKeys(url: string): Promise<KeySet> {
  const response = await fetch(url, {
    headers: { accept: "application/json, application/jwk-set+json" },
    signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
    // A redirect would take keys from somewhere that the operator did not name.
    redirect: "manual",
  });
  if (response.status !== 200) {
    await response.body?.cancel();
    throw new Error(`it answered with status ${response.status}`);
  }
  const text = await readBounded(response, ANSWER_BYTES_MAX);
  try {
    return new KeySet(jwks.parse(JSON.parse(text)).keys);
  } catch {
    throw new Error("its answer is not a JWKS");
  }
}
