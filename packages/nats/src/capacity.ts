// How much NATS will store for us.
import type { JetStreamAccountStats } from "@nats-io/jetstream";
import type { Allowance } from "@dunlin/store";
import { CAPACITY_PROBE, streams } from "@dunlin/wire";
import { isClustered } from "./connect.ts";
import { codes, hasCode } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";
import { Denied } from "./requests.ts";
import { setupErrorIn } from "./setup-errors.ts";

export interface TieredAllowance extends Allowance {
  /** Whether streams with another number of replicas have limits of their own. */
  readonly isTiered: boolean;
}

/** One attempt, for use within `request`. */
export async function readAllowance(
  jetStream: JetStream,
  replicas: number,
): Promise<TieredAllowance> {
  const account = await jetStream.call<JetStreamAccountStats>("INFO");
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

export function allowanceOf(jetStream: JetStream, replicas: number): Promise<Allowance> {
  return jetStream.request(streams.retained.name, () => readAllowance(jetStream, replicas));
}

/**
 * Whether the servers that hold our streams could store `totalBytes`, of which `usedBytes` are there.
 * Undefined if NATS lets us make no probe, as when the account has all its streams.
 */
export function hasSpaceFor(
  jetStream: JetStream,
  usedBytes: number,
  totalBytes: number,
): Promise<boolean | undefined> {
  const { name } = streams.retained;
  const { client, domain } = jetStream.nats;
  return jetStream.request(name, async () => {
    const replicas = (await jetStream.streamInfo(name)).config.num_replicas;
    // A single server weighs a reservation against its whole limit; a cluster, against what is free.
    const isCluster = replicas > 1 || (domain === undefined && isClustered(client));
    try {
      return await canReserve(jetStream, replicas, totalBytes - (isCluster ? usedBytes : 0));
    } catch (error) {
      const isDenied = error instanceof Denied;
      if (isDenied || hasCode(error, codes.noPeers) || setupErrorIn(error)) return undefined;
      throw error;
    }
  });
}

/**
 * NATS tells no client its disk limit, but it does refuse a stream that reserves too much.
 * One attempt, for use within `request`.
 */
export async function canReserve(
  jetStream: JetStream,
  replicas: number,
  bytes: number,
): Promise<boolean> {
  // All processes use one name, so that their probes never add up and none is left behind for long.
  const remove = (): Promise<unknown> =>
    jetStream.call(`STREAM.DELETE.${CAPACITY_PROBE}`).catch(() => {});
  await remove();
  try {
    await jetStream.call(`STREAM.CREATE.${CAPACITY_PROBE}`, {
      name: CAPACITY_PROBE,
      storage: "file",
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
