import type { Logger } from "@dunlin/telemetry";
import type { HookOptions } from "./identity/hook.ts";
import type { JwtRules } from "./identity/jwt.ts";

/** A secret that may be changed while the broker runs. */
export interface SecretFile {
  readonly path: string;
  /** Throws a StartupError if the file is not good. */
  read(): string;
}

export type Secret = string | SecretFile;

export type JwtKeys =
  { readonly file: string } | { readonly url: string } | { readonly secret: Secret };

export interface AccessOptions {
  /** Whether a client with no credentials is let in. */
  readonly allowsAnonymous: boolean;
  /** Whether a client certificate's common name is the user's name. */
  readonly trustsCommonName: boolean;
  /** Set if devices are looked up in the registry. */
  readonly registry?: {
    /** False if a certificate only opens the connection. */
    readonly trustsCertificates: boolean;
  };
  /** One user with a plain password. */
  readonly user?: { readonly name: string; readonly password: Secret };
  readonly passwordFile?: string;
  readonly jwt?: JwtRules & { readonly keys: JwtKeys };
  readonly hook?: HookOptions;
  readonly aclFile?: string;
  readonly policyFolder?: string;
  readonly tenantsFile?: string;
  readonly log: Logger;
}
