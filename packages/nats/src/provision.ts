import type { StreamConfig, StreamInfo } from "@nats-io/jetstream";
import { StartupError } from "@dunlin/runtime";
import { streams, type StreamName } from "@dunlin/wire";
import type { Nats } from "./connect.ts";
import { codes, hasCode } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";
import { NoResponders } from "./requests.ts";
import { maxBytesFor } from "./reservation.ts";
import { BRIEF_MS, GATHERING_MS, SetupError } from "./setup-errors.ts";

/** How long a repeated write is recognised. The server holds each id in memory for this long. */
const DUPLICATE_WINDOW_NS = 30e9;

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

/** Creates the streams that are missing. Those that exist stay as their operator has them. */
export async function provision(jetStream: JetStream, replicas: number | undefined): Promise<void> {
  if ((replicas ?? 1) > 1 && isSurelySingle(jetStream.nats)) throw singleServer(replicas!);
  for (const stream of Object.values(streams)) {
    const { sealed, deny_delete } = await ensure(jetStream, stream, replicas);
    if (sealed || deny_delete) {
      throw new StartupError(
        `The stream ${stream.name} forbids deleting: remove it, and let Dunlin create its own.`,
      );
    }
  }
}

/** Resolves with the stream's configuration, having created it if it was missing. */
export function ensure(
  jetStream: JetStream,
  stream: StreamName,
  replicas: number | undefined,
): Promise<StreamConfig> {
  return jetStream.request(stream.name, async () => {
    const found = await findStream(jetStream, stream.name);
    if (found !== undefined) return found.config;
    try {
      return await create(jetStream, stream, replicas ?? (isSurelySingle(jetStream.nats) ? 1 : 3));
    } catch (error) {
      if (!hasCode(error, codes.notClustered)) throw error;
      if (replicas !== undefined) throw singleServer(replicas);
      return create(jetStream, stream, 1);
    }
  });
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
): Promise<StreamConfig> {
  const config = configOf(stream, replicas);
  const operation = `STREAM.CREATE.${stream.name}`;
  try {
    return (await jetStream.call<StreamInfo>(operation, config)).config;
  } catch (error) {
    if (!hasCode(error, codes.needsMaxBytes)) throw error;
    const max_bytes = await maxBytesFor(jetStream, stream, replicas);
    return (await jetStream.call<StreamInfo>(operation, { ...config, max_bytes })).config;
  }
}

// The KV library's buckets forbid deleting by revision, which is how we remove without markers.
// There is no max_bytes unless the account demands it, so that the streams can share all the room.
function configOf({ name, prefix, kind }: StreamName, replicas: number): Partial<StreamConfig> {
  return {
    name,
    subjects: [`${prefix}>`],
    storage: "file",
    num_replicas: replicas,
    discard: "new",
    allow_direct: false,
    duplicate_window: DUPLICATE_WINDOW_NS,
    ...(kind === "bucket" && { max_msgs_per_subject: 1, allow_rollup_hdrs: true }),
  };
}
