import { createHash, createPublicKey, type JsonWebKey, type KeyObject } from "node:crypto";
import { createLocalJWKSet, type JWK, type JWTVerifyGetKey } from "jose";

const RSA_BITS_MIN = 2048;
const CURVES = ["prime256v1", "secp384r1", "secp521r1"];

/** The public keys that sign tokens, as they were at one time. */
export class KeySet {
  readonly find: JWTVerifyGetKey;
  /** Of the keys that can check a signature. A set may hold others, such as for encryption. */
  readonly fingerprints: ReadonlySet<string>;

  constructor(keys: JWK[]) {
    const find = createLocalJWKSet({ keys });
    // Keys with no ids, as from PEM, must not be ruled out by the id in a token.
    const hasIds = keys.some(({ kid }) => kid !== undefined);
    this.find = hasIds ? find : (header, token) => find({ ...header, kid: undefined }, token);
    this.fingerprints = new Set(keys.flatMap((jwk) => signingKeyOf(jwk) ?? []).map(fingerprintOf));
  }
}

/** The same for a key however it is written, and whatever its id. */
export function fingerprintOf(key: KeyObject): string {
  const bytes = key.type === "secret" ? key.export() : key.export({ type: "spki", format: "der" });
  return createHash("sha256").update(bytes).digest("base64url");
}

function signingKeyOf(jwk: JWK): KeyObject | undefined {
  try {
    if ((jwk.use ?? "sig") !== "sig" || jwk.key_ops?.includes("verify") === false) return undefined;
    const key = createPublicKey({ key: jwk as JsonWebKey, format: "jwk" });
    const { modulusLength = 0, namedCurve = "" } = key.asymmetricKeyDetails ?? {};
    const isUsable = modulusLength >= RSA_BITS_MIN || CURVES.includes(namedCurve);
    return isUsable || key.asymmetricKeyType === "ed25519" ? key : undefined;
  } catch {
    return undefined;
  }
}
