import type { X509Certificate } from "node:crypto";
import QuickLRU from "quick-lru";
import { AccessRefusal, type Identity } from "../access.ts";
import type { Claims, Proof } from "../identity/claims.ts";
import { parseHash, type PasswordHash } from "../identity/password-file.ts";
import { type PasswordChecker, wrongPassword } from "../identity/passwords.ts";
import { nameProblem } from "./device.ts";
import { standingProblem, type Devices, type Followed } from "./devices.ts";
import { generatedHashOf, isGeneratedHash } from "./generated-password.ts";

/** Up to twice as many are kept. With each goes the memory that its password was right. */
const SLOW_HASHES_KEPT = 20_000;

/** Finds out which registered device a client is. */
export class DeviceLogins {
  readonly #slowHashes = new QuickLRU<string, PasswordHash>({ maxSize: SLOW_HASHES_KEPT });

  constructor(
    private readonly devices: Devices,
    private readonly passwords: PasswordChecker,
  ) {}

  /** Undefined if no device has the certificate. */
  async holderOf(fingerprint: string): Promise<Followed | undefined> {
    const followed = await this.#promptly(async () => {
      const name = await this.devices.source!.holderOf(fingerprint);
      return name === undefined ? undefined : this.devices.find(name);
    });
    return followed?.device?.certificates?.includes(fingerprint) ? followed : undefined;
  }

  /** Undefined if no device has the name. */
  async named(name: string): Promise<Followed | undefined> {
    if (nameProblem(name) !== undefined) return undefined;
    const followed = await this.#promptly(() => this.devices.find(name));
    return followed.device && followed;
  }

  /** Throws if the device is disabled. */
  byCertificate(
    followed: Followed,
    fingerprint: string,
    certificate: X509Certificate | undefined,
  ): Claims {
    // With no authority, nothing else has looked at its dates.
    if (certificate && Date.now() < Date.parse(certificate.validFrom))
      throw new AccessRefusal("not-authorized", "the certificate is not valid yet");
    const validToMs = certificate ? Date.parse(certificate.validTo) : Infinity;
    return this.#claimsOf(new DeviceProof(followed, "certificates", fingerprint, validToMs));
  }

  /** Throws if the password is none of its own. */
  async byPassword(followed: Followed, password: Buffer): Promise<Claims> {
    const { name } = followed;
    // The newest first, since that is the one which a rotation leaves.
    for (const text of followed.device?.passwordHashes?.toReversed() ?? []) {
      const isRight = isGeneratedHash(text)
        ? generatedHashOf(password) === text
        : await this.#check(text, name, password);
      if (isRight)
        return this.#claimsOf(new DeviceProof(followed, "passwordHashes", text, Infinity));
    }
    throw wrongPassword(claimantOf(followed));
  }

  #check(text: string, name: string, password: Buffer): Promise<boolean> {
    const known = this.#slowHashes.get(text) ?? parseHash(text);
    this.#slowHashes.set(text, known);
    return this.passwords.check(new Map([[name, known]]), name, password);
  }

  #claimsOf(proof: DeviceProof): Claims {
    const problem = proof.problem();
    if (problem !== undefined)
      throw new AccessRefusal("not-authorized", problem, claimantOf(proof.followed));
    const { name, tenant, policies } = proof.followed.device!;
    return { username: name, tenant, policies, thing: this.devices.thingOf(proof.followed), proof };
  }

  #promptly<T>(read: () => Promise<T>): Promise<T> {
    const { source } = this.devices;
    if (source === undefined) throw new AccessRefusal("unavailable", "the store is not answering");
    return source.promptly(read);
  }
}

function claimantOf({ device }: Followed): Identity | undefined {
  return device && { tenant: device.tenant, username: device.name, thing: { name: device.name } };
}

/** Good for as long as the device is enabled, and has the credential that it presented. */
class DeviceProof implements Proof {
  readonly #tenant: string;

  constructor(
    readonly followed: Followed,
    private readonly kind: "certificates" | "passwordHashes",
    private readonly credential: string,
    private readonly validToMs: number,
  ) {
    this.#tenant = followed.device?.tenant ?? "";
  }

  problem(): string | undefined {
    const { device } = this.followed;
    const problem = standingProblem(device, this.#tenant);
    if (problem !== undefined) return problem;
    if (Date.now() > this.validToMs) return "the certificate has expired";
    if (device![this.kind]?.includes(this.credential)) return undefined;
    return `the device no longer has this ${this.kind === "certificates" ? "certificate" : "password"}`;
  }
}
