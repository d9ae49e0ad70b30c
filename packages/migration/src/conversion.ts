import type { Scope } from "@dunlin/runtime";
import { decodeRetained, type Entry } from "@dunlin/store";
import { partitionOf } from "@dunlin/topic";
import { FormatError, keys, randomId, type Assignee, type SessionRecord } from "@dunlin/wire";
import type { Draft } from "./draft.ts";
import { decodeBatch } from "./format-1/batch.ts";
import { oldKeys } from "./format-1/names.ts";
import {
  decodeRecord,
  NO_PROGRESS,
  oldGroup,
  oldSession,
  oldSubscription,
  type OldAssignee,
  type OldGroup,
  type OldSession,
} from "./format-1/records.ts";
import { InboxConversion } from "./inbox-conversion.ts";
import { nameOf, readBucket, readPages } from "./old-reader.ts";
import type { OldStore } from "./old-store.ts";

const RECORDS_EACH_FLUSH = 10_000;

/** Makes one pass over each old stream, and gives what is live in it to its partition's draft. */
export class Conversion {
  readonly counts = { sessions: 0, subscriptions: 0, groups: 0, retainedTopics: 0, qos0LeftOut: 0 };
  /** Both by the old name of the inbox. */
  private readonly persistent = new Map<string, Entry<OldSession>>();
  private readonly inboxes = new Map<string, InboxConversion>();
  /**
   * A session keeps its revision, since presence events show it and it must go on rising. That is
   * also the number of its inbox. Groups take theirs from above this.
   */
  private revision: number;
  /** A number that no inbox has or will have. A request cannot name inbox 0. */
  private readonly noInbox: number;

  constructor(
    private readonly scope: Scope,
    private readonly drafts: readonly Draft[],
    private readonly old: OldStore,
  ) {
    this.noInbox = this.revision = (old.sessions?.lastRevision ?? 0) + 1;
  }

  async run(): Promise<void> {
    for (const draft of this.drafts) draft.startAt(this.revision);
    await this.convertRetained();
    await this.convertSessions();
    await this.convertGroups();
    await this.convertSubscriptions();
    await this.convertInboxes();
  }

  /** The values stay in their bucket. An empty one is a cleared topic. */
  private async convertRetained(): Promise<void> {
    const { revision } = this;
    const topics = await readBucket(this.scope, this.old.retained, ({ key, value }, what) => {
      try {
        const { tenant, message } = decodeRetained(key, value);
        const { topic, size, expiresAtMs, payloadSize } = message;
        return payloadSize === 0 ? undefined : { tenant, topic, revision, size, expiresAtMs };
      } catch (cause) {
        throw new FormatError(`${what} is damaged`, { cause });
      }
    });
    await this.each(topics, ({ key, value }) => this.draftOf(key).retainedTopic(key, value));
    this.counts.retainedTopics = topics.size;
  }

  /** An owner is kept. It is on no roster, so its will and its disconnect event are then published. */
  private async convertSessions(): Promise<void> {
    const sessions = await readBucket(this.scope, this.old.sessions, ({ key, value }, what) =>
      oldKeys.isDiscard(key) ? undefined : decodeRecord(oldSession, value, what),
    );
    await this.each(sessions, (session) => {
      const { key, revision, value } = session;
      const draft = this.draftOf(key);
      draft.session(key, revision, recordOf(session, 0), !isUnsure(value));
      if (value.state === undefined) return;
      const { inbox, progress } = value.state;
      const unsureThrough = value.owner === undefined ? progress.unsureThrough : Infinity;
      const old = { number: revision, progress, unsureThrough };
      this.persistent.set(inbox, session);
      this.inboxes.set(inbox, new InboxConversion(draft, old));
    });
    this.counts.sessions = sessions.size;
  }

  private async convertGroups(): Promise<void> {
    const groups = await readBucket(this.scope, this.old.groups, ({ value }, what) =>
      decodeRecord(oldGroup, value, what),
    );
    await this.each(groups, ({ key, value }) => this.addGroup(key, value));
  }

