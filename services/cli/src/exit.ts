import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { StartupError } from "@dunlin/runtime";

/** The last line of standard error says what the operator must fix. A crash exits with 1. */
export const refusedExitCode = 2;

const flushMsMax = 1000;

export async function exit(code: number): Promise<never> {
  // Writes to a pipe are asynchronous, and its reader may have stopped for good.
  const flushed = [process.stdout, process.stderr].map(
    (stream) => new Promise((resolve) => stream.on("error", resolve).write("", resolve)),
  );
  await Promise.race([Promise.all(flushed), setTimeout(flushMsMax)]);
  process.exit(code);
}

export function exitWithError(error: unknown): Promise<never> {
  const isRefusal = error instanceof StartupError;
  process.stderr.write(`${isRefusal ? error.message : inspect(error)}\n`);
  return exit(isRefusal ? refusedExitCode : 1);
}
