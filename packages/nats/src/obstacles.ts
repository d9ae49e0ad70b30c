// Errors that only an operator can cure. Most can also be seen for a moment, while servers restart
// or processes start side by side, so each has to last for a while before we give up.
import { JetStreamApiError } from "@nats-io/jetstream";
import { StartupError } from "@dunlin/runtime";
import { codes, hasCode } from "./errors.ts";

export const BRIEF_MS = 3000;
/** Longer than an election. */
export const SETTLING_MS = 10_000;
/** Servers that start together have found each other by then. */
export const GATHERING_MS = 20_000;
/** NATS has let go of a dead process's consumers by then. */
export const EXPIRY_MS = 40_000;

export class Obstacle extends StartupError {
  constructor(
    sentence: string,
    readonly patienceMs: number,
  ) {
    super(sentence);
  }
}

/** Follows the failed attempts at one thing. */
export class Patience {
  private sinceMs: number | undefined;

  /** Give it each failure: undefined for one that passes with time. */
  isExhaustedBy(obstacle: Obstacle | undefined): obstacle is Obstacle {
    this.sinceMs = obstacle && (this.sinceMs ?? performance.now());
    return obstacle !== undefined && performance.now() - this.sinceMs! >= obstacle.patienceMs;
  }
}

/** Undefined if the error passes with time. `stream` names what the request was about. */
export function obstacleIn(error: unknown, stream = "a stream"): Obstacle | undefined {
  if (error instanceof Obstacle) return error;
  if (error instanceof Error && hasCode(error.cause, codes.noJetStreamForAccount)) {
    return obstacleIn(error.cause);
  }
  if (!(error instanceof JetStreamApiError)) return undefined;
  const { code, status, message } = error;
  const refusal = (advice: string, patienceMs = BRIEF_MS): Obstacle =>
    new Obstacle(`NATS refuses a request for ${stream} (${message}): ${advice}.`, patienceMs);

  if (codes.noJetStreamForAccount.includes(code)) {
    const sentence =
      "NATS has no JetStream for our account: enable it in the server's configuration.";
    return new Obstacle(sentence, BRIEF_MS);
  }
  if (codes.noStream.includes(code)) {
    const sentence = `NATS no longer has ${stream}: restore a backup, or start again to create it empty.`;
    return new Obstacle(sentence, SETTLING_MS);
  }
  if (codes.noPeers.includes(code)) {
    if (/offline/.test(message)) return undefined;
    return refusal("add servers or storage, or lower store-replicas", GATHERING_MS);
  }
  if (codes.noServerAvailable.includes(code)) return undefined;
  if (codes.outOfResources.includes(code)) {
    return refusal("raise the limits of the account or its servers", SETTLING_MS);
  }
  if (codes.tooManyStreams.includes(code)) return refusal("raise the account's max_streams");
  if (codes.tooManyConsumers.includes(code)) {
    return refusal("raise the account's max_consumers", EXPIRY_MS);
  }
  if (codes.subjectsOverlap.includes(code)) {
    return refusal("narrow the other stream's subjects, or give Dunlin an account of its own");
  }
  if (codes.noTier.includes(code)) return refusal("set store-replicas to a tier of the account");
  if (codes.nameInUse.includes(code)) return undefined;
  // 400 is the server's word that the request itself is at fault.
  if (status !== 400 && !codes.forbidden.includes(code)) return undefined;
  return refusal("check the settings of the stream and the account", SETTLING_MS);
}
