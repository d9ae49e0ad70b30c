import type { Scope } from "@dunlin/runtime";
import {
  type Footprint,
  type PartitionFigures,
  type StoreLimits,
  type TenantBytes,
} from "@dunlin/wire";
import { indexMemoryBytesOf, memoryBytesOf } from "../state/sizes.ts";
import type { PartitionState } from "../state/state.ts";
import { Disk, MARGIN_SHARE, NO_FOOTPRINT, sumOf } from "./disk.ts";
import { Others, type Peers } from "./others.ts";
import { PLAIN_PRICE, Pool, type Price } from "./pool.ts";
import { Quota, type QuotaStorage } from "./quota.ts";
import { Space } from "./space.ts";

const MIB = 1024 * 1024;
const REFRESH_MS = 1000;
/** A small server could be filled within that time, so NATS is also asked after this many bytes. */
const REFRESH_AFTER_BYTES = 2 * MIB;

/** NATS keeps a stream in files of 8 MiB, and rewrites the first only when most of it is trimmed. */
const STREAM_SLACK_BYTES = 8 * MIB;
const SLACK_SHARE_MAX = 1 / 4;

/** The limit is an estimate, and by default half of the heap, so wills can go well past it. */
const MEMORY_RESERVE_SHARE = 1 / 2;
/** Shares are steep, so all matchers together may use only one such part of the free space unseen. */
const UNTOLD_PARTS = 8;
const MEMORY_PRICE: Price = { forEachByte: 0, forEachDelivery: 28 };

/** A partition that this matcher serves. */
export interface Occupant {
  readonly state: PartitionState;
  readonly footprint: Footprint;
  /** Cleans its journal, if that is due. */
  tidy(): void;
}

export interface RoomDeps {
  readonly scope: Scope;
  readonly storage: QuotaStorage;
  readonly peers: Peers;
  readonly memoryBytesMax: number;
}

/**
 * What a matcher's partitions may still store. They ask before they apply a request, so no limit is
 * found by running into it.
 */
export class Room {
  private readonly quota: Quota;
  private readonly others: Others;
  private readonly occupants = new Map<number, Occupant>();
  private statedBytesMax = Infinity;
  private tenantLimits = { listed: new Map<string, number | null>(), others: Infinity };
  private uncheckedBytes = 0;
  private wasMemoryFull = false;

  constructor(private readonly deps: RoomDeps) {
    const { scope, storage, peers } = deps;
    this.quota = new Quota(scope, storage, () => this.statedBytesMax);
    this.others = new Others(scope, peers, (partition) => this.occupants.has(partition));
    scope.every(REFRESH_MS, () => {
      this.others.forgetIdleTenants((tenant) => this.localBytesOf(tenant).length > 0);
      scope.spawn(this.refresh());
    });
    scope.spawn(this.refresh());
  }

  /** These are settings of the edges. */
  setLimits({ bytesMax, tenants, otherTenants }: StoreLimits): void {
    this.statedBytesMax = bytesMax ?? Infinity;
    this.tenantLimits = { listed: new Map(tenants), others: otherTenants ?? Infinity };
  }

  /** For as long as the scope lasts. */
  add(partition: number, occupant: Occupant, scope: Scope): void {
    this.occupants.set(partition, occupant);
    scope.onEnd(() => {
      if (this.occupants.get(partition) !== occupant) return;
      this.others.figures.set(partition, figuresOf(occupant, []));
      this.occupants.delete(partition);
    });
  }

  /** Brings the figures of their partitions up to date, and waits only briefly for a silent one. */
  askOthers(): Promise<void> {
    return this.others.refresh();
  }

  private async refresh(): Promise<void> {
    this.uncheckedBytes = 0;
    await Promise.all([this.quota.check(), this.others.refresh()]);
  }

  get bytesMax(): number {
    return Math.max(Math.min(this.statedBytesMax, this.quota.bytesMax), 0);
  }

  /** The limit as it is now, for an edge that is about to add to the registry. */
  async bytesMaxForRegistry(): Promise<number> {
    this.quota.expectRegistry();
    await this.quota.check();
    return this.bytesMax;
  }

  get registryBytes(): number {
    return this.quota.registryBytes ?? 0;
  }

  get memoryBytesMax(): number {
    return this.deps.memoryBytesMax;
  }

