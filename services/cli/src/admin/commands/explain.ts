import { Option, type Command } from "commander";
import type { views } from "@dunlin/admin";
import { inTenant, usingApi, wholeNumber } from "./command.ts";
import { historyRows } from "./phrases.ts";
import { columns, counted, section, type Cell } from "./terminal.ts";

interface Options {
  readonly client?: string;
  readonly from?: string;
  readonly qos: string;
  readonly size?: number;
  readonly limit: number;
}

const OUTCOMES: Record<views.Recipient["outcome"], string> = {
  delivered: "gets it",
  queued: "offline, kept for it",
  group_member: "if its group chooses it",
  offline: "offline, not kept",
  denied: "denied",
  no_local: "not its own (No Local)",
  dropped: "dropped",
  refused: "refused",
};

const MEMBER_OUTCOMES = { ...OUTCOMES, queued: "offline, waits in the group's inbox" };
const GROUP_OUTCOMES = {
  ...OUTCOMES,
  delivered: "one member gets it",
  queued: "waits in its inbox",
};
const CONNECTOR_OUTCOMES = { ...OUTCOMES, queued: "sends it out" };

export function addExplainCommand(program: Command): void {
  const description = "Show who would get a message, or why a client would not.";
  const command = inTenant(program, "explain <topic>", description)
    .option("--client <id>", "Say what would happen for this client, and why.")
    .option("--from <id>", "The publisher's client id, for its rights and for No Local.")
    .addOption(
      new Option("--qos <qos>", "The message's QoS.").choices(["0", "1", "2"]).default("1"),
    )
    .option("--size <bytes>", "The size of the payload.", wholeNumber)
    .option("--limit <count>", "List at most this many clients.", wholeNumber, 100);
  usingApi<Options>(command, async ({ api, tenant, args, options, show }) => {
    const { client: clientId, from, limit, size: payloadBytes } = options;
    const question = {
      tenant,
      topic: args[0]!,
      clientId,
      from,
      qos: Number(options.qos),
      payloadBytes,
      limit,
    };
    await show(await api.call("explain", question), (answer) => [
      ...(answer.refusal ? [because(answer.refusal.summary, answer.refusal.rule)] : []),
      ...(answer.client ? renderVerdict(answer.client) : renderRecipients(answer)),
    ]);
  });
}

function because(text: string, cause: string | undefined): string {
  return cause === undefined ? text : `${text.replace(/\.$/, "")}: ${cause}`;
}

function renderRecipients(explanation: views.Explanation): string[] {
  const { topic, recipients, recipientCount, groups } = explanation;
  const connectors = section(explanation.connectors, {
    CONNECTOR: (each) => each.name,
    TYPE: (each) => each.type,
    FILTER: (each) => each.filter,
    OUTCOME: ({ outcome, reason }) => because(CONNECTOR_OUTCOMES[outcome], reason),
  });
  if (recipientCount + groups.length === 0)
    return [`No subscription matches ${topic}.`, ...connectors];
  const unlisted = recipientCount - recipients.length;
  return [
    `${topic} matches the subscriptions of ${counted(recipientCount, "client")} and ${counted(groups.length, "share group")}.`,
    ...section(recipients, {
      CLIENT: (each) => each.clientId,
      FILTER: (each) => each.filter,
      QOS: (each) => each.qos,
      EDGE: (each) => each.edgeName,
      OUTCOME: ({ outcome, shareName, rule, reason }) =>
        because((shareName === undefined ? OUTCOMES : MEMBER_OUTCOMES)[outcome], rule ?? reason),
    }),
    ...(unlisted > 0 ? [`… and ${unlisted} more.`] : []),
    ...section(groups, {
      GROUP: (each) => each.shareName,
      FILTER: (each) => each.filter,
      DISPATCHER: (each) => each.dispatcherName,
      OUTCOME: ({ outcome, reason }) => because(GROUP_OUTCOMES[outcome], reason),
    }),
    ...connectors,
  ];
}

function renderVerdict(verdict: views.Verdict): string[] {
  const facts: Cell[][] = [
    ["Filter", verdict.filter],
    ["QoS", verdict.qos],
    ["Edge", verdict.edgeName],
    ["Denied by", verdict.rule],
    ...historyRows(verdict),
  ];
  const rows = columns(facts.filter(([, value]) => value !== undefined));
  return [`${verdict.clientId}: ${verdict.summary}`, ...rows.map((row) => `  ${row}`)];
}
