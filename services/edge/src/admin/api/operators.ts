import { Reloading, readTextFile, type Secret, type Source } from "@dunlin/access";
import {
  digestOf,
  parseOperatorsFile,
  type BUILT_IN_OPERATORS,
  type Operator,
} from "@dunlin/admin";
import type { Logger } from "@dunlin/telemetry";

export interface OperatorsOptions {
  readonly adminToken: Secret | undefined;
  /** One that the edge made for itself. */
  readonly ownToken: string | undefined;
  readonly operatorsFile: string | undefined;
  readonly log: Logger;
}

type ByDigest = ReadonlyMap<string, Operator>;

export function builtIn(name: (typeof BUILT_IN_OPERATORS)[number]): Operator {
  return { name, role: "admin", seesPayloads: true };
}

/** Whose each token is, as the files say now. It needs no store, so it works through an outage. */
export class Operators {
  readonly reloadables: Reloading<ByDigest>[] = [];
  /** Whether somebody has given tokens, and so has chosen to open the API to a network. */
  readonly areConfigured: boolean;
  private readonly sources: { readonly current: ByDigest }[] = [];
  private readonly listeners = new Set<() => void>();

  constructor(private readonly options: OperatorsOptions) {
    const { adminToken, ownToken, operatorsFile } = options;
    this.areConfigured = (adminToken ?? operatorsFile) !== undefined;
    // First, so that a token which is in both has the limits that the file gives it.
    if (operatorsFile !== undefined) {
      const load = (): ByDigest => parseOperatorsFile(readTextFile(operatorsFile));
      this.watch({ setting: "operators-file", paths: () => [operatorsFile], load });
    }
    if (typeof adminToken === "string") {
      this.sources.push({ current: only("admin-token", adminToken) });
    } else if (adminToken !== undefined) {
      const load = (): ByDigest => only("admin-token", adminToken.read());
      this.watch({ setting: "admin-token-file", paths: () => [adminToken.path], load });
    }
    if (ownToken !== undefined) this.sources.push({ current: only("own-token", ownToken) });
  }

  get needToken(): boolean {
    return this.sources.length > 0;
  }

  get includeTenants(): boolean {
    const all = this.sources.flatMap(({ current }) => [...current.values()]);
    return all.some(({ tenant }) => tenant !== undefined);
  }

  /** The look-up is by a digest, so the time that it takes says nothing of any token. */
  find(token: string): Operator | undefined {
    const digest = digestOf(token);
    return this.sources.find(({ current }) => current.has(digest))?.current.get(digest);
  }

  /** Returns the way to stop listening. */
  onChange(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  private watch(source: Source<ByDigest>): void {
    const watched = new Reloading(source, this.options.log, () => {
      for (const listener of this.listeners) listener();
    });
    this.reloadables.push(watched);
    this.sources.push(watched);
  }
}

function only(name: Parameters<typeof builtIn>[0], token: string): ByDigest {
  return new Map([[digestOf(token), builtIn(name)]]);
}
