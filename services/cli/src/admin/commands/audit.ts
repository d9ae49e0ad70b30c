import { InvalidArgumentError, Option, type Command } from "commander";
import { toSeconds } from "@dunlin/access";
import { AUDIT_KINDS, type AuditRecord } from "@dunlin/admin";
import { printList, usingApi, withLimit } from "./command.ts";
import { time } from "./terminal.ts";

interface Options {
  readonly since: number;
  readonly operator?: string;
  readonly kind?: AuditRecord["kind"];
  readonly limit?: number;
}

export function addAuditCommand(program: Command): void {
  const since = new Option("--since <time>", "A time ago, as in 30min or 7d, or a date in UTC.");
  const audit = program
    .command("audit")
    .description("List who changed, published, read payloads or was refused, oldest first.")
    .addOption(since.argParser(momentOf).default(momentOf("24h"), "24h"))
    .option("--operator <name>", "Only this operator's records.")
    .addOption(new Option("--kind <kind>", "Only records of this kind.").choices(AUDIT_KINDS))
    .option("--tenant <name>", "Only this tenant's records.");
  usingApi<Options>(withLimit(audit), (call) => {
    const { since: sinceMs, operator, kind } = call.options;
    const noun = `records since ${time(sinceMs)}`;
    return printList(call, "listAudit", { sinceMs, operator, kind }, noun, {
      TIME: (each) => time(each.atMs),
      OPERATOR: (each) => each.operator,
      FROM: (each) => each.address,
      TENANT: (each) => each.tenant,
      KIND: (each) => each.kind,
      ACTION: (each) => each.action,
      OUTCOME: ({ outcome, count }) => (count === 1 ? outcome : `${outcome}, ${count} times`),
      DETAILS: ({ details }) => detailsText(details),
    });
  });
}

function momentOf(text: string): number {
  const isDate = /^\d{4}-\d\d-\d\d(T|$)/.test(text);
  // `Date.parse` would take a time of day with no zone as local.
  const zone = /T[\d:.]+$/.test(text) ? "Z" : "";
  const atMs = isDate ? Date.parse(text + zone) : Date.now() - toSeconds(text) * 1000;
  if (!Number.isNaN(atMs)) return Math.max(Math.floor(atMs), 0);
  throw new InvalidArgumentError("It must be like 30min, 7d, 2026-05-04 or 2026-05-04T10:15");
}

/** Quoted, so that a client's text cannot pass for another field. */
function detailsText(details: AuditRecord["details"]): string | undefined {
  const pairs = Object.entries(details).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return pairs.join(" ") || undefined;
}
