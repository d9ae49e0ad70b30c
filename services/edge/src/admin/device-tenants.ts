import type { Scope } from "@dunlin/runtime";
import { FormatError } from "@dunlin/wire";
import type { RegistryWatch } from "../registry/registry-watch.ts";

/** A reading that has taken longer than this is followed by a rest of this many times its length. */
const QUICK_MS = 1000;
const REST_FACTOR = 50;

/** The tenants that have a device. The registry is sorted by name, so it must be read whole. */
export class DeviceTenants {
  names: readonly string[] = [];
  private readAtRevision = 0;
  private restsUntilMs = -Infinity;
  private reading: Promise<void> | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly watch: Pick<RegistryWatch, "table" | "registry">,
  ) {}

  /** Reads nothing unless the registry has changed. */
  async refresh(): Promise<void> {
    const isCurrent = this.watch.table.revision === this.readAtRevision;
    if (!isCurrent && this.scope.clock.monotonicMs() >= this.restsUntilMs)
      await (this.reading ??= this.read().finally(() => (this.reading = undefined)));
  }

  private async read(): Promise<void> {
    const { clock } = this.scope;
    const [{ revision }, startedAtMs] = [this.watch.table, clock.monotonicMs()];
    const names = new Set<string>();
    try {
      for await (const devices of this.watch.registry.devices())
        for (const { tenant } of devices) names.add(tenant);
    } catch (error) {
      // Logins and `dunlin store check` report a damaged registry. The other tenants are still listed.
      if (!(error instanceof FormatError)) throw error;
    }
    [this.names, this.readAtRevision] = [[...names], revision];
    const tookMs = clock.monotonicMs() - startedAtMs;
    if (tookMs > QUICK_MS) this.restsUntilMs = clock.monotonicMs() + tookMs * REST_FACTOR;
  }
}
