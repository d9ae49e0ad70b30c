// What the store needs of JetStream. Each operation is tried until it is answered or its scope ends.

/** The store will not take this write, and trying again at once would not help. */
export class StoreRefusal extends Error {
  override readonly name = "StoreRefusal";
}

/** Nor would it help later. */
export class TooLarge extends StoreRefusal {}

export interface Entry<Value = Buffer> {
  readonly key: string;
  /** The stream's sequence number: it rises with each write, and is never used again. */
  readonly revision: number;
  readonly value: Value;
}

export interface Usage {
  readonly bytes: number;
  /** Infinity for a stream with no max_bytes. */
  readonly bytesMax: number;
  readonly replicas: number;
  readonly lastRevision: number;
}

export interface ScanOptions {
  readonly key?: string;
  /** The revision to begin at. */
  readonly from?: number;
  /** Fetch no values, only their sizes. */
  readonly sizesOnly?: boolean;
  readonly onEntry: (entry: Entry, bytes: number) => void;
  /** Hears of a key that somebody removed with NATS's own tools. `onEntry` never sees a marker. */
  readonly onRemoval?: ((key: string) => void) | undefined;
  /** Asked now and then, with the last revision read. */
  readonly hasEnough?: (revision: number) => boolean;
}

/** Entries in the order written, each under a key. */
export interface Stream {
  readonly name: string;
  /** By this process, attempts included. */
  readonly writtenBytes: number;
  /** The first entry, or a bucket's marker, at or after a revision. The key may hold wildcards. */
  next(key: string, revision: number): Promise<Entry | undefined>;
  /** Reads what the stream holds now. False if it stopped short because `hasEnough` said so. */
  scan(options: ScanOptions): Promise<boolean>;
  /** Removes one revision and leaves no marker. A newer value of its key is safe from this. */
  erase(revision: number): Promise<void>;
  usage(): Promise<Usage>;
}

/** A stream that keeps all of a key's entries. */
export interface Log extends Stream {
  /** Adds an entry once, however often it is retried. The value is built when its turn comes. */
  append(key: string, bytes: number, build: () => Buffer): Promise<number>;
  /**
   * Removes a key's entries before a revision, so that arriving late it spares newer ones. Resolves
   * with how many, or undefined if an earlier attempt, whose answer was lost, may have removed more.
   */
  purge(key: string, before: number): Promise<number | undefined>;
}

/** A stream that keeps a key's last entry. */
export interface Bucket extends Stream {
  get(key: string, expectedBytes?: number): Promise<Entry | undefined>;
  put(key: string, value: Buffer): Promise<void>;
  /** Writes if the key is still at `revision` (0: absent or removed). Undefined if another write won. */
  compareAndSet(key: string, value: Buffer, revision: number): Promise<number | undefined>;
  /** Some may have only a marker, for which `get` finds nothing. */
  keys(pattern: string): Promise<string[]>;
  /** Hands over each entry, then each later write. It sees markers, but no erasures. */
  follow(onEntry: (entry: Entry) => void, onRemoval?: (key: string) => void): Follower;
}

export interface Follower {
  /** Resolves, with the bucket's last revision at the time, once all earlier writes were seen. */
  caughtUp(): Promise<number>;
  /** Hands over every entry again. */
  restart(): void;
}

export interface Capacity {
  /** How near our account is to refusing every write, from 0 to 1. Other people's streams count. */
  accountFullness(replicas: number, ourBytes: number): Promise<number>;
  /** Whether `totalBytes`, of which `usedBytes` are there, would fit. Undefined if nobody can tell. */
  hasSpaceFor(usedBytes: number, totalBytes: number): Promise<boolean | undefined>;
}

export interface Storage extends Record<
  "retained" | "sessions" | "subscriptions" | "groups",
  Bucket
> {
  readonly inboxes: Log;
  readonly capacity: Capacity;
}
