import type { Member } from "@dunlin/cluster";

/** This edge as a cluster member. Its `scope` owns timers and tasks, and ends when it leaves. */
export type Cluster = Pick<Member, "id" | "scope" | "membership" | "mesh">;
