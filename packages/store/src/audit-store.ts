export const AUDIT_BATCH_BYTES_MAX = 4096;

/** Records of the audit log that were stored together. */
export interface AuditBatch {
  readonly revision: number;
  readonly storedAtMs: number;
  readonly value: Buffer;
}

/**
 * Where the audit log lies. When it is full, the oldest batches go. One key's batches take at most
 * an eighth of it, past which the oldest of those go. Each operation is one attempt, and may reject.
 */
export interface AuditStore {
  /** Call it before the others. It makes the store if that is missing, in proportion to the limit. */
  open(storeBytesMax: number | undefined): Promise<void>;
  /** A batch that is sent again under the same id is stored once. */
  append(key: string, value: Buffer, id: string): Promise<void>;
  /** The first batch at or after a revision. The key may hold wildcards. */
  next(key: string, revision: number): Promise<AuditBatch | undefined>;
  lastRevision(): Promise<number>;
}
