import type { views } from "@dunlin/admin";
import { backlogText } from "./phrases.ts";
import { counted, section, size } from "./terminal.ts";

const KINDS: Record<views.Holder["kind"], string> = {
  offline: "offline session",
  connected: "connected session",
  group: "share group",
  connector: "connector",
};

/** The part of `dunlin status` that says what holds the room. */
export function renderStore(store: views.Store): string[] {
  const { bytes, bytesMax, fullness, inboxBytes, retainedBytes, recordBytes } = store;
  const limit = bytesMax === undefined ? "" : ` of ${size(bytesMax)}`;
  const state =
    fullness >= 1
      ? ", and is full: publishes that need it are refused"
      : fullness > 0
        ? `, and is ${Math.floor(fullness * 100)}% full`
        : "";
  return [
    "",
    `The store takes ${size(bytes)}${limit}${state}.`,
    `It holds ${size(inboxBytes)} of waiting messages, ${size(retainedBytes)} of retained messages, and ${size(recordBytes)} of sessions and names.`,
    ...section(store.largestInboxes, {
      "LARGEST INBOX": (each) => each.name,
      TENANT: (each) => each.tenant || undefined,
      OF: (each) => KINDS[each.kind] + (each.isSetAside ? ", set aside" : ""),
      HOLDS: (each) => backlogText(each.backlog),
    }),
    ...section(store.largestTenants, {
      "LARGEST TENANT": (each) => each.name,
      STORED: (each) => size(each.bytes),
      LIMIT: (each) => (each.bytesMax === undefined ? undefined : size(each.bytesMax)),
    }),
  ];
}

/** A row for each partition that is in trouble or on the move. `--json` has them all. */
export function renderPartitions(partitions: readonly views.Partition[]): string[] {
  if (partitions.length === 0) return [];
  const servingCount = partitions.filter(({ state }) => state === "serving").length;
  const notable = partitions.filter(({ state, heir }) => state !== "serving" || heir !== undefined);
  return [
    "",
    `Serving: ${servingCount} of ${counted(partitions.length, "partition")}.`,
    ...section(notable, {
      PARTITION: (each) => each.number,
      STATE: (each) => each.state,
      OWNER: (each) => each.ownerName,
      "MOVING TO": (each) => each.heirName,
      CAUSE: (each) => each.cause,
    }),
  ];
}
