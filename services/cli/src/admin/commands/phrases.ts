// How several commands word the same things.
import type { views } from "@dunlin/admin";
import { counted, size, time, type Cell } from "./terminal.ts";

export function backlogText({
  messages,
  bytes,
  missed = 0,
}: Pick<views.Backlog, "messages" | "bytes"> & { missed?: number }): string {
  const held = messages === 0 ? "empty" : `${counted(messages, "message")}, ${size(bytes)}`;
  return missed === 0 ? held : `${held}; ${missed} missed`;
}

export function payloadText({ payload, encoding, isTruncated, isHidden }: views.Message): string {
  if (isHidden) return "(hidden)";
  return `${encoding === "base64" ? "base64:" : ""}${payload}${isTruncated ? "…" : ""}`;
}

export function historyRows({
  drops,
  lastDisconnect,
  refusedFilters = [],
}: views.History): Cell[][] {
  const rows = drops.map(({ reason, count, lastAtMs }) => [
    "Dropped",
    `${counted(count, "message")}: ${reason}, last at ${time(lastAtMs)}`,
  ]);
  for (const { filter, rule, atMs } of refusedFilters)
    rows.push(["Refused filter", `${time(atMs)} ${filter}: ${rule}`]);
  if (lastDisconnect === undefined) return rows;
  const { reason, cause, atMs } = lastDisconnect;
  return [...rows, ["Last disconnect", `${time(atMs)} ${reason}: ${cause}`]];
}
