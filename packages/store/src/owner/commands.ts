// What each command does: it gives entries, and a result.
import { DONE, NEW_INBOX, Status, type Command, type InboxName, type Result } from "@dunlin/wire";
import type { Journal } from "../log/journal.ts";
import type { Inbox } from "../state/inbox.ts";
import type { PartitionState } from "../state/state.ts";

export const STALE: Result = { ...DONE, status: Status.Stale };
export const REFUSED: Result = { ...DONE, status: Status.Refused };

type Named<Name> = Extract<Command, { name: Name }>;

export function findInbox(state: PartitionState, name: InboxName): Inbox | undefined {
  return typeof name === "number" ? state.inboxes.get(name) : state.groups.get(name)?.inbox;
}

/** With no room, it refuses only what is new, so that clients can still return and empty their inboxes. */
export function runCommand(journal: Journal, command: Command, hasRoom: boolean): Result {
  switch (command.name) {
    case "saveSession":
      return saveSession(journal, command, hasRoom);
    case "saveGroup":
      return saveGroup(journal, command);
    case "saveSubscription":
      return saveSubscription(journal, command, hasRoom);
    case "keepCopy":
      return hasRoom ? keepCopy(journal, command) : REFUSED;
    case "forgetMissed": {
      const inbox = journal.state.inboxes.get(command.inbox);
      if (inbox === undefined) return STALE;
      const count = Math.max(inbox.missedCount - command.count, 0);
      journal.change({ kind: "missed", inbox: inbox.number, count });
      return DONE;
    }
    case "noteDrops": {
      const { sessions, groups } = journal.state;
      const inbox = (sessions.get(command.key) ?? groups.get(command.key))?.inbox;
      if (inbox === undefined) return STALE;
      journal.change({ kind: "drops", inbox: inbox.number, added: command.drops });
      return DONE;
    }
    case "assign": {
      const { inbox, index, assignee } = command;
      if (journal.state.inboxes.get(inbox)?.find(index) === undefined) return STALE;
      journal.change({ kind: "assignee", inbox, index, assignee });
      return DONE;
    }
    case "locate": {
      const inbox = findInbox(journal.state, command.inbox);
      return inbox ? { ...DONE, revision: inbox.number, count: inbox.endIndex } : STALE;
    }
  }
}

/** Its result has the new revision, and how many messages were lost with an inbox that ended. */
function saveSession(journal: Journal, command: Named<"saveSession">, hasRoom: boolean): Result {
  const { key, record } = command;
  const session = journal.state.sessions.get(key);
  if ((session?.revision ?? 0) !== command.revision) return STALE;
  if (session === undefined && record?.state !== undefined && !hasRoom) return REFUSED;
  const revision = journal.state.revision + 1;
  const isKept = record?.state !== undefined && record.state.inbox === session?.inbox?.number;
  if (record?.state !== undefined && !isKept) {
    if (record.state.inbox !== NEW_INBOX) return STALE;
    record.state.inbox = revision;
  }
  const count = isKept ? 0 : (session?.inbox?.count ?? 0);
  journal.change({ kind: "session", key, revision, record });
  return { status: Status.Done, revision, count };
}

/** Its result is like that of `saveSession`. */
function saveGroup(journal: Journal, command: Named<"saveGroup">): Result {
  const { key, record } = command;
  const group = journal.state.groups.get(key);
  if ((group?.revision ?? 0) !== command.revision) return STALE;
  const revision = journal.state.revision + 1;
  if (record !== null) record.inbox = group?.record.inbox ?? revision;
  const count = record === null ? (group?.inbox!.count ?? 0) : 0;
  journal.change({ kind: "group", key, revision, record });
  return { status: Status.Done, revision, count };
}

function saveSubscription(
  journal: Journal,
  { inbox, text, record }: Named<"saveSubscription">,
  hasRoom: boolean,
): Result {
  const session = journal.state.sessionOf(inbox);
  if (session === undefined) return STALE;
  if (record !== null && !hasRoom && !session.subscriptions?.has(text)) return REFUSED;
  journal.change({
    kind: "subscription",
    inbox,
    revision: journal.state.revision + 1,
    text,
    record,
  });
  return DONE;
}

function keepCopy(journal: Journal, { inbox, packetId, message }: Named<"keepCopy">): Result {
  if (journal.state.sessionOf(inbox) === undefined) return STALE;
  const slot = journal.state.table.freeSlot();
  journal.entries.message(slot, Buffer.from(message, "base64"));
  journal.change({ kind: "copy", inbox, packetId, slot });
  return DONE;
}
