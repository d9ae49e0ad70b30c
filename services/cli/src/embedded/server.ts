import { createInterface } from "node:readline";
import { deferred, StartupError } from "@dunlin/runtime";
import { warningEvery } from "@dunlin/telemetry";
import { announce } from "../announce.ts";
import type { Context } from "../context.ts";
import { supervise } from "../processes/supervise.ts";
import type { TiedChild } from "../processes/tied-child.ts";
import type { Ballast } from "./ballast.ts";
import { watchDisk } from "./disk-watch.ts";

export interface ServerFiles {
  readonly binary: string;
  readonly config: string;
  readonly folder: string;
  readonly lockFd: number;
  readonly ballast: Ballast;
}

const anyPort = -1;
const stopMsMax = 10_000;
/** Go collects sooner as it nears this. Otherwise 2.10 keeps twice the blocks that it has lately read. */
const memoryLimit = "128MiB";
const diskFull = /no space left|disk quota exceeded/i;
/** 2.15 gives up on a stream at its first failed write. Any version may fail to open one. */
const givenUp = /critical write error|error (recreating|restoring)/i;

/** Keeps a nats-server running until the process stops. Resolves to its port, which stays. */
export function runServer(files: ServerFiles, context: Context): Promise<number> {
  const { lifecycle, log } = context;
  let port = anyPort;
  let wasReady = false;
  let lastWords = "it gave no reason";
  let child: TiedChild;
  let state: "well" | "stuck" | "restarting" = "well";
  const warnOfDisk = warningEvery(10_000, log);
  const ready = deferred<number>();

  function onLine(line: string, natsPid: number | undefined): void {
    const [, tag, text = line] = /^\[\d+\] \[(\w{3})\] (.*)/.exec(line) ?? [];
    lastWords = text;
    const level = tag === "INF" ? "debug" : "warn";
    if (!diskFull.test(text)) log[level]({ natsPid, text }, "nats-server");
    else {
      warnOfDisk({ natsPid, text }, "nats-server");
      if (state === "well" && givenUp.test(text)) state = "stuck";
    }

    const listening = /^Listening for client connections on .*:(\d+)$/.exec(text);
    if (listening) port = Number(listening[1]);
    if (text === "Server is ready") {
      announce(log, { natsPid, natsPort: port, dataDir: files.folder }, "nats-server started");
      wasReady = true;
      ready.resolve(port);
    }
  }

  const stop = supervise(context, {
    name: "nats-server",
    stopMsMax,
    program: () => ({
      command: files.binary,
      args: ["--config", files.config, "--store_dir", files.folder, `--port=${port}`],
      env: { GOMEMLIMIT: memoryLimit, ...process.env },
      lockFd: files.lockFd,
    }),
    onSpawn(spawned) {
      [child, state] = [spawned, "well"];
      child.stdout.resume();
      createInterface(child.stderr).on("line", (line) => onLine(line, spawned.pid));
    },
    isRestarting: () => state === "restarting",
    onExit: () =>
      wasReady
        ? undefined
        : new StartupError(
            `The embedded nats-server could not start in ${files.folder} (${lastWords}).`,
          ),
  });
  lifecycle.onStop(stop);
  const watched = {
    get isStuck(): boolean {
      return state === "stuck" && wasReady;
    },
    restart(): void {
      state = "restarting";
      log.warn("nats-server stopped storing when its disk was full; restarting it");
      // Every write that it has answered is synced, and a stuck server may not stop when asked.
      child.kill("SIGKILL");
    },
  };
  watchDisk(files.ballast, watched, context);
  return lifecycle.until(ready.promise);
}
