import { Argument, type Command } from "commander";
import { AccessRefusal, ConfiguredAccess, TENANT_NAME, type Action } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import { createLogger, type Logger } from "@dunlin/telemetry";
import { filterProblem, isBrokerTopic, topicProblem } from "@dunlin/topic";
import { checkFiles } from "../settings/check-files.ts";
import { addSettingFlags } from "../settings/flags.ts";
import { loadSettings, readSettings } from "../settings/load.ts";
import type { Settings } from "../settings/schema.ts";
import { accessOptions } from "../settings/security-options.ts";
import { addAskerOptions, type Asker, identityOf } from "./asker.ts";

const actions: readonly Action[] = ["connect", "publish", "retain", "subscribe", "receive"];
const deniedExitCode = 1;

export function addCheckCommands(program: Command): void {
  const config = program
    .command("config")
    .description("Check the settings, and the files that they name.")
    .command("check")
    .description('Read the settings and their files as "dunlin start" would, and start nothing.');
  const configFlags = addSettingFlags(config, "start");
  config.action(() => {
    checkFiles(loadSettings("start", configFlags, process.env), warnings());
    process.stdout.write("The settings and their files are valid.\n");
  });

  const access = program
    .command("access")
    .description("Ask the access rules what a client may do.")
    .command("check")
    .description("Say which rule allows or denies an action. Exits with 1 if it is denied.")
    .addArgument(new Argument("<action>").choices(actions))
    .argument("<name>", "the topic, the filter or, for connect, the client id");
  addAskerOptions(access);
  const flags = addSettingFlags(access, ["config", "acl-file", "policy-dir", "tenants-file"]);
  access.action((action: Action, name: string, asker: Asker) => {
    const { isAllowed, text } = judge(readSettings(flags, process.env), asker, action, name);
    process.stdout.write(`${isAllowed ? "allowed" : "denied"}${text}\n`);
    if (!isAllowed) process.exitCode = deniedExitCode;
  });
}

function warnings(): Logger {
  return createLogger({ level: "warn", format: "pretty", output: process.stderr });
}

function judge(
  settings: Settings,
  asker: Asker,
  action: Action,
  name: string,
): { isAllowed: boolean; text: string } {
  checkQuestion(settings, asker, action, name);
  if ((action === "publish" || action === "retain") && isBrokerTopic(name)) {
    return { isAllowed: false, text: ": only the broker may publish to this topic" };
  }
  // The rules alone, so that asking needs no leave to read the passwords.
  const options = accessOptions(settings, warnings());
  const access = new ConfiguredAccess({ ...options, passwordFile: undefined });
  try {
    const identity = identityOf(access, asker);
    const permits = access.permitsOf(
      identity,
      action === "connect" ? name : (asker.clientId ?? ""),
    );
    const isUnpublishable = action === "retain" && !permits.allows("publish", name);
    const { isAllowed, rule } = permits.explain(isUnpublishable ? "publish" : action, name);
    return { isAllowed, text: ` in tenant ${identity.tenant}: ${rule}` };
  } catch (error) {
    if (error instanceof AccessRefusal) return { isAllowed: false, text: `: ${error.message}` };
    throw error;
  } finally {
    access.close();
  }
}

function checkQuestion(settings: Settings, { tenant }: Asker, action: Action, name: string): void {
  if (tenant !== undefined && !TENANT_NAME.test(tenant)) {
    throw new StartupError(`No tenant can be named ${JSON.stringify(tenant)}.`);
  }
  if (action === "connect") return;
  const findProblem = action === "subscribe" ? filterProblem : topicProblem;
  const problem = findProblem(name, settings["max-topic-levels"]);
  if (problem)
    throw new StartupError(`No client can ${action} ${JSON.stringify(name)}: ${problem}.`);
}
