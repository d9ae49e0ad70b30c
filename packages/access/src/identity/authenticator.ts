import type { X509Certificate } from "node:crypto";
import { AccessRefusal, type Credentials } from "../access.ts";
import type { AccessOptions } from "../options.ts";
import { DeviceLogins } from "../registry/device-logins.ts";
import type { Devices } from "../registry/devices.ts";
import type { Claims } from "./claims.ts";
import type { Hook } from "./hook.ts";
import { looksLikeJwt, type TokenVerifier } from "./jwt.ts";
import type { PasswordHash } from "./password-file.ts";
import { PasswordProof, PlainPasswordProof } from "./password-proof.ts";
import { isSameSecret, PasswordChecker, wrongPassword } from "./passwords.ts";

/** The ways of authenticating that are configured. */
interface Methods extends Pick<AccessOptions, "allowsAnonymous" | "trustsCommonName" | "registry"> {
  readonly tenantOf: (username: string) => string | undefined;
  readonly listedTenantOf: (username: string) => string | undefined;
  readonly devices?: Devices;
  readonly user?: { readonly name: string; readonly password: { readonly current: string } };
  readonly passwordFile?: { readonly current: ReadonlyMap<string, PasswordHash> };
  readonly tokens?: TokenVerifier;
  readonly hook?: Hook;
}

/** The first method that knows the client decides. Its refusal is never passed on to the next. */
export class Authenticator {
  readonly #passwords = new PasswordChecker();
  readonly #devices: DeviceLogins | undefined;

  constructor(private readonly methods: Methods) {
    this.#devices = methods.devices && new DeviceLogins(methods.devices, this.#passwords);
  }

  async identify(credentials: Credentials): Promise<Claims> {
    const { fingerprint, certificate, unverifiedCertificate } = credentials;
    const registered = certificate ?? unverifiedCertificate;
    const device =
      fingerprint === undefined
        ? undefined
        : await this.#devices?.byCertificate(fingerprint, registered, this.#tenantOf(certificate));
    if (device && registered && this.methods.registry!.trustsCertificates)
      return { commonName: commonNameOf(registered), registered, ...device };
    if (!device && credentials.mustBeRegistered) {
      const cause = `the certificate ${fingerprint} is not registered, nor from a known authority`;
      throw new AccessRefusal("not-authorized", cause);
    }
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
      const device =
        username === undefined ? undefined : await this.#devices?.byPassword(username, password);
      if (device) return device;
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

  /** A certificate is public, so one tenant must not capture another's client by registering it. */
  #tenantOf(verified: X509Certificate | undefined): string | undefined {
    const name = verified && this.methods.trustsCommonName ? commonNameOf(verified) : undefined;
    return name === undefined ? undefined : this.methods.listedTenantOf(name);
  }

  #wrongPasswordOf(username: string): AccessRefusal {
    const tenant = this.methods.tenantOf(username);
    return wrongPassword(tenant === undefined ? undefined : { tenant, username });
  }
}

/** The parsed subject has the name as it is, where `subject` escapes commas and the like. */
function commonNameOf(certificate: X509Certificate): string | undefined {
  const name: unknown = certificate.toLegacyObject().subject?.CN;
  return typeof name === "string" && name !== "" ? name : undefined;
}
