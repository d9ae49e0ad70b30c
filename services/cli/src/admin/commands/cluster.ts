import type { Command } from "commander";
import type { views } from "@dunlin/admin";
import { consoleLink } from "../../addresses.ts";
import { inTenant, printList, usingApi, wholeNumber, withLimit } from "./command.ts";
import { backlogText } from "./phrases.ts";
import { renderPartitions, renderStore } from "./store-status.ts";
import { counted, remark, section, size, table, time } from "./terminal.ts";

const MEMBERS_NAMED_MAX = 5;

export function addClusterCommands(program: Command): void {
  const status = program
    .command("status")
    .description("Show every edge and matcher, and what holds the store's room.");
  usingApi(status, async ({ api, show }) => show(await api.call("status", {}), renderStatus));

  const groups = inTenant(program, "groups", "List share groups, with members and backlogs.");
  usingApi<{ limit?: number }>(withLimit(groups), (call) =>
    printList(call, "listGroups", {}, "share groups", {
      GROUP: (each) => each.shareName,
      FILTER: (each) => each.filter,
      DISPATCHER: (each) => each.dispatcherName,
      STORED: (each) => backlogText(each.backlog),
      QUEUED: (each) => size(each.queuedBytes),
      DROPPED: ({ drops }) => drops.map((it) => `${it.count} ${it.reason}`).join(", ") || undefined,
      OFFLINE: (each) => membersText(each.offlineMembers, each.offlineMemberCount),
      MEMBERS: (each) => membersText(each.members, each.memberCount) ?? "none connected",
    }),
  );

  const rebalance = program
    .command("rebalance")
    .description("Move connections gradually from full edges to emptier ones.")
    .option("--rate <count>", "Clients to disconnect each second.", wholeNumber, 50)
    .option("--dry-run", "Only show how many would be disconnected.");
  usingApi<{ rate: number; dryRun?: true }>(rebalance, async ({ api, options, show }) => {
    const step = async (countMax: number): Promise<views.Move[]> =>
      (await api.call("rebalance", { countMax })).edges;
    const plan = await step(0);
    // A client may come back to the same edge, so a run is held to what was in excess at its start.
    let left = options.dryRun ? 0 : sum(plan.map(({ excess }) => excess));
    if (left > 0) remark(`Disconnecting ${counted(left, "client")}, ${options.rate} a second.`);
    while (left > 0) {
      const moves = await step(Math.min(left, options.rate));
      for (const { edge, disconnected } of moves) {
        const planned = plan.find((each) => each.edge === edge);
        if (planned !== undefined) planned.disconnected += disconnected;
      }
      const count = sum(moves.map(({ disconnected }) => disconnected));
      left = count === 0 ? 0 : left - count;
    }
    await show({ edges: plan }, () =>
      table(plan, {
        EDGE: (each) => each.edgeName,
        HAD: (each) => each.connections,
        EXCESS: (each) => each.excess,
        DISCONNECTED: (each) => each.disconnected,
      }),
    );
  });

  const link = program
    .command("console")
    .description("Print a link that opens the console, signed in.");
  usingApi(link, async ({ api, show }) => {
    // A link that would not work is refused here, with the reason.
    await api.call("status", {});
    const { base, token } = api.target;
    await show({ link: consoleLink(base, token), token }, ({ link }) => [link]);
  });
}

function renderStatus(status: views.Status): string[] {
  const { version, edges, matchers, connectorProcesses = [], silent, store } = status;
  const { figures, drops: dropped } = status.totals;
  const { connections } = figures;
  const { storeState = "serving" } = status;
  const tenant = status.operator?.tenant;
  const totals =
    tenant === undefined
      ? `${counted(matchers.length, "matcher")}, ${counted(connections, "connection")}`
      : `${counted(connections, "connection")} in the tenant ${tenant}`;
  return [
    `Dunlin ${version}: ${counted(edges.length, "edge")}, ${totals}`,
    `Messages: ${figures.messagesReceived} received, ${figures.messagesSent} sent, ${figures.messagesDropped} dropped`,
    ...silent.map(({ name, role }) => `The ${role} ${name} is not answering.`),
    ...(storeState === "serving" ? [] : [`The store is ${storeState}, in whole or in part.`]),
    ...edges.flatMap((each) => failedReloadLines("edge", each)),
    ...connectorProcesses.flatMap((each) => failedReloadLines("connector process", each)),
    ...section(edges, {
      EDGE: (each) => each.name,
      ID: (each) => each.id,
      RELEASE: (each) => each.release,
      CONNECTIONS: (each) => each.figures.connections,
      SUBSCRIPTIONS: (each) => each.figures.subscriptions,
      RECEIVED: (each) => each.figures.messagesReceived,
      SENT: (each) => each.figures.messagesSent,
      MEMORY: ({ memoryBytes }) => memoryBytes && size(memoryBytes),
      SINCE: (each) => time(each.joinedAtMs),
    }),
    ...section(matchers, {
      MATCHER: (each) => each.name,
      ID: (each) => each.id,
      RELEASE: (each) => each.release,
      SHARDS: (each) => each.shards,
      PARTITIONS: (each) => each.partitions,
      FILTERS: (each) => each.filters,
      RETAINED: (each) => each.retainedTopics,
      MEMORY: (each) => size(each.memoryBytes),
      SINCE: (each) => time(each.joinedAtMs),
    }),
    ...section(connectorProcesses, {
      "CONNECTOR PROCESS": (each) => each.name,
      ID: (each) => each.id,
      RELEASE: (each) => each.release,
      MEMORY: (each) => size(each.memoryBytes),
      SINCE: (each) => time(each.joinedAtMs),
      RUNS: (each) => each.connectors.join(", ") || undefined,
    }),
    ...(store ? renderStore(store) : []),
    ...renderPartitions(status.partitions ?? []),
    ...section(dropped, {
      DROPPED: (each) => each.count,
      REASON: (each) => each.reason,
      WHERE: (each) => placesOf(each, edges),
    }),
  ];
}

function placesOf(
  { reason, count }: views.Status["totals"]["drops"][number],
  edges: views.Status["edges"],
): string {
  const places = edges.flatMap(({ name, drops }) =>
    drops.filter((each) => each.reason === reason).map((each) => ({ name, count: each.count })),
  );
  const rest = count - sum(places.map((each) => each.count));
  if (rest > 0) places.push({ name: "edges that are gone", count: rest });
  return places.map((each) => `${each.count} on ${each.name}`).join(", ");
}

function failedReloadLines(
  role: string,
  { name, failedReloads = [] }: Pick<views.Status["edges"][number], "name" | "failedReloads">,
): string[] {
  return failedReloads.map(
    ({ setting, cause, sinceMs }) =>
      `The ${role} ${name} has failed to reload ${setting} since ${time(sinceMs)}, and keeps the last good version. ${cause}`,
  );
}

function membersText(
  members: readonly { clientId: string }[],
  memberCount: number,
): string | undefined {
  const named = members.slice(0, MEMBERS_NAMED_MAX).map(({ clientId }) => clientId);
  const more = memberCount > named.length ? ` and ${memberCount - named.length} more` : "";
  return memberCount === 0 ? undefined : named.join(", ") + more;
}

function sum(counts: readonly number[]): number {
  return counts.reduce((a, b) => a + b, 0);
}
