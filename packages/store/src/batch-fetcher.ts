import type { Entry, Log } from "./ports.ts";

const LANES_MAX = 16;
const BATCHES_EACH_LANE = 4;
/** Larger batches are worth a round trip each. */
const SMALL_BATCH_BYTES = 8 * 1024;
const ROUND_BYTES_MAX = 128 * 1024;

interface Lane {
  readonly batches: Entry[];
  /** Whether it got to where the next lane began. */
  readonly isWhole: boolean;
}

/**
 * Fetches an inbox's next batches. JetStream gives one for each round trip, while every edge can
 * append one in that time, so a reader that is behind reads several stretches of the stream at once.
 */
export class BatchFetcher {
  private lanes = 1;
  /** Revisions from one batch of this inbox to the next, lately. */
  private spacing = 1;

  constructor(
    private readonly stream: Pick<Log, "next">,
    private readonly inbox: string,
  ) {}

  /** Call when there is nothing more to fetch. */
  rest(): void {
    this.lanes = 1;
  }

  /** The batches from a revision on, in order and with none missing. Empty if there is none. */
  async fetch(from: number): Promise<Entry[]> {
    // Two in a row is no backlog, and most readers never meet more.
    const laneCount = this.lanes <= 2 ? 1 : this.lanes;
    const span = laneCount === 1 ? 0 : this.spacing * BATCHES_EACH_LANE;
    const round = { bytes: 0 };
    const walks = Array.from({ length: laneCount }, (_, lane) =>
      this.walk(from + lane * span, from + (lane + 1) * span, round),
    );
    const batches: Entry[] = [];
    for (const lane of await Promise.all(walks)) {
      const last = batches.at(-1)?.revision ?? 0;
      batches.push(...lane.batches.filter(({ revision }) => revision > last));
      if (!lane.isWhole) break;
    }
    this.learn(from, batches);
    return batches;
  }

  private async walk(from: number, to: number, round: { bytes: number }): Promise<Lane> {
    const batches: Entry[] = [];
    let revision = from;
    do {
      const batch = await this.stream.next(this.inbox, revision);
      if (batch === undefined) return { batches, isWhole: false };
      batches.push(batch);
      round.bytes += batch.value.length;
      revision = batch.revision + 1;
    } while (
      revision < to &&
      round.bytes < ROUND_BYTES_MAX &&
      batches.length < 4 * BATCHES_EACH_LANE
    );
    return { batches, isWhole: revision >= to };
  }

  private learn(from: number, batches: Entry[]): void {
    const last = batches.at(-1);
    if (last === undefined || batches.some(({ value }) => value.length > SMALL_BATCH_BYTES)) {
      return this.rest();
    }
    this.spacing = Math.ceil((last.revision + 1 - from) / batches.length);
    this.lanes = Math.min(this.lanes * 2, LANES_MAX);
  }
}
