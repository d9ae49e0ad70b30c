import { createSecretKey, KeyObject } from "node:crypto";
import { type CryptoKey, errors, type JWTPayload, jwtVerify, type JWTVerifyGetKey } from "jose";
import { z } from "zod";
import { AccessRefusal } from "../access.ts";
import { claimFields, expiryMsOf, type Claims, type Proof } from "./claims.ts";
import { fingerprintOf } from "./key-set.ts";

/** How far the issuer's clock may be from ours, either way. */
const CLOCK_TOLERANCE_SECONDS = 10;

export interface JwtRules {
  readonly issuer: string | undefined;
  /** If unset, only a token that names no audience is accepted. */
  readonly audience: string | undefined;
  readonly usernameClaim: string;
  readonly tenantClaim: string;
  readonly policiesClaim: string;
}

export interface SigningKeys {
  readonly find: JWTVerifyGetKey;
  readonly fingerprints: ReadonlySet<string>;
}

/** A public key, or the bytes of a shared secret. */
type Key = CryptoKey | Uint8Array;

export function sharedKey(secret: string): SigningKeys {
  const bytes = Buffer.from(secret);
  return { find: () => bytes, fingerprints: new Set([fingerprintOf(createSecretKey(bytes))]) };
}

const claims = z.object(claimFields).partial({ tenant: true, policies: true });

/** Three parts in base64url, of which the first is a JSON object. */
export function looksLikeJwt(text: string): boolean {
  return /^e[wy][\w-]+\.[\w-]+\.[\w-]*$/.test(text);
}

/** The kind of key decides which algorithms pass, so a public key is never taken for a secret. */
export class TokenVerifier {
  /** One for all the clients whose tokens a key has signed. */
  readonly #proofs = new WeakMap<Key, Proof>();

  constructor(
    private readonly keys: { readonly current: SigningKeys },
    private readonly rules: JwtRules,
  ) {}

  async verify(token: string): Promise<Claims> {
    const { keys, rules } = this;
    const { payload, key } = await verify(token, keys.current.find, rules).catch(
      (error: unknown) => {
        throw error instanceof AccessRefusal ? error : refusal(describe(error));
      },
    );
    // It was issued for some other service (RFC 7519, section 4.1.3).
    if (rules.audience === undefined && payload.aud !== undefined) {
      throw refusal('the token has an "aud" claim, and jwt-audience is not set');
    }
    const names = {
      username: rules.usernameClaim,
      tenant: rules.tenantClaim,
      policies: rules.policiesClaim,
    };
    const given = Object.entries(names).map(([field, name]) => [field, payload[name]]);
    const { data, error } = claims.safeParse(Object.fromEntries(given));
    if (error) throw refusal(badClaim(names[error.issues[0]!.path[0] as keyof typeof names]));
    const expiresAtMs = expiryMsOf(payload.exp! + CLOCK_TOLERANCE_SECONDS);
    return { expiresAtMs, proof: this.#proofOf(key), ...data };
  }

  #proofOf(key: Key): Proof {
    const proof = this.#proofs.get(key) ?? keyProof(this.keys, key);
    this.#proofs.set(key, proof);
    return proof;
  }
}

function keyProof(keys: { readonly current: SigningKeys }, key: Key): Proof {
  const keyObject = key instanceof Uint8Array ? createSecretKey(key) : KeyObject.from(key);
  const fingerprint = fingerprintOf(keyObject);
  const removed = "the key that signed the token has been removed";
  return { problem: () => (keys.current.fingerprints.has(fingerprint) ? undefined : removed) };
}

async function verify(
  token: string,
  findKey: JWTVerifyGetKey,
  { issuer, audience }: JwtRules,
): Promise<{ payload: JWTPayload; key: Key }> {
  const clockTolerance = CLOCK_TOLERANCE_SECONDS;
  const options = { issuer, audience, clockTolerance, requiredClaims: ["exp"] };
  try {
    return await jwtVerify(token, findKey, options);
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    for await (const key of error) {
      try {
        return { key, payload: (await jwtVerify(token, key, options)).payload };
      } catch (failure) {
        if (!(failure instanceof errors.JWSSignatureVerificationFailed)) throw failure;
      }
    }
    throw error;
  }
}

function describe(error: unknown): string {
  if (error instanceof errors.JWTExpired) return "the token has expired";
  if (error instanceof errors.JWTClaimValidationFailed) return badClaim(error.claim);
  return "the token is not signed by a known key";
}

const badClaim = (name: string): string => `the token's "${name}" claim is missing or not valid`;
const refusal = (message: string): AccessRefusal => new AccessRefusal("bad-credentials", message);
