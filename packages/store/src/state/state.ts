import type { Identity } from "@dunlin/access";
import {
  sumDrops,
  type Drop,
  type GroupRecord,
  type MemberId,
  type Origin,
  type Overflow,
  type SessionRecord,
  type SubscriptionRecord,
} from "@dunlin/wire";
import { encodeRecord } from "../records.ts";
import { Accounts } from "./accounts.ts";
import type { UnannouncedRoute } from "./entries.ts";
import { Inbox } from "./inbox.ts";
import { MessageTable } from "./message-table.ts";
import { RetainedTopics } from "./retained-topics.ts";
import { SeenOrigins, type StoredOrigins } from "./seen-origins.ts";
import { Unwritten } from "./unwritten.ts";

/** What a subscription or a retained topic takes in a snapshot, besides its names. */
const SMALL_RECORD_BYTES = 220;
const DROP_BYTES = 100;
const REMOVAL = Buffer.alloc(0);

export interface Stored<Record> {
  revision: number;
  record: Record;
  /** Of its entry. */
  bytes: number;
  inbox: Inbox | undefined;
}

export interface StoredSession extends Stored<SessionRecord> {
  /** By text. */
  subscriptions: Map<string, SubscriptionRecord> | undefined;
  /** By packet id, the slots of the retained messages that are on their way to it. */
  copies: Map<number, number> | undefined;
  /** The revision of the last change to its routes. */
  routesChangedAt: number;
}

export interface EdgeBatches {
  highest: number;
  /** By number, those that the edge may ask for again. Empty ones are left out. */
  readonly results: Map<number, Buffer>;
}

/** Hears of changes while a partition is served. It must not change the state from within these. */
export interface StateListener {
  onSession(key: string, record: SessionRecord | undefined): void;
  onRetained(key: string): void;
  /** It still has its messages, and its session or group. */
  onInboxEnding(inbox: Inbox): void;
  onUnannounced(): void;
}

/** When an inbox's messages expire, in seconds since the epoch. */
export interface Expiring {
  /** None does before this. */
  due: number;
  latest: number;
  /** None does more than this many seconds before one that is ahead of it. */
  disorder: number;
}

/** All that a partition knows. It does no I/O, and only `applyEntries` changes it. */
export class PartitionState {
  revision = 0;
  readonly sessions = new Map<string, StoredSession>();
  readonly groups = new Map<string, Stored<GroupRecord>>();
  readonly inboxes = new Map<number, Inbox>();
  readonly table = new MessageTable();
  /** The inboxes with a message that expires. */
  readonly expiring = new Map<Inbox, Expiring>();
  readonly accounts = new Accounts();
  readonly retained = new RetainedTopics(this.accounts);
  readonly unwritten = { retained: this.retained.unwritten, groups: new Unwritten() };
  readonly edges = new Map<MemberId, EdgeBatches>();
  /** In order of revision. */
  readonly unannounced = new Map<string, UnannouncedRoute>();
  listener: StateListener | undefined;
  private entryBytes = 0;

  /** About what its sessions, subscriptions, groups and retained topics take in a snapshot. */
  get recordBytes(): number {
    const { byKey, nameBytes } = this.retained;
    return this.entryBytes + nameBytes + byKey.size * SMALL_RECORD_BYTES;
  }

  sessionOf(inbox: number): StoredSession | undefined {
    const found = this.inboxes.get(inbox);
    return found && !found.isForGroup ? this.sessions.get(found.key) : undefined;
  }

  ownerOf({ isForGroup, key }: Inbox): Overflow["owner"] {
    if (isForGroup) {
      const { tenant, shareName, filter } = this.groups.get(key)!.record;
      return { tenant, shareName, filter };
    }
    const { tenant, clientId } = this.sessions.get(key)!.record;
    return { tenant, clientId };
  }

