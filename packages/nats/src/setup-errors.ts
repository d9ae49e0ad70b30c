// Errors that only an operator can cure. Most can also be seen for a moment, while servers restart
// or processes start side by side, so each has to last for a while before we give up.
import { StartupError, type Clock } from "@dunlin/runtime";
import { codes, JetStreamError } from "./errors.ts";

export const BRIEF_MS = 3000;
/** Longer than an election. */
export const SETTLING_MS = 10_000;
/** Servers that start together have found each other by then. */
export const GATHERING_MS = 20_000;
/** NATS has let go of a dead process's consumers by then. */
const EXPIRY_MS = 40_000;

export class SetupError extends StartupError {
  constructor(
    sentence: string,
    readonly graceMs: number,
  ) {
    super(sentence);
  }
}

/** Times how long the attempts at one thing have met only setup errors. */
export class GracePeriod {
  private sinceMs: number | undefined;

  constructor(private readonly clock: Clock) {}

  /** Give it each failure: undefined for one that passes with time. */
  hasRunOut(error: SetupError | undefined): error is SetupError {
    const nowMs = this.clock.monotonicMs();
    this.sinceMs = error && (this.sinceMs ?? nowMs);
    return error !== undefined && nowMs - this.sinceMs! >= error.graceMs;
  }
}

export function setupErrorInDialling({ message }: Error): SetupError | undefined {
  if (/maximum account active connections/i.test(message)) {
    const sentence = "Our NATS account has all its connections: raise its max_connections.";
    return new SetupError(sentence, EXPIRY_MS);
  }
  if (!/certificate|support 'tls'/i.test(message)) return undefined;
  const cause = message.replace(/\s+/g, " ").trim();
  const advice = "check nats-url, nats-ca and nats-cert";
  return new SetupError(`TLS with NATS fails (${cause}): ${advice}.`, BRIEF_MS);
}

/** Undefined if the error passes with time. `stream` names what the request was about. */
export function setupErrorIn(error: unknown, stream = "a stream"): SetupError | undefined {
  if (error instanceof SetupError) return error;
  if (!(error instanceof JetStreamError)) return undefined;
  const { code, status, message } = error;
  const refusal = (advice: string, graceMs = BRIEF_MS): SetupError =>
    new SetupError(`NATS refuses a request for ${stream} (${message}): ${advice}.`, graceMs);

  if (codes.noJetStreamForAccount.includes(code)) {
    const sentence =
      "NATS has no JetStream for our account: enable it in the server's configuration.";
    return new SetupError(sentence, BRIEF_MS);
  }
  if (codes.noStream.includes(code)) return refusal("restore a backup", SETTLING_MS);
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
