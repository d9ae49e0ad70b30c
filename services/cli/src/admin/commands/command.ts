import { InvalidArgumentError, type Command } from "commander";
import type { ApiClient, Input, ListName, Output } from "@dunlin/admin";
import { addSettingFlags } from "../../settings/flags.ts";
import { readSettings } from "../../settings/load.ts";
import { connectToApi, forTerminal } from "./api-access.ts";
import { exitIfOutputFails, print, remark, table, type Layout } from "./terminal.ts";

/** A table is laid out in memory. JSON lines are printed as they come, and have no such limit. */
const TABLE_ROWS_DEFAULT = 1000;

type ItemOf<Name extends ListName> = Output<Name>["items"][number];

export interface Invocation<Options> {
  readonly api: ApiClient;
  readonly args: string[];
  readonly options: Options & { readonly json?: true };
  readonly tenant: string | undefined;
  /** Prints a value as one line of JSON, or for a person. */
  readonly show: <Value>(value: Value, render: (value: Value) => string[]) => Promise<void>;
}

/** Makes a command one that uses the admin API. */
export function usingApi<Options>(
  command: Command,
  run: (invocation: Invocation<Options>) => Promise<void>,
): void {
  command
    .option("--json", "Print JSON, one value a line.")
    .option("--url <url>", "An edge's admin port, in place of --host and --admin-port.");
  const flags = addSettingFlags(command, [
    "host",
    "admin-port",
    "admin-token",
    "admin-token-file",
    "admin-tls-cert",
    "admin-tls-ca",
    "data-dir",
    "config",
  ]);
  command.action(async () => {
    const options = command.opts<Options & { json?: true; url?: string; tenant?: string }>();
    exitIfOutputFails();
    await run({
      api: await connectToApi(readSettings(flags, process.env), options.url),
      args: command.args,
      options,
      tenant: options.tenant,
      show: (value, render) => print(options.json ? [JSON.stringify(value)] : render(value)),
    }).catch((error: unknown) => {
      throw forTerminal(error);
    });
  });
}

export function inTenant(
  parent: Command,
  usage: string,
  description: string,
  isDefault = false,
): Command {
  return parent
    .command(usage, { isDefault })
    .description(description)
    .option("--tenant <name>", "The tenant. (default: the operator's own, or default)");
}

export function wholeNumber(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number above 0");
}

export function withLimit(command: Command): Command {
  const help = `List at most this many. (default: ${TABLE_ROWS_DEFAULT}, or all with --json)`;
  return command.option("--limit <count>", help, wholeNumber);
}

/** For a list that comes whole. */
export function printItems<Item>(
  { options }: Invocation<unknown>,
  items: readonly Item[],
  noun: string,
  layout: Layout<Item>,
): Promise<void> {
  if (options.json) return print(items.map((item) => JSON.stringify(item)));
  return print(items.length === 0 ? [`No ${noun}.`] : table(items, layout));
}

export async function printList<Name extends ListName>(
  { api, tenant, options }: Invocation<{ limit?: number }>,
  name: Name,
  input: Input<Name>,
  noun: string,
  layout: Layout<ItemOf<Name>>,
): Promise<void> {
  const { json, limit } = options;
  const countMax = limit ?? (json ? Infinity : TABLE_ROWS_DEFAULT);
  const rows: ItemOf<Name>[] = [];
  let hasMore = false;
  for await (const { items, next } of api.pages(name, { ...input, tenant }, countMax)) {
    if (json) await print(items.map((item) => JSON.stringify(item)));
    else rows.push(...items);
    hasMore = next !== undefined;
  }
  if (!json) await print(rows.length === 0 ? [`No ${noun}.`] : table(rows, layout));
  if (hasMore) remark(`There are more ${noun}: raise --limit to see them.`);
}