  saveSession(key: string, revision: number, record: SessionRecord | null, bytes: number): void {
    let session = this.sessions.get(key);
    if (session?.inbox !== undefined && session.inbox.number !== record?.state?.inbox) {
      this.discard(session, revision);
    }
    this.entryBytes += (record === null ? 0 : bytes) - (session?.bytes ?? 0);
    if (record === null) {
      this.sessions.delete(key);
      return this.listener?.onSession(key, undefined);
    }
    if (session === undefined) {
      const rest = {
        inbox: undefined,
        subscriptions: undefined,
        copies: undefined,
        routesChangedAt: 0,
      };
      this.sessions.set(key, (session = { revision, record, bytes, ...rest }));
    }
    // Publishers' edges judge what to store by the identity in the route.
    if (session.subscriptions && !isSameUser(session.record.identity, record.identity)) {
      for (const each of session.subscriptions.values()) this.noteRoute(session, revision, each);
    }
    [session.revision, session.record, session.bytes] = [revision, record, bytes];
    if (record.state)
      session.inbox ??= this.addInbox(record.state.inbox, key, false, record.tenant);
    if (session.copies) this.keepCopies(session, record.state!.replay.open);
    this.listener?.onSession(key, record);
  }

  saveGroup(key: string, revision: number, record: GroupRecord | null, bytes: number): void {
    const group = this.groups.get(key);
    this.entryBytes += (record === null ? 0 : bytes) - (group?.bytes ?? 0);
    if (record === null) {
      if (group !== undefined) this.removeInbox(group.inbox!);
      this.groups.delete(key);
      return this.unwritten.groups.set(key, revision, REMOVAL);
    }
    const inbox = group?.inbox ?? this.addInbox(record.inbox, key, true, record.tenant);
    this.groups.set(key, { revision, record, bytes, inbox });
    const { tenant, shareName, filter, cursor } = record;
    if (cursor === group?.record.cursor) return;
    const value = encodeRecord("cursor", { tenant, shareName, filter, cursor });
    this.unwritten.groups.set(key, revision, value);
  }

  saveSubscription(
    inbox: number,
    revision: number,
    text: string,
    record: SubscriptionRecord | null,
  ): void {
    const session = this.sessionOf(inbox)!;
    const subscriptions = (session.subscriptions ??= new Map<string, SubscriptionRecord>());
    const previous = subscriptions.get(text);
    if (record === null) subscriptions.delete(text);
    else subscriptions.set(text, record);
    this.entryBytes += bytesOf(record) - bytesOf(previous);
    if (revision === 0 || isSameRoute(previous, record)) return;
    for (const each of [previous, record]) if (each) this.noteRoute(session, revision, each);
  }

  keepCopy(inbox: number, packetId: number, slot: number): void {
    const copies = (this.sessionOf(inbox)!.copies ??= new Map<number, number>());
    this.table.hold(slot);
    if (copies.has(packetId)) this.table.drop(copies.get(packetId)!);
    copies.set(packetId, slot);
  }

  noteOrigin(inbox: Inbox, origin: Origin): void {
    this.entryBytes -= inbox.seen?.bytes ?? 0;
    (inbox.seen ??= new SeenOrigins([])).add(origin);
    this.entryBytes += inbox.seen.bytes;
  }

  restoreOrigins(inbox: Inbox, origins: StoredOrigins): void {
    this.entryBytes -= inbox.seen?.bytes ?? 0;
    inbox.seen = new SeenOrigins(origins);
    this.entryBytes += inbox.seen.bytes;
  }

  /** For each message that expires, in the order of its inbox. */
  noteExpiry(inbox: Inbox, atSeconds: number): void {
    const known = this.expiring.get(inbox);
    if (known === undefined)
      return void this.expiring.set(inbox, { due: atSeconds, latest: atSeconds, disorder: 0 });
    known.due = Math.min(known.due, atSeconds);
    known.latest = Math.max(known.latest, atSeconds);
    known.disorder = Math.max(known.disorder, known.latest - atSeconds);
  }

  addDrops(inbox: Inbox, added: readonly Drop[]): void {
    const drops = sumDrops(inbox.drops, added);
    this.entryBytes += dropBytesOf(drops) - dropBytesOf(inbox.drops);
    inbox.drops = drops;
  }

  retain(key: string, revision: number, value: Buffer): void {
    this.revision = Math.max(this.revision, revision);
    this.retained.retain(key, revision, value);
    this.listener?.onRetained(key);
  }

