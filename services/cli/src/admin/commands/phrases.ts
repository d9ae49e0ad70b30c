// How several commands word the same things.
import type { views } from "@dunlin/admin";
import { counted, size, time, type Cell } from "./terminal.ts";

export function backlogText({
  messages,
  bytes,
}: Pick<views.Backlog, "messages" | "bytes">): string {
  if (messages === 0) return "empty";
  return `${counted(messages, "message")}, ${size(bytes)}`;
}

export function payloadText({ payload, encoding, isTruncated }: views.Message): string {
  return `${encoding === "base64" ? "base64:" : ""}${payload}${isTruncated ? "…" : ""}`;
}

export function historyRows({ drops, lastDisconnect }: views.History): Cell[][] {
  const rows = drops.map(({ reason, count, lastAtMs }) => [
    "Dropped",
    `${counted(count, "message")}: ${reason}, last at ${time(lastAtMs)}`,
  ]);
  if (lastDisconnect === undefined) return rows;
  const { reason, cause, atMs } = lastDisconnect;
  return [...rows, ["Last disconnect", `${time(atMs)} ${reason}: ${cause}`]];
}
