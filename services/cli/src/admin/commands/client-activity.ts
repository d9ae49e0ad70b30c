// The commands that answer "who is doing this?".
import { Option, type Command } from "commander";
import { CLIENT_MEASURES } from "@dunlin/admin";
import { inTenant, printItems, usingApi, wholeNumber } from "./command.ts";
import { size, time } from "./terminal.ts";

export function addTopCommand(clients: Command): void {
  const by = new Option("--by <measure>", "Messages and bytes are those that the client has sent.");
  const top = inTenant(clients, "top", "List the clients that have done the most.")
    .addOption(by.choices(CLIENT_MEASURES).default("messages"))
    .option("--limit <count>", "List at most this many, up to 100.", wholeNumber, 20);
  usingApi<{ by: (typeof CLIENT_MEASURES)[number]; limit: number }>(top, async (call) => {
    const { by, limit } = call.options;
    const { items } = await call.api.call("topClients", { tenant: call.tenant, by, limit });
    await printItems(call, items, `clients with any ${by === "delivered" ? "deliveries" : by}`, {
      CLIENT: (each) => each.clientId,
      STATE: (each) => (each.isConnected ? "connected" : "offline"),
      PUBLISHED: ({ counters }) => counters.messagesReceived,
      "BYTES IN": ({ counters }) => size(counters.bytesReceived),
      DELIVERED: ({ counters }) => counters.messagesSent,
      "BYTES OUT": ({ counters }) => size(counters.bytesSent),
      DROPS: ({ counters }) => counters.drops,
      RECONNECTS: ({ counters }) => counters.reconnects,
    });
  });
}

export function addRefusedCommand(clients: Command): void {
  const refused = clients
    .command("refused")
    .description("List the connects that were refused lately, newest first, and why.")
    .option("--tenant <name>", "Only this tenant's, and those of no known tenant.")
    .option("--search <text>", "Only client ids that contain this.")
    .option("--limit <count>", "List at most this many, up to 1000.", wholeNumber, 100);
  usingApi<{ search?: string; limit: number }>(refused, async (call) => {
    const { search, limit } = call.options;
    const { items } = await call.api.call("recentRefusals", { tenant: call.tenant, search, limit });
    await printItems(call, items, "refused connects", {
      LAST: (each) => time(each.atMs),
      TIMES: (each) => each.count,
      TENANT: (each) => each.tenant,
      CLIENT: (each) => each.clientId || undefined,
      USER: (each) => each.username,
      ADDRESS: (each) => each.address,
      EDGE: (each) => each.edgeName,
      REASON: ({ reason, cause }) => `${reason}: ${cause}`,
    });
  });
}
