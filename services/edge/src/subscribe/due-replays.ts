import type { ReplayState } from "@dunlin/wire";
import type { Revisions } from "../journal/retained.ts";
import type { Subscription } from "./subscriptions.ts";

export interface ReplayRequest {
  readonly subscription: Subscription;
  /** A value retained after these reaches the client live. */
  readonly revisions: Revisions;
}

export interface DueReplay extends ReplayRequest {
  readonly number: number;
  /** The last topic sent. */
  after: string | undefined;
}

type Place = Omit<ReplayState, "open">;

/** The replays that a client is owed. They are numbered, so that one number says which are done. */
export class DueReplays {
  /** By filter, so that subscribing again and again cannot pile them up. */
  private readonly due = new Map<string, DueReplay>();
  private lastNumber = 0;
  private doneThrough = 0;

  get next(): DueReplay | undefined {
    return this.due.values().next().value;
  }

  get place(): Place {
    const { next, doneThrough } = this;
    return {
      doneThrough,
      after: next?.after === undefined ? undefined : [next.number, next.after],
    };
  }

  restore(place: Place, subscriptions: Subscription[]): void {
    this.doneThrough = place.doneThrough;
    this.lastNumber = Math.max(place.doneThrough, place.after?.[0] ?? 0);
    for (const subscription of subscriptions.sort((a, b) => a.replayNumber! - b.replayNumber!)) {
      const number = subscription.replayNumber!;
      const after = place.after?.[0] === number ? place.after[1] : undefined;
      this.add({ subscription, revisions: [], number, after });
      this.lastNumber = Math.max(this.lastNumber, number);
    }
  }

  numbered(wanted: ReplayRequest): DueReplay {
    return { ...wanted, number: ++this.lastNumber, after: undefined };
  }

  /** Call in order of number. */
  add(due: DueReplay): void {
    this.due.delete(due.subscription.text);
    this.due.set(due.subscription.text, due);
  }

  /** `after` is undefined if the replay is done. */
  advance(due: DueReplay, after: string | undefined): void {
    due.after = after;
    if (after !== undefined) return;
    this.doneThrough = due.number;
    if (this.due.get(due.subscription.text) === due) this.due.delete(due.subscription.text);
  }
}
