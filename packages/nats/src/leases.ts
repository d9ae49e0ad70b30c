// Leases are renewed all day, so where it can be done they are kept off the disk.
import type { StreamConfig } from "@nats-io/jetstream";
import { LEASES } from "@dunlin/wire";
import { codes, hasCode } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";
import { bucketConfig, findStream } from "./provision.ts";

/** About 600 leases. With a limit, an account that may not use memory refuses the stream itself. */
const BYTES_MAX = 128 * 1024;
const NO_MEMORY = [...codes.outOfResources, ...codes.maxBytesTooLarge, ...codes.noPeers];

/**
 * Creates the bucket if it is missing, as it is after each restart of a single server. One attempt,
 * for use within `request`.
 */
export async function ensureLeases(jetStream: JetStream, replicas: number): Promise<void> {
  if (await findStream(jetStream, LEASES.name)) return;
  const create = async (storage: StreamConfig["storage"]): Promise<void> => {
    const config = { ...bucketConfig(LEASES, replicas, 1), storage, max_bytes: BYTES_MAX };
    await jetStream.call(`STREAM.CREATE.${LEASES.name}`, config);
  };
  // A replica in memory forgets its votes and its log, so a bare majority may elect no leader.
  if (replicas > 1) return create("file");
  try {
    await create("memory");
  } catch (error) {
    if (!hasCode(error, NO_MEMORY)) throw error;
    await create("file");
  }
}
