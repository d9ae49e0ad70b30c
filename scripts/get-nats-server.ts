// Fetches nats-server ahead of the tests, where its progress shows and no time limit runs.
import { findNatsServer } from "@dunlin/cli";
import { StartupError } from "@dunlin/runtime";
import { createLogger } from "@dunlin/telemetry";

const log = createLogger({ level: "info", format: "pretty" });
try {
  await findNatsServer({ log, versionMin: process.argv[2] });
} catch (error) {
  if (!(error instanceof StartupError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
