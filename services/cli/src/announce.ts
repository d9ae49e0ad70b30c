import { LISTENERS, type ListenerPorts } from "@dunlin/edge";
import type { Logger } from "@dunlin/telemetry";
import type { Member } from "./settings/layout.ts";

/** The ports that a process has bound. A matcher has only an admin port. */
export interface Ports extends Readonly<ListenerPorts> {
  readonly adminPort: number;
}

/** The settings that give a process these very ports, also where it had asked for any free one. */
export function toPortSettings(ports: Ports): Member["ports"] {
  const bound = Object.values(LISTENERS).map(
    ({ setting, field }) => [setting, ports[field] ?? 0] as const,
  );
  return { ...Object.fromEntries(bound), "admin-port": ports.adminPort };
}

/** Logs a line that scripts wait for, whatever the log level. */
export function announce(log: Logger, fields: object, message: string): void {
  log.child({}, { level: "info" }).info(fields, message);
}
