import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Readable, Writable } from "node:stream";

export type TiedChild = ChildProcessByStdio<Writable, Readable, Readable>;

export interface Program {
  readonly command: string;
  readonly args: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  /** The data folder's lock, which the child then holds for as long as it lives. */
  readonly lockFd: number | undefined;
  /** For a Node program, which can then be sent messages and connections. */
  readonly hasChannel?: boolean;
}

// The shell forks a keeper and then becomes the program, so the pid and the exit status are the
// program's own. The keeper sleeps on our pipe, which closes however we die, and then kills its
// process group: unlike a pid, that cannot have been given to someone else.
const keeper = `umask 077
exec 9<&0
{ read -r _ <&9; kill -s KILL 0; } >/dev/null 2>&1 &
exec "$@" </dev/null 9<&-`;

/** Starts a child that cannot outlive this process, and whose new files are private. */
export function spawnTied({ command, args, env, lockFd, hasChannel }: Program): TiedChild {
  return spawn("/bin/sh", ["-c", keeper, "dunlin-keeper", command, ...args], {
    env,
    // Its own process group: a terminal's Ctrl-C reaches only us, and we stop things in order.
    detached: true,
    stdio: ["pipe", "pipe", "pipe", lockFd ?? "ignore", hasChannel ? "ipc" : "ignore"],
  }) as TiedChild;
}
