import { hash } from "node:crypto";
import type { StreamConfig, StreamInfo } from "@nats-io/jetstream";
import { StartupError } from "@dunlin/runtime";
import { journalStream, randomId, streams, type StreamName } from "@dunlin/wire";
import type { Nats } from "./connect.ts";
import { codes, hasCode } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";
import type { NatsOptions } from "./options.ts";
import { NoResponders } from "./requests.ts";
import { maxBytesFor } from "./reservation.ts";
import { BRIEF_MS, GATHERING_MS, SetupError } from "./setup-errors.ts";

/** How long a repeated write is recognised. The server holds each id in memory for this long. */
const DUPLICATE_WINDOW_NS = 30e9;
/** It divides evenly among 1, 2, 3, 4, 6 or 12 matchers, and among three servers. */
const CLUSTER_PARTITIONS = 12;
const PARTITIONS_FIELD = "dunlin_partitions";
const ID_FIELD = "dunlin_id";
/**
 * A revision that this limit removes can come back after `kill -9`, once the newer ones are gone. So
 * where keys are removed, the limit is never reached: we erase each older revision ourselves.
 */
export const BUCKET_HISTORY = 64;

/**
 * For a process that has never reached JetStream. To one that has, the same silence is an outage,
 * as of the link between a leaf node and its hub.
 */
export async function findJetStream(jetStream: JetStream): Promise<void> {
  await jetStream.request(streams.members.name, () =>
    findStream(jetStream, streams.members.name).catch((error: unknown) => {
      throw (error instanceof NoResponders && absenceOf(jetStream.nats)) || error;
    }),
  );
}

function absenceOf({ client: { info }, domain }: Nats): SetupError | undefined {
  const isOurServers = domain === undefined || domain === info.domain;
  if (info.jetstream === true && isOurServers) return undefined; // it is still starting
  if (domain !== undefined) {
    return new SetupError(
      `No JetStream answers in the domain ${domain}: check nats-domain, and that any leaf node reaches its hub.`,
      GATHERING_MS,
    );
  }
  return new SetupError(
    "NATS has no JetStream: start nats-server with --jetstream, or set nats-domain if it is a leaf node.",
    BRIEF_MS,
  );
}

/** Creates the members bucket if it is missing. It comes first, since the others are sized by it. */
export function provisionMembers(
  jetStream: JetStream,
  replicas: number | undefined,
): Promise<StreamConfig> {
  if ((replicas ?? 1) > 1 && isSurelySingle(jetStream.nats)) throw singleServer(replicas!);
  return ensure(jetStream, streams.members, replicas);
}

/**
 * Creates the other streams that are missing, and resolves with the number of partitions. Those that
 * exist stay as their operator has them.
 */
export async function provisionStore(
  jetStream: JetStream,
  { storeReplicas, storePartitions }: Pick<NatsOptions, "storeReplicas" | "storePartitions">,
): Promise<number> {
  const { num_replicas } = await ensure(jetStream, streams.retained, storeReplicas);
  await ensure(jetStream, streams.groups, storeReplicas);
  const wanted = storePartitions ?? (num_replicas > 1 ? CLUSTER_PARTITIONS : 1);
  // Whoever creates the first journal decides for all.
  const count = partitionCountOf(await ensure(jetStream, journalStream(0), storeReplicas, wanted));
  for (let partition = 1; partition < count; partition++) {
    await ensure(jetStream, journalStream(partition), storeReplicas, count);
  }
  return count;
}

/** Changes when any journal has been deleted and made anew. */
export async function readStoreId(jetStream: JetStream, partitionCount: number): Promise<string> {
  const ids = Array.from({ length: partitionCount }, async (_, partition) => {
    const { name } = journalStream(partition);
    const { config } = await jetStream.request(name, () => jetStream.streamInfo(name));
    return config.metadata?.[ID_FIELD];
  });
  return hash("sha256", (await Promise.all(ids)).join(), "base64url").slice(0, 12);
}

