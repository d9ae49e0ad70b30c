import { InvalidArgumentError, type Command } from "commander";
import { toSeconds, type Ban, type BanKind } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import { printList, usingApi, withLimit } from "../commands/command.ts";
import { time } from "../commands/terminal.ts";
import { fingerprintOfArgument } from "./certificate.ts";

const KINDS = { client: "client", user: "user", address: "address", cert: "certificate" } as const;

type Subject = Partial<Record<keyof typeof KINDS, string[]>>;

export function addBanCommands(program: Command): void {
  const bans = program.command("bans").description("Keep clients out of the whole cluster.");

  const add = withSubject(bans.command("add").description("Disconnect clients, and refuse them."))
    .option("--for <time>", "Such as 90s, 1h or 7d. (default: until it is removed)", secondsOf)
    .option("--reason <text>", "For operators. The client is not told.");
  usingApi<Subject & { for?: number; reason?: string }>(
    add,
    async ({ api, tenant, options, show }) => {
      const request = {
        tenant,
        seconds: options.for,
        reason: options.reason,
        ...subjectOf(options),
      };
      await show(await api.call("addBan", request), (ban) => [describe(ban)]);
    },
  );

  const list = withLimit(bans.command("list").description("List the bans in force.")).option(
    "--tenant <name>",
    "Only those made for this tenant.",
  );
  usingApi<{ limit?: number }>(list, (call) =>
    printList(call, "listBans", {}, "bans", {
      KIND: (each) => each.kind,
      VALUE: (each) => each.value,
      TENANT: (each) => each.tenant ?? "*",
      SINCE: (each) => time(each.atMs),
      UNTIL: (each) => each.untilMs && time(each.untilMs),
      REASON: (each) => each.reason,
    }),
  );

  const remove = withSubject(bans.command("remove").description("Lift a ban."));
  usingApi<Subject>(remove, async ({ api, tenant, options, show }) => {
    const subject = subjectOf(options);
    const done = await api.call("removeBan", { tenant, ...subject });
    await show(done, () => [`Lifted the ban on the ${subject.kind} ${subject.value}.`]);
  });
}

/** Repeats are kept in order to be refused: the last would otherwise win, and the others be let in. */
function withSubject(command: Command): Command {
  const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  return command
    .option("--client <id>", "A client id.", collect)
    .option("--user <name>", "A user or a device.", collect)
    .option("--address <address>", "An IP address, or a range such as 10.0.0.0/8.", collect)
    .option("--cert <file>", "A certificate in PEM or DER, or its SHA-256 fingerprint.", collect)
    .option("--tenant <name>", "Only in this tenant. (default: in all)");
}

function subjectOf(options: Subject): { kind: BanKind; value: string } {
  const [given, ...others] = Object.entries(KINDS).flatMap(([flag, kind]) =>
    (options[flag as keyof Subject] ?? []).map((value) => ({ kind, value })),
  );
  if (given === undefined || others.length > 0)
    throw new StartupError("Give exactly one of --client, --user, --address and --cert.");
  return given.kind === "certificate"
    ? { ...given, value: fingerprintOfArgument(given.value) }
    : given;
}

function secondsOf(text: string): number {
  const seconds = toSeconds(text);
  if (seconds > 0) return seconds;
  throw new InvalidArgumentError("It must be a time such as 90s, 1h or 7d");
}

function describe({ kind, value, tenant, untilMs }: Ban): string {
  const where = tenant === undefined ? "" : ` in the tenant ${tenant}`;
  return `Banned the ${kind} ${value}${where}${untilMs === undefined ? "" : ` until ${time(untilMs)}`}.`;
}