  get memoryBytes(): number {
    return this.sumLocal(memoryBytesOf);
  }

  /** How near the store is to refusing messages: 1 or more when it does. */
  get fullness(): number {
    const disks = [this.store(), ...Array.from(this.occupants.keys(), (at) => this.journal(at))];
    const shares = disks.map((disk) => disk?.fullness ?? 0);
    return Math.max(...shares, this.footprint.bucketBytes / this.quota.bucketBytesMax);
  }

  /** Of the whole store. */
  get footprint(): Footprint {
    const count = this.deps.peers.partitionCount;
    return sumOf(Array.from({ length: count }, (_, partition) => this.footprintOf(partition)));
  }

  /** Of all the partitions whose figures are known. */
  figures(): PartitionFigures[] {
    const remote = [...this.others.figures].filter(([at]) => !this.occupants.has(at));
    const local = Array.from(this.occupants.values(), (each) => figuresOf(each, []));
    return [...local, ...remote.map(([, figures]) => figures)];
  }

  /** Connectors' inboxes are of the tenant "", which has no limit. */
  tenantBytesMax(tenant: string): number {
    if (tenant === "") return Infinity;
    const listed = this.tenantLimits.listed.get(tenant);
    return listed === undefined ? this.tenantLimits.others : (listed ?? Infinity);
  }

  tenantFullness(tenant: string): number {
    const bytesMax = this.tenantBytesMax(tenant);
    if (bytesMax === Infinity) return 0;
    const { inboxBytes, retainedBytes } = this.bytesOf(tenant);
    return (inboxBytes + retainedBytes) / bytesMax;
  }

  /** About a partition's even part of the limit, by which it sizes what it keeps twice. */
  partBytes(partition: number): number {
    const journalBytesMax = this.quota.journals[partition]?.bytesMax ?? Infinity;
    return Math.min(this.bytesMax / this.deps.peers.partitionCount, journalBytesMax);
  }

  isPressed(partition: number): boolean {
    return this.disksOf(partition).some((disk) => disk.isPressed);
  }

  /**
   * The room for a batch of this size. Undefined if there will be more once journals have been
   * cleaned, or other matchers heard from, and the caller may wait for that.
   */
  reserve(partition: number, bytes: number, mayWait: boolean): Space | undefined {
    const disks = this.disksOf(partition);
    const fits = disks.every((disk) => disk.leftAfter(bytes) >= 0);
    const couldFit = disks.every((disk) => disk.fitsOnceCleaned(bytes));
    if (disks.some((disk) => disk.isPressed))
      for (const occupant of this.occupants.values()) occupant.tidy();
    const untoldShare = this.untoldShareOf(disks[0]?.leftAfter(bytes) ?? Infinity);
    if (this.uncheckedBytes > REFRESH_AFTER_BYTES) this.deps.scope.spawn(this.refresh());
    else if (untoldShare > 1 / 2) this.deps.scope.spawn(this.others.refresh());
    if (mayWait && (fits ? untoldShare > 1 : couldFit)) return undefined;
    this.others.untoldBytes += bytes;
    this.uncheckedBytes += bytes;
    const memoryFreeBytes = this.memoryFreeBytes();
    const pools = [...disks.map((disk) => disk.toPool()), this.memory(memoryFreeBytes)];
    const hasRoomForRecords = memoryFreeBytes > 0 && disks.every((disk) => disk.hasRoomForRecords);
    return new Space(pools, (name) => this.tenant(name), this.bucket(), fits, hasRoomForRecords);
  }

  /**
   * Every matcher sees the same free space. Each may use a part of it before it must ask the others
   * again, and this is how much of that part we have used.
   */
  private untoldShareOf(freeBytes: number): number {
    const { peers } = this.deps;
    if (this.occupants.size === peers.partitionCount || freeBytes <= 0) return 0;
    return (this.others.untoldBytes * UNTOLD_PARTS * peers.matcherCount()) / freeBytes;
  }

  private disksOf(partition: number): Disk[] {
    return [this.store(), this.journal(partition)].filter((disk) => disk !== undefined);
  }

