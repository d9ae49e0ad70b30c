import { type ListenerName, LISTENERS } from "@dunlin/edge";
import type { Role, Settings } from "./schema.ts";

export type PortSetting = (typeof LISTENERS)[ListenerName]["setting"] | "admin-port";

/** One edge, matcher or connector process of a local cluster. */
export interface Member {
  readonly role: Role;
  readonly ports: Partial<Pick<Settings, PortSetting>>;
}

/** A plain listener would be a way round a required certificate, so then it must be asked for. */
export function listenersOf(settings: Settings): ListenerName[] {
  const hasTls = settings["tls-cert"] !== undefined;
  const hasPlain = !settings["tls-require-client-cert"];
  return (Object.keys(LISTENERS) as ListenerName[]).filter(
    (name) => settings.listeners?.includes(name) ?? (LISTENERS[name].isTls ? hasTls : hasPlain),
  );
}

/** Each further edge adds one to each port, and the other processes' admin ports follow the edges'. */
export function layOut(settings: Settings): Member[] {
  const shift = (port: number, by: number): number => (port === 0 ? 0 : port + by);
  const clientPorts = listenersOf(settings).map((name) => LISTENERS[name].setting);
  const edges = Array.from({ length: settings.edges }, (_, index): Member => ({
    role: "edge",
    ports: Object.fromEntries(
      [...clientPorts, "admin-port" as const].map((name) => [name, shift(settings[name], index)]),
    ),
  }));
  const matchers = Array.from({ length: settings.matchers }, (_, index): Member => ({
    role: "matcher",
    ports: { "admin-port": shift(settings["admin-port"], settings.edges + index) },
  }));
  const members = [...edges, ...matchers];
  if (settings["connectors-file"] === undefined) return members;
  const ports = { "admin-port": shift(settings["admin-port"], members.length) };
  return [...members, { role: "connector", ports }];
}

/** Whether `dunlin start` runs every role behind one admin port. */
export function isOneBroker(settings: Settings): boolean {
  return settings.edges === 1 && settings.matchers === 1;
}
