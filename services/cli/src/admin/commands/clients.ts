import { Option, type Command } from "commander";
import type { views } from "@dunlin/admin";
import { inTenant, printList, usingApi, withLimit } from "./command.ts";
import { backlogText, historyRows, payloadText } from "./phrases.ts";
import { columns, counted, section, size, time, type Cell } from "./terminal.ts";

interface ListOptions {
  readonly search?: string;
  readonly sort?: "id" | "bytes";
  readonly limit?: number;
}

export function addClientCommands(program: Command): void {
  const clients = program.command("clients").description("List, show or disconnect clients.");
  usingApi<ListOptions>(listing(clients, "List connected clients."), (call) =>
    printList(call, "listClients", { search: call.options.search }, "clients", {
      CLIENT: (each) => each.clientId,
      USER: (each) => each.username,
      ADDRESS: (each) => each.address,
      EDGE: (each) => each.edge,
      MQTT: (each) => each.protocol,
      SESSION: (each) => (each.isPersistent ? "persistent" : "clean"),
      FILTERS: (each) => each.subscriptionCount,
      QUEUED: (each) => size(each.queuedBytes),
      SINCE: (each) => time(each.connectedAtMs),
    }),
  );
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
      {
        CLIENT: (each) => each.clientId,
        "OFFLINE SINCE": (each) => time(each.offlineSinceMs),
        EXPIRES: expiryText,
        INBOX: (each) => backlogText(each.inbox),
      },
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
  const { connection, session, inbox, will, subscriptions, subscriptionCount } = client;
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
    ["Edge", connection.edge],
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
