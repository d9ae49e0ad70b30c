// How much NATS will store for us.
import { StorageType, type JetStreamAccountStats } from "@nats-io/jetstream";
import { PermissionViolationError } from "@nats-io/transport-node";
import { CAPACITY_PROBE } from "@dunlin/wire";
import { isClustered } from "./connect.ts";
import { codes, hasCode } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";
import { obstacleIn } from "./obstacles.ts";
import type { NatsStream } from "./stream.ts";

/** What an account allows streams that have a given number of replicas, in bytes of one replica. */
export interface Allowance {
  readonly bytesMax: number;
  readonly streamBytesMax: number;
  readonly usedBytes: number;
  /** Whether streams with another number of replicas have limits of their own. */
  readonly isTiered: boolean;
}

export function allowanceOf(account: JetStreamAccountStats, replicas: number): Allowance {
  const tier = account.tiers?.[`R${replicas}` as "R1"];
  const { limits, storage } = tier ?? account;
  // A tier's limits count each byte once, and an account's count every replica.
  const forOne = (limit: number): number => (limit > 0 ? limit / (tier ? 1 : replicas) : Infinity);
  return {
    bytesMax: forOne(limits.max_storage),
    streamBytesMax: forOne(limits.storage_max_stream_bytes),
    usedBytes: storage / replicas,
    isTiered: tier !== undefined,
  };
}

/** How near our account is to refusing every write, from 0 to 1. Other people's streams count. */
export async function accountFullness(
  { jetStream, names }: NatsStream,
  replicas: number,
  ourBytes: number,
): Promise<number> {
  const account = await jetStream.request(names.name, () => jetStream.manager.getAccountInfo());
  const { usedBytes, bytesMax, streamBytesMax } = allowanceOf(account, replicas);
  // 2.10 holds all of an account's streams together to the limit for one.
  return Math.max(usedBytes / bytesMax, ourBytes / streamBytesMax);
}

/**
 * Whether the servers that hold a stream could store `totalBytes`, of which `usedBytes` are there.
 * Undefined if NATS lets us make no probe, as when the account has all its streams.
 */
export function hasSpaceFor(
  like: NatsStream,
  usedBytes: number,
  totalBytes: number,
): Promise<boolean | undefined> {
  const { jetStream, names } = like;
  const { connection, domain } = jetStream.nats;
  return jetStream.request(names.name, async () => {
    const replicas = (await jetStream.manager.streams.info(names.name)).config.num_replicas;
    // A single server weighs a reservation against its whole limit; a cluster, against what is free.
    const isCluster = replicas > 1 || (domain === undefined && isClustered(connection));
    try {
      return await canReserve(jetStream, replicas, totalBytes - (isCluster ? usedBytes : 0));
    } catch (error) {
      const isDenied = (error as Error).cause instanceof PermissionViolationError;
      if (isDenied || hasCode(error, codes.noPeers) || obstacleIn(error)) return undefined;
      throw error;
    }
  });
}

/**
 * NATS tells no client its disk limit, but it does refuse a stream that reserves too much.
 * One attempt, for use within `request`.
 */
export async function canReserve(
  { manager: { streams } }: JetStream,
  replicas: number,
  bytes: number,
): Promise<boolean> {
  // All processes use one name, so that their probes never add up and none is left behind for long.
  const remove = (): Promise<unknown> => streams.delete(CAPACITY_PROBE).catch(() => {});
  await remove();
  try {
    await streams.add({
      name: CAPACITY_PROBE,
      storage: StorageType.File,
      num_replicas: replicas,
      max_bytes: Math.ceil(bytes),
    });
  } catch (error) {
    const isUnplaceable = hasCode(error, codes.noPeers) && /storage/.test(error.message);
    const isTooLarge = hasCode(error, [...codes.outOfResources, ...codes.maxBytesTooLarge]);
    if (isUnplaceable || isTooLarge) return false;
    throw error;
  }
  await remove();
  return true;
}
