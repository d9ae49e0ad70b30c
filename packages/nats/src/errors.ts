import type { ApiError } from "@nats-io/jetstream";

export class JetStreamError extends Error {
  readonly code: number;
  /** As in HTTP. */
  readonly status: number;

  constructor({ err_code, code, description }: ApiError) {
    super(description);
    [this.code, this.status] = [err_code, code];
  }
}

// JetStream's error numbers, from the server's errors.json.
export const codes = {
  conflict: [10071, 10164],
  noMessage: [10037],
  nothingToDelete: [10037, 10043, 10057],
  noStream: [10059],
  noPeers: [10005],
  noJetStreamForAccount: [10039],
  notClustered: [10074],
  needsMaxBytes: [10113],
  maxBytesTooLarge: [10122],
  /** Among other things, the answer to a new consumer while its stream's servers are down. */
  noServerAvailable: [10023],
  noTier: [10120],
  tooManyStreams: [10027],
  tooManyConsumers: [10026],
  subjectsOverlap: [10065],
  nameInUse: [10013, 10058],
  /** A configuration that is invalid, or a purge that the stream's own forbids. */
  forbidden: [10052, 10110],
  outOfResources: [10002, 10023, 10028, 10047, 10054],
  writeFailed: [10077],
};

export function hasCode(error: unknown, among: readonly number[]): error is JetStreamError {
  return error instanceof JetStreamError && among.includes(error.code);
}

/** The server passes on the operating system's words, under the number of whatever it was doing. */
export function isDiskFull(description: string): boolean {
  return /no space left|disk quota exceeded/i.test(description);
}

export function isRefusal(error: unknown): boolean {
  if (error instanceof JetStreamError && isDiskFull(error.message)) return true;
  if (hasCode(error, codes.writeFailed)) return /maximum|too large/.test(error.message);
  return hasCode(error, codes.outOfResources);
}
