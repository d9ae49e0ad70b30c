import type { MemberId } from "@dunlin/wire";

/**
 * Which process is to run each connector: among those whose file lists it, the one with the fewest so
 * far. Every process reaches the same answer, since the names and the processes come in the same order.
 */
export function shareOut(
  names: readonly string[],
  declared: ReadonlyMap<MemberId, readonly string[]>,
): Map<string, MemberId> {
  const loads = new Map(Array.from(declared.keys(), (id) => [id, 0]));
  const runners = new Map<string, MemberId>();
  for (const name of names) {
    let least: MemberId | undefined;
    for (const [id, listed] of declared) {
      if (listed.includes(name) && (least === undefined || loads.get(id)! < loads.get(least)!))
        least = id;
    }
    if (least === undefined) continue;
    runners.set(name, least);
    loads.set(least, loads.get(least)! + 1);
  }
  return runners;
}
