import { hash, randomBytes } from "node:crypto";

/** 144 bits, which nobody can guess however quick the hash is. */
const PASSWORD_BYTES = 18;
const SALT_BYTES = 12;

/** Its hash is Mosquitto's `$6$`, which takes a microsecond to check. */
export function generatePassword(): { password: string; hash: string } {
  const random = randomBytes(PASSWORD_BYTES + SALT_BYTES);
  // Hexadecimal, since a shell or a spreadsheet would make something of a leading "-" or "+".
  const password = `p${random.toString("hex", SALT_BYTES)}`;
  const salt = random.subarray(0, SALT_BYTES);
  const digest = hash("sha512", Buffer.concat([Buffer.from(password), salt]), "base64");
  return { password, hash: `$6$${salt.toString("base64")}$${digest}` };
}

/** By which an operator tells one of a device's passwords from another. */
export function passwordIdOf(passwordHash: string): string {
  return hash("sha256", passwordHash).slice(0, 8);
}
