import { createInterface } from "node:readline";
import { deferred, StartupError } from "@dunlin/runtime";
import { announce } from "../announce.ts";
import type { Context } from "../context.ts";
import { supervise } from "../processes/supervise.ts";

export interface ServerFiles {
  readonly binary: string;
  readonly config: string;
  readonly folder: string;
  readonly lockFd: number;
}

const anyPort = -1;
const stopMsMax = 10_000;

/** Keeps a nats-server running until the process stops. Resolves to its port, which stays. */
export function runServer(files: ServerFiles, context: Context): Promise<number> {
  const { lifecycle, log } = context;
  let port = anyPort;
  let wasReady = false;
  let lastWords = "it gave no reason";
  const ready = deferred<number>();

  function onLine(line: string, natsPid: number | undefined): void {
    const [, tag, text = line] = /^\[\d+\] \[(\w{3})\] (.*)/.exec(line) ?? [];
    lastWords = text;
    const level = tag === "INF" ? "debug" : "warn";
    log[level]({ natsPid, text }, "nats-server");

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
      lockFd: files.lockFd,
    }),
    onSpawn(child) {
      child.stdout.resume();
      createInterface(child.stderr).on("line", (line) => onLine(line, child.pid));
    },
    onExit: () =>
      wasReady
        ? undefined
        : new StartupError(
            `The embedded nats-server could not start in ${files.folder} (${lastWords}).`,
          ),
  });
  lifecycle.onStop(stop);
  return lifecycle.until(ready.promise);
}
