// What a store holds, what is damaged in it, and whom that affects, in words.
import {
  hasLoss,
  inspect,
  slotsHeldBy,
  type Hole,
  type Inbox,
  type Inspection,
  type PartitionState,
  type ReadableStore,
} from "@dunlin/store";
import { connectorKey, isConnectorGroup } from "@dunlin/wire";
import { counted } from "../commands/terminal.ts";
import { bytesOf } from "./live-store.ts";
import { Progress } from "./progress.ts";

export class Report {
  /** Empty if nothing is damaged. */
  readonly findings: string[] = [];
  hasLoss = false;
  private readonly counts = {
    session: 0,
    group: 0,
    connector: 0,
    "waiting message": 0,
    "retained message": 0,
  };

  /** What can be read. */
  get holdings(): string {
    const all = Object.entries(this.counts)
      .filter(([noun, count]) => noun !== "connector" || count > 0)
      .map(([noun, count]) => counted(count, noun));
    return `${all.slice(0, -1).join(", ")} and ${all.at(-1)}`;
  }

  /** Of what only some stores have. */
  addCounts(counts: Record<string, number>): void {
    Object.assign(this.counts, counts);
  }

  addLoss(finding: string): void {
    this.findings.push(finding);
    this.hasLoss = true;
  }

  add(inspection: Inspection): void {
    const { state, log, holes, lostRetained } = inspection;
    const lost = lostMessagesOf(inspection);
    this.counts.session += state.sessions.size;
    for (const [key, { record }] of state.groups) {
      if (!isConnectorGroup(record)) this.counts.group++;
      // A connector is stored as two groups, which may lie in different partitions.
      else if (key === connectorKey(record.shareName, "out")) this.counts.connector++;
    }
    this.counts["retained message"] += state.retained.byKey.size - lostRetained.length;
    this.counts["waiting message"] += state.table.userCount;
    for (const count of lost.values()) this.counts["waiting message"] -= count;
    this.hasLoss ||= hasLoss(inspection);

    const say = (line: string): void => void this.findings.push(line);
    for (const hole of holes) say(`${log.name}: ${describe(hole)}.`);
    if (holes.length > 0 && lost.size === 0 && inspection.salvage === undefined)
      say("  Nothing needs those any more, so nothing is lost.");
    for (const line of doubtsOf(inspection)) say(`  ${line}`);
    for (const [inbox, count] of lost)
      say(`  The ${nameOf(state, inbox)} has lost ${counted(count, "waiting message")}.`);
    for (const key of lostRetained) {
      const { tenant, topic } = state.retained.byKey.get(key)!;
      say(`The retained message of ${quote(topic)}${of(tenant)} is lost.`);
    }
  }
}

export async function reportOn(store: ReadableStore, verb: string): Promise<Report> {
  const [report, progress] = [new Report(), new Progress(verb, await bytesOf(store))];
  for await (const inspection of inspect(store, progress.add)) report.add(inspection);
  progress.end();
  return report;
}

function lostMessagesOf({ state, lostSlots }: Inspection): Map<Inbox, number> {
  const lost = new Map<Inbox, number>();
  for (const inbox of lostSlots.size > 0 ? state.inboxes.values() : []) {
    for (const slot of slotsHeldBy(state, inbox)) {
      if (lostSlots.has(slot)) lost.set(inbox, (lost.get(inbox) ?? 0) + 1);
    }
  }
  return lost;
}

/** A lost record cannot say what it held, so these are all whom it could have concerned. */
function* doubtsOf({ partition, state, salvage }: Inspection): Generator<string> {
  if (salvage === undefined) return;
  yield `No matcher can load partition ${partition}. What those records changed is lost: any new session, subscription, message or retained value.`;
  for (const [number, sureBefore] of salvage.sureBefore) {
    const inbox = state.inboxes.get(number);
    if (inbox === undefined) continue;
    const repeats = inbox.endIndex - sureBefore;
    const lack = salvage.rebuilt.has(number)
      ? "has lost its earlier subscriptions and messages"
      : "may lack messages or subscriptions";
    const more = repeats > 0 ? `, and may get ${counted(repeats, "later message")} again` : "";
    yield `The ${nameOf(state, inbox)} ${lack}${more}.`;
  }
  if (salvage.orphanCount > 0)
    yield `Sessions or groups whose names are lost had ${counted(salvage.orphanCount, "message")}.`;
}

function describe({ from, through, cause }: Hole): string {
  return from === through
    ? `record ${from} is ${cause}`
    : `records ${from} to ${through} are ${cause}`;
}

function nameOf({ sessions, groups }: PartitionState, { key, isForGroup }: Inbox): string {
  if (!isForGroup) {
    const { tenant, clientId } = sessions.get(key)!.record;
    return `session ${quote(clientId)}${of(tenant)}`;
  }
  const { record } = groups.get(key)!;
  const { tenant, shareName, filter } = record;
  if (isConnectorGroup(record)) return `connector ${quote(shareName)}`;
  return `group ${quote(`$share/${shareName}/${filter}`)}${of(tenant)}`;
}

const quote = (text: string): string => JSON.stringify(text);
const of = (tenant: string): string => ` in tenant ${quote(tenant)}`;
