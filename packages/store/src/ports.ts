// What the store needs of JetStream. Each operation is tried until it is answered or its scope ends.

/** The store will not take this write, and trying again at once would not help. */
export class StoreRefusal extends Error {
  override readonly name = "StoreRefusal";
}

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
  /** The revision to begin at. */
  readonly from?: number;
  /** Fetch no values. */
  readonly keysOnly?: boolean;
  readonly onEntry: (entry: Entry) => void;
  /** Hears of a key that somebody removed with NATS's own tools. `onEntry` never sees a marker. */
  readonly onRemoval?: ((key: string) => void) | undefined;
}

/** Entries in the order written, each under a key. */
export interface Stream {
  readonly name: string;
  /** The key's last entry. */
  get(key: string, expectedBytes?: number): Promise<Entry | undefined>;
  /** The first entry, or a bucket's marker, at or after a revision. The key may hold wildcards. */
  next(key: string, revision: number): Promise<Entry | undefined>;
  /** Reads what the stream holds now. */
  scan(options: ScanOptions): Promise<void>;
  usage(): Promise<Usage>;
}

/** A stream with one writer at a time, which is only added to and trimmed from the front. */
export interface Log extends Stream {
  /**
   * Adds an entry as the next after `lastRevision`. False if the stream does not end there. No two
   * writers may write the same bytes, since those tell whose entry it is after a lost answer.
   */
  append(key: string, value: Buffer, lastRevision: number): Promise<boolean>;
  /** For a revision that has been written. Undefined if its entry is trimmed or lost. */
  at(revision: number): Promise<Entry | undefined>;
  /** Removes the entries before a revision. */
  trim(before: number): Promise<void>;
}

/** A stream of values by key. */
export interface Bucket extends Stream {
  /** Writes if the key is still at `revision` (0: absent or removed). Undefined if another write won. */
  compareAndSet(key: string, value: Buffer, revision: number): Promise<number | undefined>;
  /** Removes one revision and leaves no marker. A newer value of its key is safe from this. */
  erase(revision: number): Promise<void>;
  /** Some may have only a marker, for which `get` finds nothing. */
  keys(pattern: string): Promise<string[]>;
  /** Hands over each entry, with no value, then each later write. It sees markers, but no erasures. */
  follow(onEntry: (entry: Entry) => void, onRemoval: (key: string) => void): Follower;
}

export interface Follower {
  /** Hands over every entry again. */
  restart(): void;
}

/** What an account allows streams that have a given number of replicas, in bytes of one replica. */
export interface Allowance {
  readonly bytesMax: number;
  readonly streamBytesMax: number;
  /** Other people's streams count. */
  readonly usedBytes: number;
}

export interface Capacity {
  ofAccount(replicas: number): Promise<Allowance>;
  /** Whether `totalBytes`, of which `usedBytes` are there, would fit. Undefined if nobody can tell. */
  hasSpaceFor(usedBytes: number, totalBytes: number): Promise<boolean | undefined>;
}

/** A log that is created when it is first needed. Until then, `log` must not be used. */
export interface OptionalLog {
  readonly log: Log;
  /** Undefined if it does not exist. */
  bytes(): Promise<number | undefined>;
  /** Rejects with a StoreRefusal if NATS allows no such stream. */
  create(): Promise<void>;
}

export interface Storage {
  /** One for each partition. */
  readonly journals: readonly Log[];
  readonly retained: Bucket;
  readonly groups: Bucket;
  readonly registry: OptionalLog;
  readonly capacity: Capacity;
}
