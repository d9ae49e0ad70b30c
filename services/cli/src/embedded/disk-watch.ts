import { describeSystemError } from "@dunlin/access";
import { warningEvery } from "@dunlin/telemetry";
import type { Context } from "../context.ts";
import { Ballast } from "./ballast.ts";

const POLL_MS = 250;
const WARNING_INTERVAL_MS = 60_000;
/** Names the data folder to the matchers, which inherit it. It is no setting, so it lacks their prefix. */
const FOLDER_VARIABLE = "EMBEDDED_NATS_OF_DUNLIN";

/** What the watch needs of the embedded server. */
export interface Watched {
  /** It has met a full disk, and will store nothing more until it is restarted. */
  readonly isStuck: boolean;
  restart(): void;
}

/** Takes the folder's ballast. Call it before anything else is written there. */
export function takeBallast(folder: string): Ballast {
  const ballast = new Ballast(folder);
  ballast.makeRoomToStart();
  process.env[FOLDER_VARIABLE] = folder;
  return ballast;
}

/** Until the process stops, trades ballast for room, and restarts a stuck server once it has some. */
export function watchDisk(ballast: Ballast, server: Watched, { lifecycle, log }: Context): void {
  const warn = warningEvery(WARNING_INTERVAL_MS, log);
  let wasSpent = false;

  function look(): void {
    ballast.adjust();
    const { isSpent } = ballast;
    if (isSpent && !wasSpent)
      log.warn("the data folder's disk is full, so messages that need it are refused");
    else if (wasSpent && !isSpent) log.info("the data folder's disk has room again");
    wasSpent = isSpent;
    if (server.isStuck && ballast.hasRoom) server.restart();
  }

  const timer = setInterval(() => {
    try {
      look();
    } catch (error) {
      warn({ cause: describeSystemError(error) }, "the data folder's disk cannot be watched");
    }
  }, POLL_MS);
  lifecycle.onStop(() => Promise.resolve(clearInterval(timer)));
}

/** For a matcher: whether the embedded server, if it uses one, is down to the room of its ballast. */
export function isDiskLow(): boolean {
  const folder = process.env[FOLDER_VARIABLE];
  try {
    return folder !== undefined && new Ballast(folder).isSpent;
  } catch {
    return false; // the watch reports it
  }
}
