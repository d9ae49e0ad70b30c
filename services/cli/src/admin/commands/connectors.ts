import type { Command } from "commander";
import { printList, usingApi, withLimit } from "./command.ts";
import { backlogText, payloadText } from "./phrases.ts";
import { counted, time } from "./terminal.ts";

export function addConnectorCommands(program: Command): void {
  const connectors = program
    .command("connectors")
    .description("List connectors, and see to the messages that they have set aside.");
  const list = connectors
    .command("list", { isDefault: true })
    .description("List connectors, with their states, backlogs and last errors.");
  usingApi<{ limit?: number }>(withLimit(list), (call) =>
    printList(call, "listConnectors", {}, "connectors", {
      CONNECTOR: (each) => each.name,
      TYPE: (each) => each.type,
      ADDRESS: (each) => each.address,
      STATE: ({ state, deletedAtMs }) =>
        deletedAtMs === undefined ? state : `${state}, kept until ${time(deletedAtMs)}`,
      PROCESS: (each) => each.processName,
      BACKLOG: ({ backlog }) => backlogText(backlog),
      OLDEST: ({ backlog: { oldestAtMs } }) => oldestAtMs && ageText(Date.now() - oldestAtMs),
      "SET ASIDE": (each) => each.setAside.messages,
      "LAST ERROR": ({ lastError }) => lastError && `${time(lastError.atMs)} ${lastError.message}`,
    }),
  );

  const setAside = connectors
    .command("set-aside <connector>")
    .description("List the messages that the far side has refused.");
  usingApi<{ limit?: number }>(withLimit(setAside), (call) =>
    printList(call, "listSetAside", { connector: call.args[0]! }, "messages set aside", {
      ID: (each) => each.id,
      REFUSED: (each) => time(each.refusedAtMs),
      TENANT: (each) => each.tenant,
      CLIENT: (each) => each.clientId || undefined,
      TOPIC: (each) => each.topic,
      REASON: (each) => each.reason,
      PAYLOAD: payloadText,
    }),
  );

  const actions = [
    ["retry", "retrySetAside", "Send the messages that are set aside again.", "Queued"],
    ["discard", "discardSetAside", "Discard the messages that are set aside.", "Discarded"],
  ] as const;
  for (const [name, endpoint, description, verb] of actions) {
    const command = connectors
      .command(`${name} <connector>`)
      .description(description)
      .option("--id <id>", "Only the message with this id.");
    usingApi<{ id?: string }>(command, async ({ api, args, options, show }) => {
      const answer = await api.call(endpoint, { connector: args[0]!, id: options.id });
      await show(answer, ({ messages }) => [`${verb} ${counted(messages, "message")}.`]);
    });
  }

  const remove = connectors
    .command("delete <connector>")
    .description("Delete a connector that no file lists, with the messages that it still holds.");
  usingApi(remove, async ({ api, args, show }) => {
    const connector = args[0]!;
    await show(await api.call("deleteConnector", { connector }), ({ messages }) => [
      `Deleted ${connector}, with ${counted(messages, "message")}.`,
    ]);
  });
}

function ageText(ms: number): string {
  const seconds = Math.max(Math.round(ms / 1000), 0);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
