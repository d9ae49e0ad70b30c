import { runCommandLine } from "./command-line.ts";
import { exit, exitWithError } from "./exit.ts";

try {
  await runCommandLine(process.argv.slice(2));
  await exit(Number(process.exitCode ?? 0));
} catch (error) {
  await exitWithError(error);
}
