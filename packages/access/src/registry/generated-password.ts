// Nobody can guess 144 random bits, so a generated password's hash needs neither salt nor slowness. It is
// short, since the size of a device decides how much a connect reads.
import { hash, randomBytes } from "node:crypto";

const PASSWORD_BYTES = 18;
const GENERATED_HASH = /^\$g\$[\w-]{22}$/;

export function generatePassword(): { password: string; hash: string } {
  // With a letter first, since a spreadsheet would make a number of some.
  const password = `p${randomBytes(PASSWORD_BYTES).toString("hex")}`;
  return { password, hash: generatedHashOf(password) };
}

export function isGeneratedHash(text: string): boolean {
  return GENERATED_HASH.test(text);
}

/** 132 bits of its SHA-256. Comparing these tells nothing of the password, however long it takes. */
export function generatedHashOf(password: string | Buffer): string {
  return `$g$${hash("sha256", password, "base64url").slice(0, 22)}`;
}

/** By which an operator tells one of a device's passwords from another. */
export function passwordIdOf(passwordHash: string): string {
  return hash("sha256", passwordHash).slice(0, 8);
}
