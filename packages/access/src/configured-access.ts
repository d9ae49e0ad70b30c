import {
  AccessRefusal,
  type Credentials,
  type Identity,
  type Login,
  type Permits,
  type TenantSettings,
} from "./access.ts";
import type { Access } from "./access-service.ts";
import { type Reloadable, Reloading, type Source } from "./files/reloading.ts";
import { readTextFile, type TextFile } from "./files/text-file.ts";
import { Authenticator } from "./identity/authenticator.ts";
import { BANNED, CheckedLogin, type Claims } from "./identity/claims.ts";
import { FailedLogins } from "./identity/failed-logins.ts";
import { Hook } from "./identity/hook.ts";
import { sharedKey, type SigningKeys, TokenVerifier } from "./identity/jwt.ts";
import { readKeyFile } from "./identity/key-file.ts";
import { type PasswordEntry, parsePasswordFile } from "./identity/password-file.ts";
import { RemoteKeys } from "./identity/remote-keys.ts";
import type { AccessOptions, JwtKeys, Secret } from "./options.ts";
import { Bans } from "./registry/bans.ts";
import { Devices } from "./registry/devices.ts";
import { parseAclFile } from "./rules/acl-file.ts";
import { Acl } from "./rules/acl.ts";
import { certificateFacts } from "./rules/certificate-facts.ts";
import { connectionFacts } from "./rules/connection-facts.ts";
import { permitsNothing, UNRESTRICTED } from "./rules/permits.ts";
import { PolicyAlarm } from "./rules/policy-alarm.ts";
import { type Policies, PolicyFolder } from "./rules/policy-folder.ts";
import { policyPermits } from "./rules/policy.ts";
import { DEFAULT_TENANT, Tenants } from "./tenants.ts";

const NO_POLICY = permitsNothing("no policy is attached to this client");
const NO_POLICY_FOLDER = permitsNothing("the device has policies, and there is no policy-dir");
const REMOVED_USER = permitsNothing("the user is no longer in the password file");

/** Access as the settings describe it. Making one throws a StartupError if a file is not good. */
export class ConfiguredAccess implements Access {
  readonly reloadables: (Reloadable & { close(): void })[] = [];
  readonly bans = new Bans();
  readonly devices: Devices | undefined;
  readonly #failedLogins = new FailedLogins();
  readonly #listeners = new Set<() => void>();
  readonly #passwords: Reloading<Map<string, PasswordEntry>> | undefined;
  readonly #acl: Reloading<Acl> | undefined;
  readonly #policies: Reloading<Policies> | undefined;
  readonly #alarm = new PolicyAlarm(() => this.#announce());
  readonly #tenants: { readonly current: Tenants };
  readonly #authenticator: Authenticator;

  constructor(private readonly options: AccessOptions) {
    const { user, passwordFile, aclFile, policyFolder, tenantsFile, jwt, hook, log } = options;
    this.#passwords = this.#watchFile("password-file", passwordFile, parsePasswordFile);
    this.#acl = this.#watchFile("acl-file", aclFile, (file) => new Acl(parseAclFile(file)));
    const tenants = this.#watchFile("tenants-file", tenantsFile, (file) => new Tenants(file));
    this.#tenants = tenants ?? { current: new Tenants() };
    if (policyFolder !== undefined) {
      const warn = (cause: string): void => log.warn({ cause }, "a part of a policy has no effect");
      this.#policies = this.watch(
        new PolicyFolder(policyFolder, !jwt && !hook && !options.registry, readTextFile, warn),
        (policies) => this.#alarm.set(policies.changesAtMs()),
      );
      this.#alarm.set(this.#policies.current.changesAtMs());
    }

