import type { X509Certificate } from "node:crypto";
import { AccessRefusal, type Credentials } from "../access.ts";
import type { AccessOptions } from "../options.ts";
import { DeviceLogins } from "../registry/device-logins.ts";
import type { Devices, Followed } from "../registry/devices.ts";
import type { Claims } from "./claims.ts";
import type { Hook } from "./hook.ts";
import { looksLikeJwt, type TokenVerifier } from "./jwt.ts";
import type { PasswordHash } from "./password-file.ts";
import { PasswordProof, PlainPasswordProof } from "./password-proof.ts";
import { isSameSecret, PasswordChecker, wrongPassword } from "./passwords.ts";

/** The ways of authenticating that are configured. */
interface Methods extends Pick<AccessOptions, "allowsAnonymous" | "trustsCommonName" | "registry"> {
  readonly tenantOf: (username: string | undefined) => string | undefined;
  readonly devices?: Devices;
  readonly user?: { readonly name: string; readonly password: { readonly current: string } };
  readonly passwordFile?: { readonly current: ReadonlyMap<string, PasswordHash> };
  readonly tokens?: TokenVerifier;
  readonly hook?: Hook;
}

/**
 * The first method that knows the client decides. Its refusal is never passed on to the next. But what
 * a tenant's own operator has registered decides only once no later method claims it for another tenant.
 */
export class Authenticator {
  readonly #passwords = new PasswordChecker();
  readonly #devices: DeviceLogins | undefined;

  constructor(private readonly methods: Methods) {
    this.#devices = methods.devices && new DeviceLogins(methods.devices, this.#passwords);
  }

  async identify(credentials: Credentials): Promise<Claims> {
    const { fingerprint, certificate, unverifiedCertificate } = credentials;
    const registered = certificate ?? unverifiedCertificate;
    const holder =
      fingerprint === undefined ? undefined : await this.#devices?.holderOf(fingerprint);
    if (holder === undefined) {
      if (!credentials.mustBeRegistered) return this.#identifyUnregistered(credentials);
      const cause = `the certificate ${fingerprint} is not registered, nor from a known authority`;
      throw new AccessRefusal("not-authorized", cause);
    }
    if (holder.device?.yieldingCertificates?.includes(fingerprint!)) {
      const rival = await this.#rivalByCertificate(holder, credentials);
      if (rival) return rival;
    }
    const device = this.#devices!.byCertificate(holder, fingerprint!, registered);
    if (registered && this.methods.registry!.trustsCertificates)
      return { commonName: commonNameOf(registered), registered, ...device };
    return this.#identifyUnregistered(credentials);
  }

  /** Who the client is if the registry knows nothing of its certificate. */
  async #identifyUnregistered(credentials: Credentials): Promise<Claims> {
    const { certificate } = credentials;
    const commonName = certificate && commonNameOf(certificate);
    if (commonName !== undefined && this.methods.trustsCommonName) {
      return { username: commonName, commonName };
    }
    // Some clients send an empty user name and password when they were given none.
    const given = { ...credentials, username: credentials.username || undefined };
    return { commonName, ...(await this.#check(given, commonName)) };
  }

  async #check(credentials: Credentials, commonName: string | undefined): Promise<Claims> {
    const { allowsAnonymous, user, passwordFile, tokens, hook } = this.methods;
    const { username, password = Buffer.alloc(0), bearerToken } = credentials;
    const isOffered = username !== undefined || password.length > 0 || bearerToken !== undefined;
    // A name that nothing can check proves nothing, so its client is anonymous.
    const canCheck = (user ?? passwordFile ?? tokens ?? hook ?? this.#devices) !== undefined;
    if (allowsAnonymous && !(isOffered && canCheck)) return {};

    if (user && username === user.name) {
      if (!isSameSecret(password, user.password.current)) throw this.#wrongPasswordOf(user.name);
      return { username, proof: new PlainPasswordProof(user.password) };
    }
    const entries = passwordFile?.current;
    if (username === undefined || !entries?.has(username)) {
      const token = bearerToken ?? password.toString("latin1");
      if (tokens && looksLikeJwt(token)) return tokens.verify(token);
      const named = username === undefined ? undefined : await this.#devices?.named(username);
      if (hook && named?.device?.hasYieldingName) {
        const answer = await hook.ask(credentials, commonName).catch(unlessRefused);
        const rival = this.#ifForeign(named, answer);
        if (rival) return rival;
      }
      if (named) return this.#devices!.byPassword(named, password);
      if (hook) return hook.ask(credentials, commonName);
    }
    if (entries && username !== undefined) {
      if (await this.#passwords.check(entries, username, password)) {
        const proof = new PasswordProof(passwordFile, username, entries.get(username)!);
        return { username, isFromPasswordFile: true, proof };
      }
      if (entries.has(username)) throw this.#wrongPasswordOf(username);
    }
    if (isOffered && canCheck) throw wrongPassword();
    const lacking = canCheck ? "credentials" : "a certificate with one common name";
    throw new AccessRefusal("not-authorized", `this broker needs ${lacking}`);
  }

  /** Who the client would be had `holder` not registered its certificate, if that is another tenant's. */
  async #rivalByCertificate(
    holder: Followed,
    credentials: Credentials,
  ): Promise<Claims | undefined> {
    const { certificate, username, password, bearerToken, mustBeRegistered } = credentials;
    const hasSecret = Boolean(password?.length) || bearerToken !== undefined;
    const isAnonymous = this.methods.allowsAnonymous && !certificate && !username && !hasSecret;
    if (mustBeRegistered || isAnonymous) return undefined;
    const attempt = this.#identifyUnregistered(credentials);
    // A wrong secret stays a refusal, or its sender could go on guessing and never be slowed.
    return this.#ifForeign(holder, await (hasSecret ? attempt : attempt.catch(unlessRefused)));
  }

  #ifForeign({ device }: Followed, claims: Claims | undefined): Claims | undefined {
    const tenant = claims && (claims.tenant ?? this.methods.tenantOf(claims.username));
    return tenant === undefined || tenant === device?.tenant ? undefined : claims;
  }

  #wrongPasswordOf(username: string): AccessRefusal {
    const tenant = this.methods.tenantOf(username);
    return wrongPassword(tenant === undefined ? undefined : { tenant, username });
  }
}

/** An outage is no refusal: nobody then knows whose the client is. */
function unlessRefused(error: unknown): undefined {
  const kind = error instanceof AccessRefusal ? error.kind : undefined;
  if (kind === "bad-credentials" || kind === "not-authorized") return undefined;
  throw error;
}

/** The parsed subject has the name as it is, where `subject` escapes commas and the like. */
function commonNameOf(certificate: X509Certificate): string | undefined {
  const name: unknown = certificate.toLegacyObject().subject?.CN;
  return typeof name === "string" && name !== "" ? name : undefined;
}
