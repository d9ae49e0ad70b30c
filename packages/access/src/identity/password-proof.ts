import type { Proof } from "./claims.ts";
import type { PasswordHash } from "./password-file.ts";

/** Good for as long as the user's line has the hash that the password was checked against. */
export class PasswordProof implements Proof {
  constructor(
    private readonly file: { readonly current: ReadonlyMap<string, PasswordHash> },
    private readonly username: string,
    private entry: PasswordHash,
  ) {}

  problem(): string | undefined {
    const entry = this.file.current.get(this.username);
    if (entry === undefined) return "the user is no longer in the password file";
    if (!entry.hash.equals(this.entry.hash)) return "the user's password has changed";
    // So that connections do not keep old readings of the file in memory.
    this.entry = entry;
    return undefined;
  }
}