    this.devices = options.registry && new Devices();
    this.#authenticator = new Authenticator({
      tenantOf: (username) => this.#tenants.current.tenantOf(username),
      registry: options.registry,
      devices: this.devices,
      allowsAnonymous: options.allowsAnonymous,
      trustsCommonName: options.trustsCommonName,
      user: user && {
        name: user.name,
        password: this.#watchSecret("mqtt-password-file", user.password, (text) => text),
      },
      passwordFile: this.#passwords,
      tokens: jwt && new TokenVerifier(this.#signingKeys(jwt.keys), jwt),
      hook: hook && new Hook(hook, log),
    });
  }

  async authenticate(credentials: Credentials): Promise<Login> {
    const { bans } = this;
    if (bans.whenRead) await bans.whenRead();
    // Also before its credentials are checked, so that a banned client costs no hash and can guess nothing.
    if (bans.has(credentials)) throw new AccessRefusal("banned", BANNED);
    const claims = await this.#failedLogins.attempt(credentials, () =>
      this.#authenticator.identify(credentials),
    );
    const tenants = claims.tenant === undefined ? this.#tenants : undefined;
    const identity = this.identityOf(claims, credentials);
    const login = new CheckedLogin(identity, claims.proof, tenants, bans, credentials);
    if (login.isBanned) throw new AccessRefusal("banned", BANNED, identity);
    // A reload that came during the check was announced before there was a login to ask.
    const problem = login.problem();
    if (problem !== undefined) throw new AccessRefusal("bad-credentials", problem);
    return login;
  }

  /** Puts a client in its user's tenant, unless its claims name one. */
  identityOf(claims: Claims, credentials?: Credentials): Identity {
    const tenant = claims.tenant ?? this.#tenants.current.tenantOf(claims.username);
    if (tenant === undefined) {
      throw new AccessRefusal("not-authorized", "the user's name fits more than one tenant");
    }
    // Field by field: on Node 20 a spread here would give each connection a hidden class of its own.
    const { username, commonName, policies, expiresAtMs, isFromPasswordFile } = claims;
    const { thing } = claims;
    const presented = this.#policies && credentials;
    const proven = presented && (claims.registered ?? presented.certificate);
    const certificate = proven && certificateFacts(proven);
    const connection = presented && connectionFacts(presented);
    return {
      tenant,
      username,
      commonName,
      policies,
      expiresAtMs,
      isFromPasswordFile,
      thing,
      certificate,
      connection,
    };
  }

  /** A client with a policy is judged by its policies alone, and any other by the ACL file. */
  permitsOf(given: Identity, clientId: string): Permits {
    const identity = this.devices?.current(given) ?? given;
    if (typeof identity === "string") return permitsNothing(identity);
    if (identity.thing && identity.policies?.length && !this.#policies) return NO_POLICY_FOLDER;
    const { username, isFromPasswordFile } = identity;
    if (isFromPasswordFile && this.#passwords?.current.has(username!) === false)
      return REMOVED_USER;

    const policies = this.#policies?.current;
    const names = policies?.namesOf(identity) ?? [];
    if (policies === undefined || names.length === 0) {
      return (
        this.#acl?.current.permitsOf(username, clientId) ?? (policies ? NO_POLICY : UNRESTRICTED)
      );
    }
    // The policy that is missing may be the one that denies.
    const missing = names.find((name) => policies.get(name) === undefined);
    if (missing !== undefined)
      return permitsNothing(`there is no policy ${JSON.stringify(missing)}`);
    const found = names.map((name) => policies.get(name)!);
    const namespace = this.#tenants.current.settingsOf(identity.tenant);
    return policyPermits(found, identity, clientId, namespace);
  }

  policyProblem(name: string): string | undefined {
    if (this.#policies === undefined) return "policies need the setting policy-dir";
    return this.#policies.current.get(name) ? undefined : `policy-dir has no ${name}.json`;
  }

  listedTenantOf(username: string): string | undefined {
    const tenant = this.#tenants.current.tenantOf(username);
    return tenant === DEFAULT_TENANT ? undefined : tenant;
  }

  tenant(name: string): TenantSettings {
    return this.#tenants.current.settingsOf(name);
  }

  tenants(): ReturnType<Access["tenants"]> {
    return this.#tenants.current.all();
  }

  onRulesChanged(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  close(): void {
    this.#alarm.close();
    for (const each of this.reloadables) each.close();
  }

  #signingKeys(keys: JwtKeys): { readonly current: SigningKeys } {
    if ("secret" in keys) return this.#watchSecret("jwt-secret-file", keys.secret, sharedKey);
    if ("file" in keys) {
      const load = (): SigningKeys => readKeyFile(keys.file);
      return this.watch({ setting: "jwt-key-file", paths: () => [keys.file], load });
    }
    const remote = new RemoteKeys(keys.url, this.options.log, () => this.#announce());
    this.reloadables.push(remote);
    return { current: remote };
  }

  #announce(): void {
    for (const listener of this.#listeners) listener();
  }

  #watchSecret<T>(
    setting: string,
    secret: Secret,
    parse: (text: string) => T,
  ): { readonly current: T } {
    if (typeof secret === "string") return { current: parse(secret) };
    return this.watch({ setting, paths: () => [secret.path], load: () => parse(secret.read()) });
  }

  #watchFile<T>(
    setting: string,
    path: string | undefined,
    parse: (file: TextFile) => T,
  ): Reloading<T> | undefined {
    if (path === undefined) return undefined;
    return this.watch({ setting, paths: () => [path], load: () => parse(readTextFile(path)) });
  }

  watch<T>(source: Source<T>, onReload?: (value: T) => void): Reloading<T> {
    const notify = (value: T): void => {
      onReload?.(value);
      this.#announce();
    };
    const watched = new Reloading(source, this.options.log, notify);
    this.reloadables.push(watched);
    return watched;
  }
}
