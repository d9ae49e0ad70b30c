// Every NATS name. They are the contract between releases that run side by side, and with the store.
import { hash } from "node:crypto";
import type { Random } from "@dunlin/runtime";

export type MemberId = string;
export const MEMBER_ID_LENGTH = 12;

export function randomId(random: Random): string {
  return random.hex(MEMBER_ID_LENGTH / 2);
}

// A client's text may hold ".", "*" or spaces, and a subject over 4 KB drops the NATS connection.
// 22 characters keep 132 bits of the hash.
function token(...texts: string[]): string {
  return hash("sha256", JSON.stringify(texts), "base64url").slice(0, 22);
}

export const subjects = {
  link: (member: MemberId) => `dunlin.v1.link.${member}`,
  echo: (member: MemberId) => `dunlin.v1.echo.${member}`,
  rosterChanged: "dunlin.v1.roster",
  pauseWrites: "dunlin.v1.pause",
  tlsSessions: "dunlin.v1.tls",
} as const;

/** A leaf node passes on neither `$JS.API` nor `$KV`, except under the name of a domain. */
export function apiPrefix(domain: string | undefined): string {
  return domain === undefined ? "$JS.API" : `$JS.${domain}.API`;
}

/** What goes before a key, in the subject that writes to it. */
export function writePrefix({ prefix, kind }: StreamName, domain: string | undefined): string {
  return kind === "bucket" && domain !== undefined ? `${apiPrefix(domain)}.${prefix}` : prefix;
}

export interface StreamName {
  readonly name: string;
  /** A key's subject is this prefix and the key. */
  readonly prefix: string;
  /** A KV bucket is read for the newest value of each key; a log, for them all. */
  readonly kind: "bucket" | "log";
}

export function bucket(name: string): StreamName {
  return { name: `KV_dunlin_${name}`, prefix: `$KV.dunlin_${name}.`, kind: "bucket" };
}

export const streams = {
  members: bucket("members"),
  retained: bucket("retained"),
  groups: bucket("groups"),
  /** Made when the first record is due, and no part of a backup. */
  audit: { name: "dunlin_audit", prefix: "dunlin.v1.audit.", kind: "log" },
} as const satisfies Record<string, StreamName>;

/** Apart from the store, since nothing in it need outlast a restart of NATS. */
export const LEASES = bucket("leases");

/** Devices and bans. It is created with the first of them. */
export const REGISTRY: StreamName = {
  name: "dunlin_registry",
  prefix: "dunlin.v1.registry.",
  kind: "log",
};

export const PARTITIONS_MAX = 64;

export function journalStream(partition: number): StreamName {
  const name = `dunlin_journal_${partition}`;
  return { name, prefix: `dunlin.v1.journal.${partition}.`, kind: "log" };
}

/** An empty stream that exists for a moment, to learn whether the store has room. */
export const CAPACITY_PROBE = "dunlin_capacity_probe";

export const keys = {
  roster: "roster",
  restore: "restore",
  journalEnd: (partition: number | "*") => `end.${partition}`,
  lease: (member: MemberId) => `lease.${member}`,
  retained: (tenant: string, topic: string) => token(tenant, topic),
  session: (tenant: string, clientId: string) => token(tenant, clientId),
  group: (tenant: string, shareName: string, filter: string) => token(tenant, shareName, filter),
} as const;
