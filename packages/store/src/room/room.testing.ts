import type { Scope } from "@dunlin/runtime";
import type { Bucket, Log } from "../ports.ts";
import { Room } from "./room.ts";

/** For a store of one partition, on a NATS with no limits. */
export function loneRoom(scope: Scope, log: Log, retained: Bucket, memoryBytesMax = 2 ** 40): Room {
  const capacity = {
    ofAccount: async () => ({ bytesMax: Infinity, streamBytesMax: Infinity, usedBytes: 0 }),
    hasSpaceFor: async () => true,
  };
  const peers = {
    partitionCount: 1,
    matcherCount: () => 1,
    ask: () => new Promise<never>(() => {}),
  };
  return new Room({
    scope,
    storage: { journals: [log], retained, capacity, registry: { bytes: async () => undefined } },
    peers,
    memoryBytesMax,
  });
}