/** Takes the configuration of any journal. */
export function partitionCountOf({ name, metadata }: StreamConfig): number {
  const count = Number(metadata?.[PARTITIONS_FIELD]);
  if (Number.isInteger(count) && count > 0) return count;
  throw new StartupError(
    `The stream ${name} has lost its ${PARTITIONS_FIELD} metadata: put it back.`,
  );
}

/** Resolves with the stream's configuration, having created it if it was missing. */
export async function ensure(
  jetStream: JetStream,
  stream: StreamName,
  replicas: number | undefined,
  partitionCount = 1,
): Promise<StreamConfig> {
  const config = await jetStream.request(stream.name, async () => {
    const found = await findStream(jetStream, stream.name);
    if (found !== undefined) return found.config;
    const copies = replicas ?? (isSurelySingle(jetStream.nats) ? 1 : 3);
    try {
      return await create(jetStream, stream, copies, partitionCount);
    } catch (error) {
      if (!hasCode(error, codes.notClustered)) throw error;
      if (replicas !== undefined) throw singleServer(replicas);
      return create(jetStream, stream, 1, partitionCount);
    }
  });
  if (!config.sealed && !(stream.kind === "log" ? config.deny_purge : config.deny_delete))
    return config;
  throw new StartupError(
    `The stream ${stream.name} forbids deleting: remove it, and let Dunlin create its own.`,
  );
}

/** Otherwise only JetStream's refusal tells: behind a leaf node may be one server or several. */
function isSurelySingle({ client: { info }, domain }: Nats): boolean {
  return domain === undefined && info.jetstream === true && info.cluster === undefined;
}

function singleServer(replicas: number): SetupError {
  return new SetupError(`store-replicas is ${replicas}, but NATS is a single server.`, 0);
}

/** One attempt, for use within `request`. */
export async function findStream(
  jetStream: JetStream,
  name: string,
): Promise<StreamInfo | undefined> {
  const info = await jetStream.call<StreamInfo>(`STREAM.INFO.${name}`, undefined, codes.noStream);
  return "error" in info ? undefined : info;
}

async function create(
  jetStream: JetStream,
  stream: StreamName,
  replicas: number,
  partitionCount: number,
): Promise<StreamConfig> {
  const config = configOf(stream, replicas, partitionCount, randomId(jetStream.scope.random));
  const operation = `STREAM.CREATE.${stream.name}`;
  try {
    return (await jetStream.call<StreamInfo>(operation, config)).config;
  } catch (error) {
    if (!hasCode(error, codes.needsMaxBytes)) throw error;
    const max_bytes = await maxBytesFor(jetStream, stream, replicas, partitionCount);
    return (await jetStream.call<StreamInfo>(operation, { ...config, max_bytes })).config;
  }
}

// There is no max_bytes unless the account demands it, so that the streams can share all the room.
function configOf(
  stream: StreamName,
  replicas: number,
  partitionCount: number,
  id: string,
): Partial<StreamConfig> {
  if (stream.kind === "bucket")
    return bucketConfig(stream, replicas, stream === streams.members ? 1 : BUCKET_HISTORY);
  const metadata = { [PARTITIONS_FIELD]: `${partitionCount}`, [ID_FIELD]: id };
  return { ...commonConfig(stream, replicas), metadata };
}

/** The KV library's buckets forbid deleting by revision, which is how we remove without markers. */
export function bucketConfig(
  stream: StreamName,
  replicas: number,
  history: number,
): Partial<StreamConfig> {
  const ofBucket = { max_msgs_per_subject: history, allow_rollup_hdrs: true };
  return { ...commonConfig(stream, replicas), ...ofBucket };
}

function commonConfig({ name, prefix }: StreamName, replicas: number): Partial<StreamConfig> {
  return {
    name,
    subjects: [`${prefix}>`],
    storage: "file",
    num_replicas: replicas,
    discard: "new",
    allow_direct: false,
    duplicate_window: DUPLICATE_WINDOW_NS,
  };
}
