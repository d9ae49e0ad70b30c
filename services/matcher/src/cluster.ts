import type { Member } from "@dunlin/cluster";

/** What the matcher's parts use of the cluster. */
export type Cluster = Pick<Member, "scope" | "membership" | "mesh">;