  private async convertSubscriptions(): Promise<void> {
    const found = await readBucket(this.scope, this.old.subscriptions, ({ value }, what) =>
      decodeRecord(oldSubscription, value, what),
    );
    await this.each(found, ({ key, value: { isRemoved, ...subscription } }) => {
      const session = this.persistent.get(oldKeys.inboxOfSubscription(key));
      if (session === undefined || isRemoved) return;
      this.draftOf(session.key).subscription(session.revision, subscription);
      this.counts.subscriptions++;
      const [{ tenant }, { shareName, filter }] = [session.value, subscription];
      if (shareName === undefined) return;
      // In 0.1 a group could have members and a backlog before it had a record.
      const group = keys.group(tenant, shareName, filter);
      if (this.inboxes.has(oldKeys.groupInbox(group))) return;
      const rest = { cursor: "", series: randomId(this.scope.random), progress: NO_PROGRESS };
      this.addGroup(group, { tenant, shareName, filter, ...rest });
    });
  }

  private async convertInboxes(): Promise<void> {
    const stream = this.old.inboxes;
    for await (const page of readPages(this.scope, stream)) {
      for (const { key, revision, value } of page) {
        if (value !== undefined)
          this.addBatch({ key, revision, value }, nameOf(stream!, revision, key));
      }
      await this.flushed();
    }
    await this.each(this.inboxes, (inbox) => {
      inbox.end();
      this.counts.qos0LeftOut += inbox.leftOutCount;
    });
    await this.each(this.persistent, (session) => {
      const { key, revision, value } = session;
      const { unsureBefore } = this.inboxes.get(value.state!.inbox)!;
      if (isUnsure(value))
        this.draftOf(key).session(key, revision, recordOf(session, unsureBefore), true);
    });
  }

  private addGroup(key: string, { progress, ...group }: OldGroup): void {
    const [draft, number] = [this.draftOf(key), ++this.revision];
    draft.group(key, { ...group, inbox: number });
    const old = { number, progress, unsureThrough: 0, assigneeOf: this.assigneeOf };
    this.inboxes.set(oldKeys.groupInbox(key), new InboxConversion(draft, old));
    this.counts.groups++;
  }

  /** If that member's session has ended, it names no inbox, and the dispatcher counts the drop. */
  private readonly assigneeOf = ({ inbox, subscriptionId, retain }: OldAssignee): Assignee => ({
    session: oldKeys.sessionOfInbox(inbox),
    inbox: this.persistent.get(inbox)?.revision ?? this.noInbox,
    subscriptionId,
    retain,
  });

  /** One whose session or group has ended was only waiting to be deleted. */
  private addBatch({ key, revision, value }: Entry, what: string): void {
    const copiesOf = oldKeys.inboxOfCopies(key);
    if (copiesOf === undefined)
      return this.inboxes.get(key)?.addBatch(revision, decodeBatch(value, what));
    const session = this.persistent.get(copiesOf);
    const copies = session?.value.state!.replay.copies?.filter(([, at]) => at === revision) ?? [];
    const entries = copies.length === 0 ? [] : decodeBatch(value, what);
    for (const [packetId, , offset] of copies) {
      const message = entries[offset]?.message;
      if (message) this.draftOf(session!.key).copy(session!.revision, packetId, message);
    }
  }

  private async each<T>(all: Map<string, T>, write: (value: T) => void): Promise<void> {
    let count = 0;
    for (const value of all.values()) {
      write(value);
      if (++count % RECORDS_EACH_FLUSH === 0) await this.flushed();
    }
  }

  private async flushed(): Promise<void> {
    await Promise.all(this.drafts.map(({ journal }) => journal.flushed()));
  }

  private draftOf(key: string): Draft {
    return this.drafts[partitionOf(key, this.drafts.length)]!;
  }
}

/** Whether its record is final only once its inbox has been read. */
function isUnsure({ owner, state }: OldSession): boolean {
  return state !== undefined && (owner !== undefined || state.progress.unsureThrough > 0);
}

function recordOf({ revision, value }: Entry<OldSession>, unsureBefore: number): SessionRecord {
  if (value.state === undefined) return { ...value, state: undefined };
  const { expirySeconds, progress, received, replay } = value.state;
  const { doneThrough, after, open } = replay;
  const state = {
    inbox: revision,
    expirySeconds,
    sentBefore: progress.index,
    unsureBefore,
    received,
    replay: { doneThrough, after, open },
  };
  return { ...value, state };
}
