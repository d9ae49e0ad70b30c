import type { Waiter } from "@dunlin/runtime";
import type { InboxPlace } from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";

const NOWHERE: InboxPlace = [0, 0];

/**
 * Where one publisher's stored messages end in each group's inbox. Its QoS 0 messages bypass that
 * inbox, and name this place, so that the dispatcher does not let them overtake (P4).
 */
export class GroupPlaces {
  private places: Map<string, InboxPlace | "unknown" | "asked"> | undefined;

  onAppended(group: string): void {
    (this.places ??= new Map()).set(group, "unknown");
  }

  /** Undefined until the owner has told us. The waiter is then resumed. */
  of(group: string, journals: Pick<Journals, "of">, waiter: Waiter): InboxPlace | undefined {
    const place = this.places?.get(group) ?? NOWHERE;
    if (typeof place !== "string") return place;
    if (place === "asked") return undefined;
    this.places!.set(group, "asked");
    void journals
      .of(group)
      .command({ name: "locate", inbox: group })
      .then(({ revision, count }) => {
        this.places!.set(group, [revision, count]);
        waiter.resume();
      });
    return undefined;
  }
}
