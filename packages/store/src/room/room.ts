import type { Scope } from "@dunlin/runtime";
import type { Footprint, PartitionFigures, StoreLimits } from "@dunlin/wire";
import type { PartitionState } from "../state/state.ts";
import { Disk, MARGIN_SHARE, NO_FOOTPRINT, sumOf } from "./disk.ts";
import { MemoryLimit } from "./memory-limit.ts";
import { Others, type Peers } from "./others.ts";
import { PLAIN_PRICE, Pool } from "./pool.ts";
import { Quota, type QuotaStorage } from "./quota.ts";
import { Space } from "./space.ts";
import { TenantLimits } from "./tenant-limits.ts";

const MIB = 1024 * 1024;
const REFRESH_MS = 1000;
/** A small server could be filled within that time, so NATS is also asked after this many bytes. */
const REFRESH_AFTER_BYTES = 2 * MIB;

/** NATS keeps a stream in files of 8 MiB, and rewrites the first only when most of it is trimmed. */
const STREAM_SLACK_BYTES = 8 * MIB;
const SLACK_SHARE_MAX = 1 / 4;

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
  private readonly memory: MemoryLimit;
  private readonly tenants: TenantLimits;
  private readonly occupants = new Map<number, Occupant>();
  private statedBytesMax = Infinity;
  private uncheckedBytes = 0;

  constructor(private readonly deps: RoomDeps) {
    const { scope, storage, peers, memoryBytesMax } = deps;
    this.quota = new Quota(scope, storage, () => this.statedBytesMax);
    this.others = new Others(scope, peers, this.occupants);
    this.memory = new MemoryLimit(memoryBytesMax, this.occupants, scope.log);
    this.tenants = new TenantLimits(scope, this.occupants, this.others);
    scope.every(REFRESH_MS, () => {
      this.tenants.forgetIdle();
      scope.spawn(this.refresh());
    });
    scope.spawn(this.refresh());
  }

  /** These are settings of the edges. */
  setLimits(limits: StoreLimits): void {
    const { bytesMax } = limits;
    this.statedBytesMax = bytesMax ?? Infinity;
    this.tenants.set(limits);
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
    return this.memory.bytesMax;
  }

  get memoryBytes(): number {
    return this.memory.bytes;
  }

  /** How near the store is to refusing messages: 1 or more when it does. */
  get fullness(): number {
    const { footprint } = this;
    const disks = [
      this.store(footprint),
      ...Array.from(this.occupants.keys(), (at) => this.journal(at)),
    ];
    const shares = disks.map((disk) => disk?.fullness ?? 0);
    return Math.max(...shares, footprint.bucketBytes / this.quota.bucketBytesMax);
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

  tenantBytesMax(tenant: string): number {
    return this.tenants.bytesMaxOf(tenant);
  }

  tenantFullness(tenant: string): number {
    return this.tenants.fullnessOf(tenant);
  }

  /** About a partition's even part of the limit, by which it sizes what it keeps twice. */
  partBytes(partition: number): number {
    const journalBytesMax = this.quota.journals[partition]?.bytesMax ?? Infinity;
    return Math.min(this.bytesMax / this.deps.peers.partitionCount, journalBytesMax);
  }

  isPressed(partition: number): boolean {
    return this.disksOf(partition, this.footprint).some((disk) => disk.isPressed);
  }

  /**
   * The room for a batch of this size. Undefined if there will be more once journals have been
   * cleaned, or other matchers heard from, and the caller may wait for that.
   */
  reserve(partition: number, bytes: number, mayWait: boolean): Space | undefined {
    const { footprint } = this;
    const disks = this.disksOf(partition, footprint);
    const fits = disks.every((disk) => disk.leftAfter(bytes) >= 0);
    const couldFit = disks.every((disk) => disk.fitsOnceCleaned(bytes));
    if (disks.some((disk) => disk.isPressed))
      for (const occupant of this.occupants.values()) occupant.tidy();
    const untoldShare = this.others.untoldShareOf(disks[0]?.leftAfter(bytes) ?? Infinity);
    if (this.uncheckedBytes > REFRESH_AFTER_BYTES) this.deps.scope.spawn(this.refresh());
    else if (untoldShare > 1 / 2) this.deps.scope.spawn(this.others.refresh());
    if (mayWait && (fits ? untoldShare > 1 : couldFit)) return undefined;
    this.others.untoldBytes += bytes;
    this.uncheckedBytes += bytes;
    const memory = this.memory.measure();
    const pools = [...disks.map((disk) => disk.toPool()), memory.pool];
    const hasRoomForRecords = !memory.isFull && disks.every((disk) => disk.hasRoomForRecords);
    return new Space(pools, this.tenants.poolOf, this.bucket(footprint), fits, hasRoomForRecords);
  }

  private disksOf(partition: number, ofStore: Footprint): Disk[] {
    return [this.store(ofStore), this.journal(partition)].filter((disk) => disk !== undefined);
  }

  private store(footprint: Footprint): Disk | undefined {
    const { bytesMax } = this;
    if (bytesMax === Infinity) return undefined;
    // With replicas, each stream also has a Raft log.
    const logCount = (this.quota.journals[0]?.replicas ?? 1) > 1 ? 2 : 1;
    const slackBytes = Math.min(
      (this.deps.peers.partitionCount + 1) * logCount * STREAM_SLACK_BYTES,
      bytesMax * SLACK_SHARE_MAX,
    );
    return new Disk(bytesMax, slackBytes, footprint, this.registryBytes);
  }

  private journal(partition: number): Disk | undefined {
    const bytesMax = this.quota.journals[partition]?.bytesMax ?? Infinity;
    if (bytesMax === Infinity) return undefined;
    return new Disk(bytesMax, 0, { ...this.footprintOf(partition), bucketBytes: 0 });
  }

  private bucket({ bucketBytes }: Footprint): Pool | undefined {
    const bytesMax = this.quota.bucketBytesMax;
    if (bytesMax === Infinity) return undefined;
    return new Pool(PLAIN_PRICE, bytesMax - bucketBytes, 0, bytesMax * MARGIN_SHARE);
  }

  private footprintOf(partition: number): Footprint {
    const known = (this.occupants.get(partition) ?? this.others.figures.get(partition))?.footprint;
    if (known !== undefined) return known;
    const bytes = this.quota.journals[partition]?.bytes ?? 0;
    // Until its owner has told us, we take it to be as a journal mostly is: half garbage.
    return { ...NO_FOOTPRINT, journalBytes: bytes, liveBytes: bytes / 2, backlogBytes: bytes / 2 };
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
