import { Option, type Command } from "commander";
import { ApiError, type views } from "@dunlin/admin";
import { addRefusedCommand, addTopCommand } from "./client-activity.ts";
import { inTenant, printList, usingApi, withLimit, type Invocation } from "./command.ts";
import { backlogText, historyRows, payloadText } from "./phrases.ts";
import {
  columns,
  counted,
  print,
  remark,
  section,
  size,
  time,
  type Cell,
  type Layout,
} from "./terminal.ts";

const OFFLINE_MATCHES_MAX = 1000;

interface ListOptions {
  readonly search?: string;
  readonly sort?: "id" | "bytes";
  readonly limit?: number;
}

const SESSION_LAYOUT: Layout<views.OfflineSession> = {
  CLIENT: (each) => each.clientId,
  "OFFLINE SINCE": (each) => time(each.offlineSinceMs),
  EXPIRES: expiryText,
  INBOX: (each) => backlogText(each.inbox),
};

export function addClientCommands(program: Command): void {
  const clients = program.command("clients").description("List, rank, show or disconnect clients.");
  const connected = listing(clients, "List connected clients. A search finds offline ones too.");
  usingApi(connected, listClients);
  addTopCommand(clients);
  addRefusedCommand(clients);
  addShow(clients);
  const kick = inTenant(clients, "kick <client-id>", "Disconnect a client. It may connect again.");
  usingApi(kick, async ({ api, tenant, args, show }) => {
    const clientId = args[0]!;
    const answer = await api.call("kickClient", { tenant, clientId });
    await show(answer, () => [`Disconnected ${clientId}.`]);
  });

  const sessions = program.command("sessions").description("List, show or delete sessions.");
  const sort = new Option("--sort <order>", "By client id, or with the largest inbox first.");
  const list = listing(sessions, "List the sessions of offline clients.");
  usingApi<ListOptions>(list.addOption(sort.choices(["id", "bytes"]).default("id")), (call) =>
    printList(
      call,
      "listSessions",
      { search: call.options.search, sort: call.options.sort },
      "offline sessions",
      SESSION_LAYOUT,
    ),
  );
  addShow(sessions);
  const end = inTenant(sessions, "delete <client-id>", "End a session, and discard its inbox.");
  usingApi(end, async ({ api, tenant, args, show }) => {
    const clientId = args[0]!;
    const answer = await api.call("deleteSession", { tenant, clientId });
    await show(answer, () => [`Deleted the session of ${clientId}.`]);
  });
}

/** Whoever searches for a client wants it found, connected or not. */
async function listClients(call: Invocation<ListOptions>): Promise<void> {
  const { search, json, limit = OFFLINE_MATCHES_MAX } = call.options;
  await printList(call, "listClients", { search }, search ? "connected clients" : "clients", {
    CLIENT: (each) => each.clientId,
    USER: (each) => each.username,
    ADDRESS: (each) => each.address,
    EDGE: (each) => each.edgeName,
    MQTT: (each) => each.protocol,
    SESSION: (each) => (each.isPersistent ? "persistent" : "clean"),
    FILTERS: (each) => each.subscriptionCount,
    QUEUED: (each) => size(each.queuedBytes),
    SINCE: (each) => time(each.connectedAtMs),
  });
  if (!search) return;
  const query = { tenant: call.tenant, search, limit: Math.min(limit, OFFLINE_MATCHES_MAX) };
  const offline = await call.api.call("listSessions", query).catch((error: unknown) => {
    // With no matcher, the connected clients are still an answer.
    if (!(error instanceof ApiError)) throw error;
    return void remark(`Offline sessions were not searched. ${error.message}`);
  });
  if (offline === undefined || offline.items.length === 0) return;
  // A program that reads these lines expects each to be a connection.
  if (!json) await print(section(offline.items, SESSION_LAYOUT));
  if (json || offline.next !== undefined)
    remark(`${json ? "Offline" : "More"} sessions match: list them with dunlin sessions --search.`);
}

function listing(parent: Command, description: string): Command {
  const list = withLimit(inTenant(parent, "list", description, true));
  return list.option("--search <text>", "Only client ids that contain this.");
}

function addShow(parent: Command): void {
  const description = "Show a client's connection, subscriptions, inbox, will and drops.";
  const command = inTenant(parent, "show <client-id>", description);
  usingApi(command, async ({ api, tenant, args, show }) =>
    show(await api.call("showClient", { tenant, clientId: args[0]! }), renderClient),
  );
}

function renderClient(client: views.Client): string[] {
  const { connection, session, inbox, will, subscriptions, subscriptionCount, counters } = client;
  const facts: Cell[][] = [
    ["Client", client.clientId],
    ["State", client.state],
    ...(connection ? connectionRows(connection) : []),
    ["Offline since", session && time(session.offlineSinceMs)],
    ["Expires", session && expiryText(session)],
    ["Inbox", inbox && backlogText(inbox)],
    [
      "Will",
      will && `${will.topic} (QoS ${will.qos}, after ${will.delaySeconds} s): ${payloadText(will)}`,
    ],
    [
      "Published",
      `${counted(counters.messagesReceived, "message")}, ${size(counters.bytesReceived)}`,
    ],
    ["Delivered", `${counted(counters.messagesSent, "message")}, ${size(counters.bytesSent)}`],
    ["Reconnects", counters.reconnects],
    ...historyRows(client),
    ["Subscriptions", subscriptionCount],
  ];
  return [
    ...columns(facts.filter(([, value]) => value !== undefined)),
    ...section(subscriptions, {
      FILTER: (each) => each.filter,
      QOS: (each) => each.qos,
      ID: (each) => each.subscriptionId || undefined,
      OPTIONS: (each) =>
        [each.noLocal && "No Local", each.retainAsPublished && "Retain As Published"]
          .filter(Boolean)
          .join(", ") || undefined,
    }),
  ];
}

function connectionRows(connection: views.Connection): Cell[][] {
  return [
    ["Since", time(connection.connectedAtMs)],
    ["Edge", connection.edgeName],
    ["Address", connection.address],
    ["User", connection.username],
    ["Protocol", `MQTT ${connection.protocol}, keep-alive ${connection.keepAliveSeconds} s`],
    ["Session", connection.isPersistent ? "persistent" : "clean"],
    [
      "In flight",
      `${counted(connection.inflightCount, "message")}, ${size(connection.queuedBytes)} behind them`,
    ],
  ];
}

function expiryText({ expiresAtMs }: views.OfflineSession): string {
  return expiresAtMs === undefined ? "never" : time(expiresAtMs);
}
