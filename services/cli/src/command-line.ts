import { Command } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import { addBackupCommands } from "./admin/backup/commands.ts";
import { addAuditCommand } from "./admin/commands/audit.ts";
import { addClientCommands } from "./admin/commands/clients.ts";
import { addClusterCommands } from "./admin/commands/cluster.ts";
import { addConnectorCommands } from "./admin/commands/connectors.ts";
import { addExplainCommand } from "./admin/commands/explain.ts";
import { addRetainedCommands } from "./admin/commands/retained.ts";
import { addTraceCommand } from "./admin/commands/trace.ts";
import { addOperatorCommands } from "./admin/token/operators.ts";
import { addBanCommands } from "./admin/devices/bans.ts";
import { addDeviceCommands } from "./admin/devices/commands.ts";
import { addCheckCommands } from "./commands/check.ts";
import { addPasswdCommand } from "./commands/passwd.ts";
import { addRunCommands } from "./commands/run.ts";
import { addDemoCommand } from "./demo/command.ts";
import { refusedExitCode } from "./exit.ts";

/** Each adds its subcommands. An action ends well by returning, or throws a StartupError. */
const modules: readonly ((program: Command) => void)[] = [
  addRunCommands,
  addDemoCommand,
  addClusterCommands,
  addTraceCommand,
  addExplainCommand,
  addClientCommands,
  addDeviceCommands,
  addBanCommands,
  addRetainedCommands,
  addConnectorCommands,
  addAuditCommand,
  addBackupCommands,
  addPasswdCommand,
  addOperatorCommands,
  addCheckCommands,
];

const examples = `
Examples:
  dunlin start                          a broker on mqtt://127.0.0.1:1883
  dunlin start --workers 4              the same, on four cores
  dunlin start --edges 2 --matchers 2   a local cluster of separate processes
  dunlin edge --nats-url nats://127.0.0.1:4222
  dunlin start --help                   every setting`;

/** Resolves when the command is done. Exits by itself for `--help` and an unknown command. */
export async function runCommandLine(args: readonly string[]): Promise<void> {
  const program = new Command("dunlin")
    .description(`${manifest.description}.`)
    .version(manifest.version)
    .addHelpText("after", examples)
    .configureOutput({ outputError: (text, write) => write(toSentence(text)) })
    .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : refusedExitCode));
  for (const addCommands of modules) addCommands(program);
  await program.parseAsync(args, { from: "user" });
}

function toSentence(commanderError: string): string {
  const text = commanderError
    .trim()
    .replace(/^error: (.)/, (_, first: string) => first.toUpperCase())
    // What follows a mistyped flag's name may be a secret.
    .replace(/^(Unknown option '-+[\w.-]*).*'/s, "$1'")
    .replace(/\.$/, "")
    .replace(/\n\(D(.*)\)$/, ": d$1");
  return text.endsWith("?") ? `${text}\n` : `${text}: see "dunlin --help".\n`;
}
