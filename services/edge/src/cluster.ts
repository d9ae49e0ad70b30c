import type { Member } from "@dunlin/cluster";

/** This edge's place in the cluster: its id, its peers, and the scope that ends when it leaves. */
export type Cluster = Pick<Member, "id" | "scope" | "membership" | "mesh">;
