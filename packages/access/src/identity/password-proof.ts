import type { Proof } from "./claims.ts";
import type { PasswordHash } from "./password-file.ts";

const CHANGED = "the user's password has changed";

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
    if (!entry.hash.equals(this.entry.hash)) return CHANGED;
    // So that connections do not keep old readings of the file in memory.
    this.entry = entry;
    return undefined;
  }
}

/** Good for as long as a plain password stays what it is now. */
export class PlainPasswordProof implements Proof {
  readonly #checked: string;

  constructor(private readonly password: { readonly current: string }) {
    this.#checked = password.current;
  }

  problem(): string | undefined {
    return this.password.current === this.#checked ? undefined : CHANGED;
  }
}
