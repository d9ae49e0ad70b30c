/** Something that has messages for a client, and gives them one at a time. */
export interface Source {
  /** Returns whether it did anything. */
  sendNext(nowMs: number): boolean;
  /** Called every second, so that a client that takes nothing is not shown as owed what has expired. */
  dropExpired?(nowMs: number): void;
  onClosed?(): void;
}

/** Stores a persistent session's state. */
export interface Checkpointer {
  /** Resolves when the state as it is now, or a later one, is on disk. */
  save(): Promise<void>;
  saveSoon(): void;
}
