import { views } from "@dunlin/admin";
import type { MemberId } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

/**
 * Each partition's owner and state. The roster says who should serve it, so there is an answer with
 * no matcher at all. One that has not answered when `late` resolves is silent.
 */
export async function describePartitions(
  { membership, mesh }: Pick<Cluster, "membership" | "mesh">,
  late: Promise<undefined>,
): Promise<views.Partition[]> {
  const { matchers, partitions } = membership.roster;
  // Taken now, since a matcher may have left by the time that the others have answered.
  const names = new Map(matchers.map((id) => [id, membership.nameOf(id)]));
  const nameOf = (id: MemberId | undefined): string | undefined => id && names.get(id);
  const ask = async (id: MemberId): Promise<[MemberId, views.PartitionReport[] | undefined]> => [
    id,
    await Promise.race([mesh.call(id, "reportPartitions", null), late]),
  ];
  const reports = new Map(await Promise.all(matchers.map(ask)));
  // An heir reads the journal, and so may meet damage that the owner has not.
  const damage = [...reports.values()]
    .flatMap((each) => each ?? [])
    .filter(({ state }) => state === "damaged");

  return partitions.map(({ owner, heir: next }, number): views.Partition => {
    // A partition that is to stay where it is has its owner as its heir.
    const heir = next === owner ? undefined : next;
    const named = { number, owner, ownerName: nameOf(owner), heir, heirName: nameOf(heir) };
    if (owner === undefined) return { ...named, state: "ownerless" };
    const ofOwner = reports.get(owner);
    if (ofOwner === undefined) return { ...named, state: "silent" };
    const isThis = (report: views.PartitionReport): boolean => report.number === number;
    const report = ofOwner.find(isThis);
    const { state, cause } = damage.find(isThis) ?? report ?? { state: "loading" };
    return { ...named, state, cause, holds: report?.holds };
  });
}

export function worstStateOf(partitions: readonly views.Partition[]): views.Partition["state"] {
  return views.PARTITION_STATES.find((state) => partitions.some((each) => each.state === state))!;
}
