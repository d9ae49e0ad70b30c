import { LISTENERS } from "@dunlin/edge";
import { isLoopback, StartupError } from "@dunlin/runtime";
import { isOneBroker, layOut, listenersOf, type Member } from "./layout.ts";
import type { CommandName, SettingName, Settings } from "./schema.ts";
import { checkJwtSecret } from "./secret-files.ts";
import { anonymousReach, hasAuthentication } from "./security-options.ts";

/** If the first is set, so must one of the rest be. Half a set-up could pass for protection. */
type Need = readonly [SettingName, ...SettingName[]];

const commonNeeds: readonly Need[] = [
  ["admin-tls-cert", "admin-tls-key"],
  ["admin-tls-key", "admin-tls-cert"],
  ["nats-user", "nats-password"],
  ["nats-password", "nats-user"],
  ["nats-cert", "nats-key"],
  ["nats-key", "nats-cert"],
];

const jwtKeys = ["jwks-url", "jwt-key-file", "jwt-secret"] as const;
const edgeNeeds: readonly Need[] = [
  ["tls-cert", "tls-key"],
  ["tls-key", "tls-cert"],
  ["tls-client-ca", "tls-cert"],
  ["tls-client-crl", "tls-client-ca"],
  ["tls-require-client-cert", "tls-client-ca", "device-registry"],
  ["tls-require-client-cert", "tls-cert"],
  ["mqtt-user", "mqtt-password"],
  ["mqtt-password", "mqtt-user"],
  // A provider's keys also sign the tokens that it issues for every other service.
  ["jwks-url", "jwt-audience"],
  ["jwt-issuer", ...jwtKeys],
  ["jwt-audience", ...jwtKeys],
  ["auth-hook-token", "auth-hook-url"],
];

/** Refuses settings that are each valid, but not together or not for this command. */
export function checkTogether(command: CommandName, settings: Settings): void {
  if (settings["nats-url"] === undefined) checkEmbedded(command, settings);
  checkNeeds(commonNeeds, settings);
  checkAtMostOne(["nats-token", "nats-user", "nats-creds"], settings);
  if (command === "connector" && settings["connectors-file"] === undefined)
    throw new StartupError('"dunlin connector" needs --connectors-file.');
  if (command === "matcher" || command === "connector") return;

  checkNeeds(edgeNeeds, settings);
  checkAuthentication(settings);
  checkListeners(settings);
  const members = layOut(settings);
  checkPorts(command === "edge" || isOneBroker(settings) ? members.slice(0, 1) : members);
}

function checkNeeds(needs: readonly Need[], settings: Settings): void {
  for (const [name, ...others] of needs) {
    if (!settings[name] || others.some((other) => settings[other])) continue;
    throw new StartupError(`--${name} needs ${others.map((each) => `--${each}`).join(" or ")}.`);
  }
}

function checkAtMostOne(names: readonly SettingName[], settings: Settings): void {
  const [one, other] = names.filter((name) => settings[name] !== undefined);
  if (other) throw new StartupError(`--${one} and --${other} are both set: keep one.`);
}

function checkEmbedded(command: CommandName, settings: Settings): void {
  if (command !== "start") {
    throw new StartupError(
      `"dunlin ${command}" needs --nats-url, such as nats://127.0.0.1:4222; ` +
        `"dunlin start" runs a whole broker with a NATS of its own.`,
    );
  }
  const credentials = ["nats-token", "nats-user", "nats-creds", "nats-ca", "nats-cert"] as const;
  const given = credentials.find((name) => settings[name] !== undefined);
  if (given) {
    throw new StartupError(`--${given} needs --nats-url: the embedded server makes its own.`);
  }
  if (settings["nats-domain"] !== undefined) {
    throw new StartupError("--nats-domain needs --nats-url: the embedded server has no domain.");
  }
  if ((settings["store-replicas"] ?? 1) > 1) {
    throw new StartupError("--store-replicas above 1 needs a NATS cluster, named by --nats-url.");
  }
}

function checkAuthentication(settings: Settings): void {
  checkAtMostOne(jwtKeys, settings);
  const secret = settings["jwt-secret"];
  if (secret !== undefined) checkJwtSecret(secret);
  if (hasAuthentication(settings) || anonymousReach(settings) !== "none") return;
  throw new StartupError(
    isLoopback(settings.host) || settings["allow-anonymous"] === false
      ? "With --allow-anonymous false, nobody could connect: add --password-file or the like."
      : `With --host ${settings.host}, anyone who can reach this machine could read and publish ` +
          `every topic: add --password-file, or --allow-anonymous if that is what you want.`,
  );
}

function checkListeners(settings: Settings): void {
  const names = listenersOf(settings);
  const secure = names.find((name) => LISTENERS[name].isTls);
  if (secure && settings["tls-cert"] === undefined) {
    throw new StartupError(`The listener ${secure} needs --tls-cert and --tls-key.`);
  }
  const absent = settings["proxy-protocol"]?.find((name) => !names.includes(name));
  if (absent) {
    throw new StartupError(
      `--proxy-protocol names ${absent}, but the listeners are ${names.join(", ")}.`,
    );
  }
}

function checkPorts(members: readonly Member[]): void {
  const users = new Map<number, string>();
  for (const [name, port] of members.flatMap(({ ports }) => Object.entries(ports))) {
    if (port > 65_535) {
      throw new StartupError(`--${name} is too high: each further process adds one to it.`);
    }
    const other = users.get(port);
    if (port !== 0 && other !== undefined) {
      throw new StartupError(`--${other} and --${name} both need port ${port}: move them apart.`);
    }
    users.set(port, name);
  }
}
