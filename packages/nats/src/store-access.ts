import type { Scope } from "@dunlin/runtime";
import type { Bucket, Log, OptionalLog } from "@dunlin/store";
import {
  encodePause,
  journalStream,
  PARTITIONS_MAX,
  REGISTRY,
  streams,
  subjects,
  type StreamName,
} from "@dunlin/wire";
import { NatsCatalog } from "./catalog.ts";
import { connectToNats } from "./connect.ts";
import { dialNats } from "./dial.ts";
import { JetStream } from "./jetstream.ts";
import { optionalLog } from "./optional-log.ts";
import type { NatsOptions } from "./options.ts";
import {
  findJetStream,
  partitionCountOf,
  provisionMembers,
  provisionStore,
  readStoreId,
} from "./provision.ts";
import { Snapshots } from "./snapshot.ts";
import { NatsStream } from "./stream.ts";
import { tailOf, type OpenTail } from "./tail.ts";

const TIMEOUT_MS = 10_000;

/** The store, for the commands that work on it without joining the cluster. */
export class StoreAccess {
  readonly catalog: NatsCatalog;
  readonly snapshots: Snapshots;

  private constructor(
    private readonly jetStream: JetStream,
    private readonly replicas: number | undefined,
  ) {
    this.catalog = new NatsCatalog(jetStream);
    this.snapshots = new Snapshots(jetStream, this.catalog, replicas);
  }

  static async open(options: NatsOptions, scope: Scope): Promise<StoreAccess> {
    const purpose = { name: "dunlin store", pingIntervalMs: TIMEOUT_MS, logsOutages: true };
    const nats = await connectToNats(dialNats, options, purpose, scope);
    return new StoreAccess(new JetStream(nats, scope, TIMEOUT_MS), options.storeReplicas);
  }

  get scope(): Scope {
    return this.jetStream.scope;
  }

  get payloadBytesMax(): number {
    return this.jetStream.nats.payloadBytesMax;
  }

  /** Call it first. */
  findJetStream(): Promise<void> {
    return findJetStream(this.jetStream);
  }

  /** All that the store should have, by the first that is there. */
  async journalNames(): Promise<StreamName[]> {
    for (let partition = 0; partition < PARTITIONS_MAX; partition++) {
      const found = await this.catalog.info(journalStream(partition).name);
      if (found === undefined) continue;
      return Array.from({ length: partitionCountOf(found.config) }, (_, at) => journalStream(at));
    }
    return [];
  }

  /** All of the journals must be there. */
  storeId(partitionCount: number): Promise<string> {
    return readStoreId(this.jetStream, partitionCount);
  }

  /** Undefined if it is missing. */
  async find(names: StreamName): Promise<(Log & Bucket) | undefined> {
    return (await this.catalog.info(names.name)) && this.stream(names);
  }

  stream(names: StreamName): Log & Bucket {
    return new NatsStream(this.jetStream, names);
  }

  registry(): OptionalLog {
    return optionalLog(this.jetStream, REGISTRY);
  }

  /** Creates the bucket if it is missing. */
  async members(): Promise<Bucket> {
    await provisionMembers(this.jetStream, this.replicas);
    return this.stream(streams.members);
  }

  /** Creates the journals and the buckets that are missing. Call `members` first. */
  async provision(storePartitions: number): Promise<void> {
    await provisionStore(this.jetStream, { storeReplicas: this.replicas, storePartitions });
  }

  tail(names: StreamName): OpenTail {
    return tailOf(new NatsStream(this.jetStream, names));
  }

  pauseWrites(ms: number): void {
    const { client } = this.jetStream.nats;
    if (client.isUp) client.publish(subjects.pauseWrites, encodePause(ms));
  }
}
