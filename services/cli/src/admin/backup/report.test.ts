import { expect, test } from "vitest";
import { connectorGroup, keys } from "@dunlin/wire";
import {
  emptyStore,
  inspectAll,
  newScope,
  openJournal,
} from "../../../../../packages/store/src/backup/memory-store.testing.ts";
import { groupOf } from "../../../../../packages/store/src/owner/edge.testing.ts";
import { Report } from "./report.ts";

const WORKERS = { tenant: "acme", shareName: "workers", filter: "out" };

test.for([
  [[WORKERS], "0 sessions, 1 group, 0 waiting messages and 0 retained messages"],
  [
    [WORKERS, connectorGroup("backend", "out"), connectorGroup("backend", "set-aside")],
    "0 sessions, 1 group, 1 connector, 0 waiting messages and 0 retained messages",
  ],
] as const)("a connector counts once, and not as a group: %#", async ([groups, holdings]) => {
  const [scope, store] = [newScope(), emptyStore(groups.length)];
  for (const [partition, group] of groups.entries()) {
    const journal = await openJournal(scope, store.journals[partition]!);
    const key = keys.group(group.tenant, group.shareName, group.filter);
    const record = { ...groupOf(group.shareName), ...group, inbox: 1 };
    journal.change({ kind: "group", key, revision: 1, record });
    await journal.flushed();
  }
  scope.end();

  const report = new Report();
  for (const inspection of await inspectAll(store)) report.add(inspection);
  expect(report.holdings).toBe(holdings);
});
