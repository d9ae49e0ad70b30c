import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { StartupError } from "./startup-error.ts";

// Node's default of 511 overflows in a reconnect storm. The kernel caps this at its own limit.
const backlog = 65_535;

/** Has a server take a port's connections. A worker's takes those that its parent accepts. */
export type Listen = typeof listen;

/** Binds `server` and returns its port. `settingName` is the port's setting, such as "http-port". */
export async function listen(
  server: Server,
  host: string,
  port: number,
  settingName: string,
): Promise<number> {
  try {
    await once(server.listen({ host, port, backlog }), "listening");
  } catch (cause) {
    const flag = `--${settingName}`;
    throw new StartupError(explain(cause as NodeJS.ErrnoException, host, port, flag), { cause });
  }
  return (server.address() as AddressInfo).port;
}

function explain(error: NodeJS.ErrnoException, host: string, port: number, flag: string): string {
  switch (error.code) {
    case "EADDRINUSE":
      return `Port ${port} on ${host} is already in use: stop what is using it, or choose another with ${flag}.`;
    case "EACCES":
      return `This user may not listen on port ${port}: choose one above 1023 with ${flag}.`;
    case "EADDRNOTAVAIL":
    case "EAFNOSUPPORT":
    case "EAI_AGAIN":
    case "ENOTFOUND":
      return `${host} is not an address of this machine: choose another with --host.`;
    default:
      return `Cannot listen on port ${port} of ${host} (${error.code}): check --host and ${flag}.`;
  }
}
