// For an account that demands max_bytes of each stream. Each has room of its own, so full journals
// take none from leases.
import type { ApiPaged, StreamInfo } from "@nats-io/jetstream";
import { CAPACITY_PROBE, REGISTRY, streams, type StreamName } from "@dunlin/wire";
import { canReserve, readAllowance } from "./capacity.ts";
import type { JetStream } from "./jetstream.ts";
import { BRIEF_MS, SetupError } from "./setup-errors.ts";

const PARTS = new Map<StreamName, number>([
  [streams.members, 1],
  [streams.groups, 3],
  [streams.retained, 32],
  [streams.audit, 2],
]);
/** For all the journals together. */
const JOURNAL_PARTS = 90;
const PART_COUNT = [...PARTS.values()].reduce((a, b) => a + b, JOURNAL_PARTS);

/** Out of what the others leave, since few stores have a registry. */
const REGISTRY_PARTS = 24;

/** Of what the account has free. */
const TAKEN_SHARE = 0.8;
const UNLIMITED_ACCOUNT_BYTES = 8 * 2 ** 30;
/** Its smallest part holds a roster and its leases. */
const TOTAL_BYTES_MIN = 2 * 2 ** 20;

/** One attempt, for use within `request`. */
export async function maxBytesFor(
  jetStream: JetStream,
  stream: StreamName,
  replicas: number,
  partitionCount: number,
): Promise<number> {
  // The members bucket is made first, so processes that start together all take their sizes from it.
  const first =
    stream === streams.members ? undefined : await jetStream.streamInfo(streams.members.name);
  const partBytes =
    first !== undefined && first.config.max_bytes > 0
      ? first.config.max_bytes
      : Math.floor((await totalBytes(jetStream, replicas)) / PART_COUNT);
  if (stream === REGISTRY) return partBytes * REGISTRY_PARTS;
  return Math.floor(partBytes * (PARTS.get(stream) ?? JOURNAL_PARTS / partitionCount));
}

async function totalBytes(jetStream: JetStream, replicas: number): Promise<number> {
  const { bytesMax, streamBytesMax, isTiered } = await readAllowance(jetStream, replicas);
  const ours = new Set([CAPACITY_PROBE, ...Object.values(streams).map(({ name }) => name)]);
  let freeBytes = bytesMax;
  for (let offset = 0, total = 1; offset < total;) {
    const page = await jetStream.call<ApiPaged & { streams?: StreamInfo[] }>("STREAM.LIST", {
      offset,
    });
    [offset, total] = [offset + page.limit, page.total];
    for (const { config } of page.streams ?? []) {
      if (ours.has(config.name) || config.storage !== "file") continue;
      if (isTiered && config.num_replicas !== replicas) continue;
      freeBytes -= (Math.max(config.max_bytes, 0) * config.num_replicas) / replicas;
    }
  }
  const wanted = bytesMax === Infinity ? UNLIMITED_ACCOUNT_BYTES : freeBytes * TAKEN_SHARE;
  // The servers may have less than the account is allowed.
  for (let bytes = Math.min(wanted, streamBytesMax); bytes >= TOTAL_BYTES_MIN; bytes /= 2) {
    if (await canReserve(jetStream, replicas, bytes)) return bytes;
  }
  throw new SetupError(
    "NATS has too little storage free for our streams: raise the limits of the account or its servers.",
    BRIEF_MS,
  );
}
