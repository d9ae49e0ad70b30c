import { AccessRefusal, type Access, type Device, type DeviceSource } from "@dunlin/access";
import type { Member } from "@dunlin/cluster";
import { batchedWhileBusy, Limiter } from "@dunlin/runtime";
import { Registry, Table } from "@dunlin/store";
import { gauge, type Metric } from "@dunlin/telemetry";
import { FormatError, type RegistryChange } from "@dunlin/wire";

/** For a change whose writer died before it could tell us. */
const POLL_MS = 2000;
/** Longer than an election in NATS. */
const LOGIN_MS_MAX = 5000;
const GATHER_MS_MAX = 4;
const DAMAGE_LOG_MS = 60_000;

export type RegistryMember = Pick<
  Member,
  "scope" | "membership" | "mesh" | "transport" | "storage"
>;

/** Reads the registry for this edge, and keeps the bans and the devices in use up to date. */
export class RegistryWatch implements DeviceSource {
  readonly table: Table;
  readonly registry: Registry;
  exists = false;
  /** The last change that holds here. */
  private change: number | undefined;
  private readonly updates = new Limiter(1);
  private readonly gathered: (read: () => Promise<unknown>) => Promise<unknown>;
  private isPolling = false;
  private loggedAtMs = -Infinity;

  /** `onChange` gets the names of the devices in use that have changed. */
  constructor(
    private readonly cluster: RegistryMember,
    private readonly access: Pick<Access, "devices" | "bans">,
    private readonly onChange: (devices: ReadonlySet<string>) => void,
  ) {
    const { scope, mesh, storage } = cluster;
    this.table = new Table(storage.registry.log);
    this.registry = new Registry(this.table);
    this.gathered = batchedWhileBusy(scope.clock, (reads) => this.together(reads), GATHER_MS_MAX);
    access.devices?.attach(this);
    access.bans.whenRead = () => this.unlessSlow(this.whenRead());
    mesh.serve({ followRegistry: (change) => this.onNotice(change) });
    scope.every(POLL_MS, () => this.exists && this.poll());
    this.poll();
  }

  async device(name: string): Promise<Device | undefined> {
    if (this.change === undefined) await this.whenRead();
    return this.registry.device(name).catch(this.logDamage);
  }

  holderOf(fingerprint: string): Promise<string | undefined> {
    return this.registry.holderOf(fingerprint).catch(this.logDamage);
  }

  promptly<T>(read: () => Promise<T>): Promise<T> {
    const { scope, transport, membership } = this.cluster;
    // Without its lease, an edge may have missed a change.
    const isAway = scope.isOver || !transport.isUp || !membership.hasLease();
    return isAway ? Promise.reject(unavailable()) : (this.gathered(read) as Promise<T>);
  }

  /** Resolves when all that was committed before the call holds here. */
  catchUp(notice?: RegistryChange): Promise<void> {
    return this.updates.run(async () => {
      const { table, access } = this;
      this.exists ||= (await this.cluster.storage.registry.bytes()) !== undefined;
      if (this.exists) await table.refresh();
      const { change } = table.head;
      if (change === this.change) return;
      const known = notice?.change === change && this.change === change - 1 ? notice : undefined;
      if (known?.changesBans !== false) access.bans.replace(await this.registry.bans());
      access.bans.whenRead = undefined;
      const isFirst = this.change === undefined;
      this.change = change;
      if (isFirst) return;
      const devices = (await access.devices?.reload(known?.devices)) ?? new Set();
      if (devices.size > 0 || known?.changesBans !== false) this.onChange(devices);
    });
  }

  metrics(): Metric[] {
    const { cacheBytes } = this.table;
    return [gauge("registry_cache_bytes", "The registry's pages in memory.", cacheBytes)];
  }

  private async onNotice(change: RegistryChange | null): Promise<null> {
    this.exists = true;
    await this.catchUp(change ?? undefined);
    return null;
  }

  private async whenRead(): Promise<void> {
    await this.updates.run(() => Promise.resolve());
    if (this.change === undefined) throw new FormatError("the registry cannot be read");
  }

  private poll(): void {
    if (this.isPolling) return;
    this.isPolling = true;
    const polled = this.catchUp().catch((error: unknown) => {
      if (!(error instanceof FormatError)) throw error;
      this.noteDamage(error);
    });
    this.cluster.scope.spawn(polled.finally(() => (this.isPolling = false)));
  }

  /**
   * A crowd of logins shares its writes to NATS, and goes on as a crowd. Let go one by one, they would
   * each cost their partition a frame and a sync.
   */
  private together(reads: (() => Promise<unknown>)[]): Promise<unknown>[] {
    const results = reads.map((read) => read());
    const ended = this.unlessSlow(Promise.allSettled(results));
    return results.map((result) => ended.then(() => result).catch(this.explain));
  }

  private readonly explain = (error: unknown): never => {
    throw error instanceof FormatError || this.cluster.scope.isOver ? unavailable() : error;
  };

  private unlessSlow<T>(work: Promise<T>): Promise<T> {
    const { scope } = this.cluster;
    return new Promise((resolve, reject) => {
      const timer = scope.clock.after(LOGIN_MS_MAX, () => reject(unavailable()));
      void work
        .catch(this.explain)
        .then(resolve, reject)
        .finally(() => timer.cancel());
    });
  }

  private readonly logDamage = (error: unknown): never => {
    if (error instanceof FormatError) this.noteDamage(error);
    throw error;
  };

  private noteDamage({ message: cause }: FormatError): void {
    const { clock, log } = this.cluster.scope;
    if (clock.monotonicMs() - this.loggedAtMs < DAMAGE_LOG_MS) return;
    this.loggedAtMs = clock.monotonicMs();
    log.error(
      { cause },
      "the registry cannot be read, so clients are refused: run dunlin store check",
    );
  }
}

function unavailable(): AccessRefusal {
  return new AccessRefusal("unavailable", "the store is not answering");
}
