import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import type { Command } from "commander";
import { StartupError } from "@dunlin/runtime";
import { createLogger } from "@dunlin/telemetry";
import { makeToken } from "../admin/token/own-token.ts";
import { announce } from "../announce.ts";
import type { Context } from "../context.ts";
import { startEmbedded } from "../embedded/start-embedded.ts";
import { Lifecycle } from "../lifecycle.ts";
import { startLocalCluster } from "../processes/local-cluster.ts";
import { addSettingFlags } from "../settings/flags.ts";
import type { GivenSettings } from "../settings/given.ts";
import { loadSettings } from "../settings/load.ts";
import { loggerOptions } from "../settings/options.ts";
import { variableOf, type SettingName, type Settings } from "../settings/schema.ts";
import { startAdminProxy } from "./admin-proxy.ts";
import { Simulation } from "./simulation.ts";
import { hireStaff, runStaff } from "./staff.ts";
import { startWebhooks } from "./webhooks.ts";
import { startWindFarm } from "./wind-farm.ts";

/** No other is read, so that a real cluster's variables cannot lead the demo to its NATS or data. */
const SETTINGS: readonly SettingName[] = [
  "port",
  "http-port",
  "admin-port",
  "nats-server",
  "log-format",
];

const FIXED = {
  edges: { text: "3", origin: "edges" },
  matchers: { text: "2", origin: "matchers" },
  "store-partitions": { text: "4", origin: "store-partitions" },
  "max-store-bytes": { text: "128MiB", origin: "max-store-bytes" },
  "device-registry": { text: "true", origin: "device-registry" },
  "allow-anonymous": { text: "true", origin: "allow-anonymous" },
  // The drops are on purpose, and their warnings would scroll the welcome away.
  "log-level": { text: "error", origin: "log-level" },
};

export function addDemoCommand(program: Command): void {
  const command = program
    .command("demo")
    .description("Run a throw-away cluster with a simulated wind farm, to try the console.");
  const flags = addSettingFlags(command, SETTINGS);
  command.action(() => {
    const settings = demoSettings(flags);
    const log = createLogger(loggerOptions(settings));
    const lifecycle = new Lifecycle(log);
    return lifecycle.run(() => startDemo({ settings, lifecycle, log }));
  });
}

function demoSettings(flags: GivenSettings): Settings {
  const other = Object.keys(flags).find((name) => !SETTINGS.includes(name as SettingName));
  if (other !== undefined) {
    throw new StartupError(`The demo does not take --${other}: "dunlin start" does.`);
  }
  const variables = SETTINGS.map(variableOf).map((name) => [name, process.env[name]] as const);
  return loadSettings("start", { ...flags, ...FIXED }, Object.fromEntries(variables));
}

async function startDemo(context: Context): Promise<void> {
  const { lifecycle } = context;
  const folder = throwAwayFolder();
  const fileOf = (name: string, contents: object): string => {
    const path = join(folder, name);
    writeFileSync(path, JSON.stringify(contents));
    return path;
  };
  const [token, staff] = [makeToken(), hireStaff()];
  const proxy = await startAdminProxy(context.settings["admin-port"], token, lifecycle);
  const own = {
    ...context.settings,
    "data-dir": folder,
    "admin-port": 0,
    "admin-token": token,
    "operators-file": fileOf("operators.yaml", staff),
    "connectors-file": fileOf("connectors.yaml", await startWebhooks(lifecycle)),
  };
  const embedded = await startEmbedded({ ...context, settings: own });
  const settings = { ...own, ...embedded.settings };
  const members = await startLocalCluster({ ...context, settings }, embedded.lockFd);
  const edges = members.filter(({ port }) => port !== undefined);
  const { adminPort } = edges[0]!;
  proxy.leadTo(adminPort);

  const passwords = await lifecycle.until(runStaff(`http://127.0.0.1:${adminPort}`, staff));
  const simulation = new Simulation(edges.map(({ port }) => `mqtt://127.0.0.1:${port}`));
  lifecycle.onStop(() => simulation.stop());
  await lifecycle.until(startWindFarm(simulation, passwords));
  welcome(context, simulation.urls, proxy.port);
}

function throwAwayFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "dunlin-demo-"));
  // On exit rather than on stop, so that it also goes after a second Ctrl-C or with the terminal.
  process.once("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  process.once("SIGHUP", () => process.exit(128 + constants.signals.SIGHUP));
  return folder;
}

function welcome({ settings, log }: Context, mqtt: readonly string[], adminPort: number): void {
  const consoleUrl = `http://127.0.0.1:${adminPort}/`;
  const program = process.env.npm_command === "exec" ? "npx dunlin" : "dunlin";
  const commands = [
    "status",
    "trace --topic 'farm/+/+/alarm'",
    "explain farm/north/turbine-1/power --client pager",
  ].map(
    (command) => `${program} ${command}${adminPort === 9080 ? "" : ` --admin-port ${adminPort}`}`,
  );

  if (loggerOptions(settings).format === "json") {
    return announce(log, { console: consoleUrl, mqtt, try: commands }, "The demo is running");
  }
  process.stdout.write(`
The demo is running: a simulated wind farm on ${settings.edges} edges and ${settings.matchers} matchers.
Ctrl-C stops it, and deletes its data.

  Console  ${consoleUrl}
  MQTT     ${mqtt.join("  ")}

Open the console, or try these in another terminal:

  ${commands.join("\n  ")}

`);
}
