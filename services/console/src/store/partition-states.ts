import type { views } from "@dunlin/admin";

export type State = views.Partition["state"];

interface Meaning {
  readonly tone: "good" | "warn" | "bad";
  /** What follows for clients, and what to do. */
  readonly effect?: string;
}

/** The worst first. */
export const STATES: Record<State, Meaning> = {
  ownerless: {
    tone: "bad",
    effect: "Connects, subscribes and stored messages wait until a matcher takes over.",
  },
  silent: {
    tone: "bad",
    effect: "The owner does not answer. Another matcher can take over when its lease has run out.",
  },
  damaged: {
    tone: "bad",
    effect:
      "The figures leave out what cannot be loaded. Run “dunlin store check” to see what is lost.",
  },
  stalled: {
    tone: "bad",
    effect: "NATS stores nothing, so persistent sessions and stored messages are refused.",
  },
  full: { tone: "bad", effect: "Messages for an inbox, or to be retained, are refused." },
  loading: { tone: "warn", effect: "Requests wait until the owner has read the journal." },
  serving: { tone: "good" },
};

export interface Trouble extends Meaning {
  readonly state: State;
  readonly count: number;
}

/** Each state but serving that some partition is in, the worst first. */
export function troublesOf(partitions: readonly views.Partition[]): Trouble[] {
  return (Object.keys(STATES) as State[])
    .map((state) => {
      const count = partitions.filter((each) => each.state === state).length;
      return { ...STATES[state], state, count };
    })
    .filter(({ state, count }) => state !== "serving" && count > 0);
}
