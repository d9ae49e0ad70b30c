import { setTimeout as sleep } from "node:timers/promises";
import { hash } from "node:crypto";
import QuickLRU from "quick-lru";
import { AccessRefusal, type Credentials } from "../access.ts";
import { isIpv4, networkOf, parseAddress } from "../registry/addresses.ts";

const FREE_FAILURES = 10;
const DELAY_STEP_MS = 100;
const DELAY_MS_MAX = 5000;
/** An address's count falls by one in this time, which is longer than the longest delay. */
const FORGIVE_MS = 10_000;
const FAILURES_MAX = FREE_FAILURES + DELAY_MS_MAX / DELAY_STEP_MS;
/** Up to twice as many of each are kept. */
const ADDRESSES_KEPT = 10_000;
const NAMES_KEPT = 50_000;
/** A login that waits is one of `max-pending-connects`, most of which must be left for the others. */
const WAITING_MAX = 256;
const WAITING_FOR_ONE_ADDRESS_MAX = 32;

interface Address {
  failures: number;
  countedAtMs: number;
  waiting: number;
}

/**
 * Slows the guessing of passwords. Only those who fail are slowed, since a whole fleet may share an
 * address: a name that has not failed there is checked at once, and only its refusal waits.
 */
export class FailedLogins {
  readonly #addresses = new QuickLRU<string, Address>({ maxSize: ADDRESSES_KEPT });
  /** By address and name: true for a name that has failed, and false for a client that got in since. */
  readonly #hasFailed = new QuickLRU<string, boolean>({ maxSize: NAMES_KEPT });
  #waiting = 0;

  constructor(
    private readonly nowMs: () => number = () => performance.now(),
    private readonly wait: (ms: number) => Promise<unknown> = (ms) => sleep(ms, 0, { ref: false }),
  ) {}

  async attempt<T>(credentials: Credentials, check: () => Promise<T>): Promise<T> {
    const known = this.#addresses.size > 0 && this.#addresses.get(sourceOf(credentials));
    const isSuspect = known && this.#delayMsOf(known) > 0 && this.#isSuspect(credentials);
    // Before the check, or a guesser would take a slow answer for "no", and not wait for it.
    if (isSuspect && !(await this.#delay(known)))
      throw new AccessRefusal("busy", "too many logins from this address have failed");
    try {
      const result = await check();
      if (known) this.#hasFailed.set(clientKeyOf(credentials), false);
      return result;
    } catch (error) {
      if (!(error instanceof AccessRefusal) || error.kind !== "bad-credentials") throw error;
      const address = this.#count(credentials);
      if (!isSuspect) await this.#delay(address);
      throw error;
    }
  }

  #isSuspect(credentials: Credentials): boolean {
    // A certificate is not guessed, and a client that shares its name with one that fails is not to blame.
    if (credentials.password === undefined && credentials.bearerToken === undefined) return false;
    const hasFailed = this.#hasFailed;
    return hasFailed.get(clientKeyOf(credentials)) ?? hasFailed.has(nameKeyOf(credentials));
  }

  #count(credentials: Credentials): Address {
    const source = sourceOf(credentials);
    const address = this.#addresses.get(source) ?? { failures: 0, countedAtMs: 0, waiting: 0 };
    address.failures = Math.min(this.#failuresOf(address) + 1, FAILURES_MAX);
    address.countedAtMs = this.nowMs();
    this.#addresses.set(source, address);
    this.#hasFailed.set(nameKeyOf(credentials), true).delete(clientKeyOf(credentials));
    return address;
  }

  /** False if too many are waiting already. */
  async #delay(address: Address): Promise<boolean> {
    const delayMs = this.#delayMsOf(address);
    if (delayMs === 0) return true;
    if (this.#waiting >= WAITING_MAX || address.waiting >= WAITING_FOR_ONE_ADDRESS_MAX)
      return false;
    this.#waiting++;
    address.waiting++;
    await this.wait(delayMs);
    this.#waiting--;
    address.waiting--;
    return true;
  }

  #delayMsOf(address: Address): number {
    return Math.max(Math.ceil(this.#failuresOf(address)) - FREE_FAILURES, 0) * DELAY_STEP_MS;
  }

  #failuresOf({ failures, countedAtMs }: Address): number {
    return Math.max(failures - (this.nowMs() - countedAtMs) / FORGIVE_MS, 0);
  }
}

/** Whoever has one address of IPv6 has its whole /64. */
function sourceOf({ address = "" }: Credentials): string {
  const parsed = address.includes(":") ? parseAddress(address) : undefined;
  return parsed === undefined || isIpv4(parsed) ? address : networkOf(parsed, 64).toString(16);
}

/** A digest, since a name may be 64 KiB long. */
function nameKeyOf(credentials: Credentials, ...more: string[]): string {
  const { username, clientId } = credentials;
  return hash(
    "sha1",
    JSON.stringify([sourceOf(credentials), username || clientId, ...more]),
    "base64",
  );
}

function clientKeyOf(credentials: Credentials): string {
  return nameKeyOf(credentials, credentials.clientId);
}
