import type { Origin } from "@dunlin/wire";

export type StoredOrigins = [series: string, floor: number, numbers: number[]][];

// An edge starts a new series each time it joins. Past either bound, the oldest are forgotten.
const SERIES_MAX = 256;
const NUMBERS_MAX = 32_768;
const [BASE_BYTES, SERIES_BYTES, NUMBER_BYTES] = [80, 80, 10];

interface Seen {
  floor: number;
  readonly numbers: Set<number>;
}

/** The QoS 2 messages that an inbox has had and could be given again. */
export class SeenOrigins {
  private readonly series: Map<string, Seen>;
  private numberCount = 0;

  constructor(stored: StoredOrigins) {
    this.series = new Map(
      stored.map(([series, floor, numbers]) => [series, { floor, numbers: new Set(numbers) }]),
    );
    for (const [, , numbers] of stored) this.numberCount += numbers.length;
  }

  /** About what it takes in a snapshot. */
  get bytes(): number {
    return BASE_BYTES + this.series.size * SERIES_BYTES + this.numberCount * NUMBER_BYTES;
  }

  has({ series, number }: Origin): boolean {
    const seen = this.series.get(series);
    return seen !== undefined && (number < seen.floor || seen.numbers.has(number));
  }

  /** Records an origin, and tells whether it is new. */
  add(origin: Origin): boolean {
    if (this.has(origin)) return false;
    const { series, number, floor } = origin;
    const seen = this.series.get(series) ?? { floor: 0, numbers: new Set<number>() };
    seen.numbers.add(number);
    this.numberCount++;
    seen.floor = Math.max(seen.floor, floor);
    // Numbers arrive nearly in order, so stopping at the first live one leaves few behind.
    this.forgetWhile(seen, (oldest) => oldest < seen.floor);
    this.series.delete(series);
    this.series.set(series, seen);
    this.keepWithinBounds();
    return true;
  }

  private keepWithinBounds(): void {
    for (const [series, seen] of this.series) {
      const isSurplus = this.series.size > SERIES_MAX;
      if (!isSurplus && this.numberCount <= NUMBERS_MAX) return;
      this.forgetWhile(seen, () => isSurplus || this.numberCount > NUMBERS_MAX);
      if (isSurplus) this.series.delete(series);
    }
  }

  private forgetWhile(seen: Seen, shouldForget: (oldest: number) => boolean): void {
    for (const number of seen.numbers) {
      if (!shouldForget(number)) return;
      seen.numbers.delete(number);
      this.numberCount--;
    }
  }

  toStored(): StoredOrigins {
    return [...this.series].map(([series, { floor, numbers }]) => [
      series,
      floor,
      [...numbers].filter((number) => number >= floor),
    ]);
  }
}