  noteBatch(edge: MemberId, number: number, floor: number, results: Buffer): void {
    const batches = this.edges.get(edge) ?? { highest: 0, results: new Map<number, Buffer>() };
    this.edges.set(edge, batches);
    batches.highest = number;
    for (const earlier of batches.results.keys()) {
      if (earlier >= floor) break;
      batches.results.delete(earlier);
    }
    if (results.length > 0) batches.results.set(number, results);
  }

  markUnannounced(route: UnannouncedRoute): void {
    const name = `${route.inbox} ${route.text}\0${route.filter}`;
    this.unannounced.delete(name);
    this.unannounced.set(name, route);
    const session = this.sessionOf(route.inbox);
    if (session !== undefined) session.routesChangedAt = route.revision;
    this.listener?.onUnannounced();
  }

  markAnnounced(throughRevision: number): void {
    for (const [name, { revision }] of this.unannounced) {
      if (revision > throughRevision) return;
      this.unannounced.delete(name);
    }
  }

  private noteRoute(session: StoredSession, revision: number, route: SubscriptionRecord): void {
    const { text, filter, shareName } = route;
    const [inbox, { tenant }] = [session.inbox!.number, session.record];
    this.markUnannounced({ revision, inbox, tenant, text, filter, shareName });
  }

  /** Removes all that one incarnation of a session has stored. */
  private discard(session: StoredSession, revision: number): void {
    for (const subscription of session.subscriptions?.values() ?? []) {
      this.entryBytes -= bytesOf(subscription);
      this.noteRoute(session, revision, subscription);
    }
    if (session.copies) this.keepCopies(session, []);
    this.removeInbox(session.inbox!);
    session.inbox = session.subscriptions = undefined;
  }

  private keepCopies(session: StoredSession, open: readonly [number, ...unknown[]][]): void {
    const needed = new Set(open.map(([packetId]) => packetId));
    for (const [packetId, slot] of session.copies!) {
      if (!needed.has(packetId) && session.copies!.delete(packetId)) this.table.drop(slot);
    }
    if (session.copies!.size === 0) session.copies = undefined;
  }

  private addInbox(number: number, key: string, isForGroup: boolean, tenant: string): Inbox {
    this.entryBytes += dropBytesOf(undefined);
    const inbox = new Inbox(number, key, isForGroup, this.accounts.open(tenant), this.table);
    this.inboxes.set(number, inbox);
    return inbox;
  }

  private removeInbox(inbox: Inbox): void {
    this.listener?.onInboxEnding(inbox);
    inbox.clear();
    this.accounts.close(inbox.account);
    this.entryBytes -= (inbox.seen?.bytes ?? 0) + dropBytesOf(inbox.drops);
    this.inboxes.delete(inbox.number);
    this.expiring.delete(inbox);
  }
}

/** What decides which messages a client may receive. Its expiry, for one, does not. */
export function userFields(identity: Identity): Identity {
  const { tenant, username, commonName, policies, isFromPasswordFile } = identity;
  const { thing, certificate, connection: all } = identity;
  const connection = all && { address: all.address, domain: all.domain, isSecure: all.isSecure };
  return {
    tenant,
    username,
    commonName,
    policies,
    isFromPasswordFile,
    thing,
    certificate,
    connection,
  };
}

function isSameUser(a: Identity, b: Identity): boolean {
  return JSON.stringify(userFields(a)) === JSON.stringify(userFields(b));
}

function isSameRoute(a: SubscriptionRecord | undefined, b: SubscriptionRecord | null): boolean {
  const fields = ["filter", "qos", "noLocal", "retainAsPublished", "subscriptionId"] as const;
  return fields.every((field) => a?.[field] === b?.[field]);
}

function bytesOf(subscription: SubscriptionRecord | null | undefined): number {
  return subscription ? SMALL_RECORD_BYTES + 3 * subscription.text.length : 0;
}

/** An inbox's first tally counts from the start, or a thousand that fill up would take the room of others (P9). */
function dropBytesOf(drops: readonly Drop[] | undefined): number {
  return Math.max(drops?.length ?? 0, 1) * DROP_BYTES;
}
