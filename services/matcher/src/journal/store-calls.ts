import { largestOf, type views } from "@dunlin/admin";
import { askPartitions } from "@dunlin/cluster";
import type { Room } from "@dunlin/store";
import type { PartitionFigures } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Ownership } from "./ownership.ts";

/** Answers questions about the store as a whole. */
export function serveStoreCalls(
  cluster: Cluster,
  room: Room,
  ownership: Pick<Ownership, "lackOfRoom">,
): void {
  cluster.mesh.serve({
    limitStore: (limits) => (room.setLimits(limits), null),
    isStoreFull: () => room.fullness >= 1 || ownership.lackOfRoom !== undefined,
    storeBytesMax: async () => {
      const bytesMax = await room.bytesMaxForRegistry();
      return bytesMax === Infinity ? null : bytesMax;
    },
    storeStatus: () => storeStatus(cluster, room),
  });
}

async function storeStatus(cluster: Cluster, room: Room): Promise<views.Store> {
  const holders = await askPartitions(cluster, "listHolders", null);
  const names = [...new Set(holders.flatMap(({ tenants }) => tenants))];
  const figures = await askPartitions(cluster, "partitionFigures", names);
  const total = (bytesOf: (each: PartitionFigures) => number): number =>
    Math.round(figures.reduce((sum, each) => sum + bytesOf(each), 0));
  const tenants = names.map((name, at) => ({
    name,
    bytes: total(({ tenants }) => tenants[at]!.inboxBytes + tenants[at]!.retainedBytes),
    bytesMax: finite(room.tenantBytesMax(name)),
  }));
  return {
    bytes:
      total(({ footprint }) => footprint.journalBytes + footprint.bucketBytes) + room.registryBytes,
    bytesMax: finite(Math.floor(room.bytesMax)),
    fullness: room.fullness,
    inboxBytes: total((each) => each.inboxBytes),
    retainedBytes: total((each) => each.retainedBytes),
    recordBytes: total((each) => each.recordBytes),
    largestInboxes: largestOf(
      holders.flatMap(({ inboxes }) => inboxes),
      ({ backlog }) => backlog.bytes,
    ),
    largestTenants: largestOf(tenants, ({ bytes }) => bytes),
  };
}

function finite(bytes: number): number | undefined {
  return bytes < Infinity ? bytes : undefined;
}
