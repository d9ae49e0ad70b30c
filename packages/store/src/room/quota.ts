import { coalesced, type Scope } from "@dunlin/runtime";
import type { Storage, Usage } from "../ports.ts";

/** Of a limit that NATS has. At the limit itself it refuses leases too, or turns JetStream off. */
const USABLE_SHARE = 0.8;
/** A probe creates a stream, so a store smaller than this is left in peace. */
const PROBED_FROM_BYTES = 2 * 1024 * 1024;
const SPACE_BYTES_MAX = 2 ** 48;
const PROBE_PRECISION = 1.05;
/** Others may take space, so we look again when we have grown by this share of it. */
const REPROBE_SHARE = 1 / 16;
const REPROBE_MS = 30_000;
/** Nothing that we store can tell us that there is more space, so near the limit we also look this often. */
const IDLE_REPROBE_MS = 300_000;

/** Most stores have no registry, so it is looked for only this often. */
const REGISTRY_SEARCH_MS = 10_000;

export interface QuotaStorage extends Pick<Storage, "journals" | "retained" | "capacity"> {
  readonly registry: Pick<Storage["registry"], "bytes">;
}

/** What NATS allows the store: by its account's limits, its streams' own, and the servers' space. */
export class Quota {
  bytesMax = Infinity;
  journals: readonly Usage[] = [];
  bucketBytesMax = Infinity;
  private probe = { spaceBytes: Infinity, atBytes: 0, atMs: -Infinity };
  /** Unset if there is none. */
  registryBytes: number | undefined;
  private searchedAtMs = -Infinity;
  private hasWarned = false;

  constructor(
    private readonly scope: Scope,
    private readonly storage: QuotaStorage,
    private readonly statedBytesMax: () => number,
  ) {}

  /** Call about once a second, and sooner while the store grows fast. */
  readonly check = coalesced(async (): Promise<void> => {
    const { journals, retained, capacity } = this.storage;
    const usages = await Promise.all([retained, ...journals].map((stream) => stream.usage()));
    await this.measureRegistry();
    const bytes = usages.reduce((sum, usage) => sum + usage.bytes, this.registryBytes ?? 0);
    const account = await capacity.ofAccount(usages[0]!.replicas);
    const othersBytes = Math.max(account.usedBytes - bytes, 0);
    // NATS has set space aside for a stream that has a max_bytes.
    if (usages.some(({ bytesMax }) => bytesMax === Infinity) && this.isProbeDue(bytes))
      await this.findSpace(bytes);
    this.bytesMax = Math.min(
      account.bytesMax * USABLE_SHARE - othersBytes,
      // 2.10 holds all of an account's streams together to the limit for one.
      account.streamBytesMax * USABLE_SHARE,
      this.probe.spaceBytes * USABLE_SHARE - othersBytes,
    );
    const usable = usages.map((usage) => ({ ...usage, bytesMax: usage.bytesMax * USABLE_SHARE }));
    this.bucketBytesMax = usable[0]!.bytesMax;
    this.journals = usable.slice(1);
  });

  /** Has the next check look for a registry. */
  expectRegistry(): void {
    this.searchedAtMs = -Infinity;
  }

  private async measureRegistry(): Promise<void> {
    const nowMs = this.scope.clock.monotonicMs();
    if (this.registryBytes === undefined && nowMs - this.searchedAtMs < REGISTRY_SEARCH_MS) return;
    this.searchedAtMs = nowMs;
    this.registryBytes = await this.storage.registry.bytes();
  }

  private isProbeDue(bytes: number): boolean {
    const { spaceBytes, atBytes, atMs } = this.probe;
    if (atMs === -Infinity) return bytes > PROBED_FROM_BYTES;
    const ageMs = this.scope.clock.monotonicMs() - atMs;
    if (bytes - atBytes > spaceBytes * REPROBE_SHARE) return ageMs > REPROBE_MS;
    return bytes > spaceBytes / 8 && ageMs > IDLE_REPROBE_MS;
  }

  /** By bisection, since NATS only says whether a size would fit. */
  private async findSpace(bytes: number): Promise<void> {
    const { scope, storage } = this;
    const fits = async (totalBytes: number): Promise<boolean> => {
      const answer = await storage.capacity.hasSpaceFor(bytes, totalBytes);
      if (answer === undefined && this.statedBytesMax() === Infinity) this.warnOnce();
      return answer !== false;
    };
    const known = this.probe.spaceBytes;
    const isAsKnown =
      known < Infinity && (await fits(known)) && !(await fits(known * PROBE_PRECISION ** 2));
    let spaceBytes = known;
    if (!isAsKnown) {
      const wanted = Math.min(this.statedBytesMax() / USABLE_SHARE, SPACE_BYTES_MAX);
      spaceBytes = wanted > bytes && !(await fits(wanted)) ? Math.max(bytes, 1) : Infinity;
      for (let tooMuch = wanted; spaceBytes * PROBE_PRECISION < tooMuch;) {
        const middle = Math.sqrt(spaceBytes * tooMuch);
        if (await fits(middle)) spaceBytes = middle;
        else tooMuch = middle;
      }
    }
    this.probe = { spaceBytes, atBytes: bytes, atMs: scope.clock.monotonicMs() };
  }

  private warnOnce(): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    this.scope.log.warn(
      "NATS allows no probe of its free space, so a full disk could go unseen: set max-store-bytes",
    );
  }
}
