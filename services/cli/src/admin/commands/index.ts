import type { Command } from "commander";
import { addBackupCommands } from "../backup/commands.ts";
import { addClientCommands } from "./clients.ts";
import { addClusterCommands } from "./cluster.ts";
import { addConsoleCommand } from "./console.ts";
import { addExplainCommand } from "./explain.ts";
import { addRetainedCommands } from "./retained.ts";
import { addTraceCommand } from "./trace.ts";

export function addAdminCommands(program: Command): void {
  addClusterCommands(program);
  addConsoleCommand(program);
  addTraceCommand(program);
  addExplainCommand(program);
  addClientCommands(program);
  addRetainedCommands(program);
  addBackupCommands(program);
}