  private store(): Disk | undefined {
    const { bytesMax } = this;
    if (bytesMax === Infinity) return undefined;
    // With replicas, each stream also has a Raft log.
    const logCount = (this.quota.journals[0]?.replicas ?? 1) > 1 ? 2 : 1;
    const slackBytes = Math.min(
      (this.deps.peers.partitionCount + 1) * logCount * STREAM_SLACK_BYTES,
      bytesMax * SLACK_SHARE_MAX,
    );
    return new Disk(bytesMax, slackBytes, this.footprint, this.registryBytes);
  }

  private journal(partition: number): Disk | undefined {
    const bytesMax = this.quota.journals[partition]?.bytesMax ?? Infinity;
    if (bytesMax === Infinity) return undefined;
    return new Disk(bytesMax, 0, { ...this.footprintOf(partition), bucketBytes: 0 });
  }

  private bucket(): Pool | undefined {
    const bytesMax = this.quota.bucketBytesMax;
    if (bytesMax === Infinity) return undefined;
    return new Pool(PLAIN_PRICE, bytesMax - this.footprint.bucketBytes, 0, bytesMax * MARGIN_SHARE);
  }

  private memoryFreeBytes(): number {
    const { scope, memoryBytesMax } = this.deps;
    const bytes = this.memoryBytes;
    const isFull = bytes >= memoryBytesMax;
    if (isFull && !this.wasMemoryFull)
      scope.log.warn(
        { bytes },
        "this matcher is at max-matcher-memory, so what needs more is refused",
      );
    else if (this.wasMemoryFull && !isFull)
      scope.log.info({ bytes }, "this matcher has memory again");
    this.wasMemoryFull = isFull;
    return memoryBytesMax - bytes;
  }

  private memory(freeBytes: number): Pool {
    const reserveBytes = this.deps.memoryBytesMax * MEMORY_RESERVE_SHARE;
    return new Pool(MEMORY_PRICE, freeBytes, this.sumLocal(indexMemoryBytesOf), reserveBytes);
  }

  private tenant(tenant: string): Pool | undefined {
    const bytesMax = this.tenantBytesMax(tenant);
    if (bytesMax === Infinity) return undefined;
    const { inboxBytes, retainedBytes } = this.bytesOf(tenant);
    const freeBytes = bytesMax - inboxBytes - retainedBytes;
    if (this.untoldShareOf(Math.max(freeBytes, 1)) > 1 / 4)
      this.deps.scope.spawn(this.others.refresh());
    return new Pool(PLAIN_PRICE, freeBytes, inboxBytes, bytesMax * MARGIN_SHARE);
  }

  private bytesOf(tenant: string): TenantBytes {
    const sum = { inboxBytes: 0, retainedBytes: 0 };
    for (const each of [...this.localBytesOf(tenant), ...this.others.bytesOf(tenant)]) {
      sum.inboxBytes += each.inboxBytes;
      sum.retainedBytes += each.retainedBytes;
    }
    return sum;
  }

  private localBytesOf(tenant: string): TenantBytes[] {
    return [...this.occupants.values()].flatMap(
      ({ state }) => state.accounts.byTenant.get(tenant) ?? [],
    );
  }

  private footprintOf(partition: number): Footprint {
    const known = (this.occupants.get(partition) ?? this.others.figures.get(partition))?.footprint;
    if (known !== undefined) return known;
    const bytes = this.quota.journals[partition]?.bytes ?? 0;
    // Until its owner has told us, we take it to be as a journal mostly is: half garbage.
    return { ...NO_FOOTPRINT, journalBytes: bytes, liveBytes: bytes / 2, backlogBytes: bytes / 2 };
  }

  private sumLocal(bytesOf: (state: PartitionState) => number): number {
    let bytes = 0;
    for (const { state } of this.occupants.values()) bytes += bytesOf(state);
    return bytes;
  }
}

export function figuresOf({ state, footprint }: Occupant, tenants: string[]): PartitionFigures {
  return {
    footprint,
    inboxBytes: state.table.bytes,
    retainedBytes: state.retained.bytes,
    retainedTopics: state.retained.byKey.size,
    recordBytes: state.recordBytes,
    tenants: tenants.map((tenant) => {
      const { inboxBytes = 0, retainedBytes = 0 } = state.accounts.byTenant.get(tenant) ?? {};
      return { inboxBytes, retainedBytes };
    }),
  };
}
