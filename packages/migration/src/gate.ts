// Release 0.1 refuses a roster of a newer format. So replacing its roster is the point of no return:
// until then nothing that it stored is changed, and from then on it cannot run.
import { EMPTY_ROSTER, membersOf, readRoster, type LeaseConnection } from "@dunlin/cluster";
import { StartupError, type Scope } from "@dunlin/runtime";
import { encodeRecord, type Bucket, type Entry } from "@dunlin/store";
import { keys, type MemberId } from "@dunlin/wire";
import { OLD_STREAMS } from "./format-1/names.ts";
import { decodeRecord, isFormat1, oldRoster } from "./format-1/records.ts";
import { findOldStore, isCommitted } from "./old-store.ts";
import { RestoreMark } from "./restore-mark.ts";
import { checkRoom } from "./room.ts";

const LOOKS_EACH_TERM = 16;
const DEAD_LEASE = Buffer.from(JSON.stringify({ v: 1, isAlive: false, renewals: 0 }));

/** A NATS server that the caller has just started, so that no earlier process can be using it. */
export interface OwnServer {
  /** The server itself knows of no limit. */
  readonly diskFreeBytes: number;
}

export interface GateOptions {
  readonly leaseMs: number;
  readonly ownServer?: OwnServer | undefined;
}

/** Resolves once no process of release 0.1 can be using the store. */
export async function passGate(
  connection: LeaseConnection,
  scope: Scope,
  options: GateOptions,
): Promise<void> {
  const { members } = connection;
  await new RestoreMark(members).checkUnset();
  for (;;) {
    const roster = await members.get(keys.roster);
    // A restored backup of 0.1 has no roster, and the first member to join writes one.
    if (roster === undefined) return checkStore(connection, options);
    if (!isFormat1(roster.value)) return;
    const leases = await watchLeases(members, oldMembersOf(roster), scope, options);
    if ((await members.get(keys.roster))?.revision !== roster.revision) continue;
    await checkStore(connection, options);
    // A frozen process must find its lease gone when it wakes.
    for (const [key, revision] of leases) {
      if (!(await members.compareAndSet(key, DEAD_LEASE, revision)))
        checkNotRenewed(await members.get(key), revision);
    }
    if (await replaceRoster(members, roster.revision)) await eraseOldLeases(members);
  }
}

/** Ours have a bucket of their own. A renewal names its lease's revision, and so still fails. */
async function eraseOldLeases(members: Bucket): Promise<void> {
  for (const key of await members.keys(keys.lease("*"))) {
    const lease = await members.get(key);
    if (lease !== undefined) await members.erase(lease.revision);
  }
}

/** Whether any edge or matcher of any release is using the store, or died without leaving it. */
export async function hasMembers(members: Bucket): Promise<boolean> {
  const roster = await members.get(keys.roster);
  if (roster !== undefined && isFormat1(roster.value)) return oldMembersOf(roster).length > 0;
  return membersOf((await readRoster(members)).roster).length > 0;
}

/** For a store that has no members and is being replaced, so that none takes that for a loss. */
export async function resetRoster(
  members: Bucket,
  { shutsOutOldRelease }: { shutsOutOldRelease: boolean },
): Promise<void> {
  const roster = await members.get(keys.roster);
  if (!shutsOutOldRelease && (roster === undefined || isFormat1(roster.value))) return;
  if (!(await replaceRoster(members, roster?.revision ?? 0)))
    throw new StartupError("Edges or matchers are using this store: stop them first.");
}

/** By key, the revision at which each lease has stayed. */
async function watchLeases(
  members: Bucket,
  ids: MemberId[],
  scope: Scope,
  { leaseMs, ownServer }: GateOptions,
): Promise<Map<string, number>> {
  const leases = new Map<string, number>();
  for (const key of ids.map(keys.lease)) leases.set(key, (await members.get(key))?.revision ?? 0);
  if (leases.size === 0 || ownServer !== undefined) return leases;
  scope.log.info({ members: ids }, "waiting to see whether release 0.1 is still running");
  // Time is counted in looks, so an outage of NATS, which stops renewals too, does not use it up.
  for (let look = 0; look < LOOKS_EACH_TERM; look++) {
    await scope.sleep(leaseMs / LOOKS_EACH_TERM);
    for (const [key, revision] of leases) checkNotRenewed(await members.get(key), revision);
  }
  return leases;
}

/** Another new process may have marked it dead, or erased it. */
function checkNotRenewed(lease: Entry | undefined, revision: number): void {
  if (lease === undefined || lease.revision === revision || lease.value.equals(DEAD_LEASE)) return;
  throw new StartupError(
    "Release 0.1 is still running on this store: stop all of its edges and matchers, then start this release, as docs/upgrading.md describes.",
  );
}

async function checkStore(connection: LeaseConnection, { ownServer }: GateOptions): Promise<void> {
  const { catalog, members } = connection;
  const old = await findOldStore(catalog);
  if (old === undefined) return;
  const storage = await connection.provision();
  if (!(await isCommitted(storage.journals[0])))
    return checkRoom(old, storage, catalog, ownServer?.diskFreeBytes);
  // Somebody removed the roster, which let 0.1 in. The next matcher would delete what it stored.
  const roster = await members.get(keys.roster);
  if (roster === undefined || !isFormat1(roster.value) || !old.sessions?.count) return;
  const names = OLD_STREAMS.map(({ name }) => name).join(", ");
  throw new StartupError(
    `Release 0.1 has stored sessions beside the journals, and the two cannot be merged: restore a backup, or give those sessions up by deleting ${names}.`,
  );
}

async function replaceRoster(members: Bucket, revision: number): Promise<boolean> {
  const empty = encodeRecord("roster", EMPTY_ROSTER);
  return (await members.compareAndSet(keys.roster, empty, revision)) !== undefined;
}

function oldMembersOf({ value }: Entry): MemberId[] {
  const { edges, matchers } = decodeRecord(oldRoster, value, "its roster");
  return [...edges, ...matchers];
}
