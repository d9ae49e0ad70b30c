import type { Context } from "../context.ts";
import { type Program, spawnTied, type TiedChild } from "./tied-child.ts";

export interface Supervised {
  /** For the log. */
  readonly name: string;
  /** How long it may take over SIGTERM before it is killed. */
  readonly stopMsMax: number;
  /** Asked again for each restart. */
  program(): Program;
  onSpawn(child: TiedChild): void;
  /** It ended unasked. Return an error to end this process too, or nothing to restart it. */
  onExit(code: number | null): Error | undefined;
  /** Whether its owner has asked it to end, so as to have it begin again. */
  isRestarting?(): boolean;
}

const restartDelayMsMin = 100;
const restartDelayMsMax = 5000;

/** Keeps a child running until the returned function is called. */
export function supervise(
  { lifecycle, log }: Context,
  supervised: Supervised,
): () => Promise<void> {
  const { name } = supervised;
  /** Unset while no child is running. */
  let running: { child: TiedChild; closed: Promise<unknown> } | undefined;
  let hasRun = false;
  let restart: NodeJS.Timeout | undefined;
  let delayMs = restartDelayMsMin;
  let isStopping = false;

  function launchLater(): void {
    restart = setTimeout(launch, delayMs);
    delayMs = Math.min(delayMs * 2, restartDelayMsMax);
  }

  /** The system may be out of files, processes or memory for a while, and other children are serving. */
  function onNotSpawned(err: unknown): void {
    if (isStopping) return;
    if (!hasRun) return lifecycle.fail(err);
    log.error({ err, delayMs }, `${name} could not be started; trying again`);
    launchLater();
  }

  function launch(): void {
    let child: TiedChild;
    try {
      child = spawnTied(supervised.program());
    } catch (error) {
      return onNotSpawned(error);
    }
    if (child.pid === undefined) child.once("error", onNotSpawned);
    else watch(child);
  }

  function watch(child: TiedChild): void {
    const startedAtMs = performance.now();
    hasRun = true;
    child.on("error", (error) => lifecycle.fail(error));
    running = { child, closed: new Promise((resolve) => child.once("close", resolve)) };
    child.once("close", (code, signal) => {
      running = undefined;
      if (isStopping) return;
      const error = supervised.onExit(code);
      if (error) return lifecycle.fail(error);

      if (performance.now() - startedAtMs > restartDelayMsMax) delayMs = restartDelayMsMin;
      if (!supervised.isRestarting?.())
        log.error({ childPid: child.pid, code, signal, delayMs }, `${name} died; restarting it`);
      launchLater();
    });
    supervised.onSpawn(child);
  }

  launch();
  return async () => {
    isStopping = true;
    clearTimeout(restart);
    if (running === undefined) return;
    const { child, closed } = running;
    child.kill("SIGTERM");
    const patience = setTimeout(() => {
      log.warn({ childPid: child.pid }, `${name} did not stop in time; killing it`);
      child.kill("SIGKILL");
    }, supervised.stopMsMax);
    await closed;
    clearTimeout(patience);
  };
}
