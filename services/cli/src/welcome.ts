import { fstatSync } from "node:fs";
import { LISTENERS } from "@dunlin/edge";
import { consoleLink, reachableAt, urlOf } from "./addresses.ts";
import { adminScheme, trustInOwnPort } from "./admin/tls.ts";
import { needsOwnToken, tokenFolders } from "./admin/token/own-token.ts";
import { findOwnEdge } from "./admin/token/proof.ts";
import { announce, type Ports } from "./announce.ts";
import type { Context } from "./context.ts";
import { loggerOptions } from "./settings/options.ts";
import type { Settings } from "./settings/schema.ts";
import { anonymousReach } from "./settings/security-options.ts";

export const welcomeMessage = "Dunlin is running";

/** Says where to connect, and gives commands to try. */
export async function welcome(
  { settings, log }: Context,
  members: readonly Ports[],
): Promise<void> {
  const host = reachableAt(settings.host);
  const urlsOf = (scheme: string, field: keyof Ports, path = "", among = members): string[] =>
    among.flatMap((member) => member[field] ?? []).map((port) => urlOf(scheme, host, port) + path);
  const mqtt = [...urlsOf("mqtt", "port"), ...urlsOf("mqtts", "tlsPort")];
  const webSocket = [...urlsOf("ws", "httpPort", "/mqtt"), ...urlsOf("wss", "httpsPort", "/mqtt")];
  const admin = adminScheme(settings);
  const health = urlsOf(admin, "adminPort", "/readyz");
  const listeners = Object.values(LISTENERS);
  const edges = members.filter((member) =>
    listeners.some(({ field }) => member[field] !== undefined),
  );
  const console = urlsOf(admin, "adminPort", "/", edges.slice(0, 1));
  const commands = commandsToTry(settings, host, members);

  if (loggerOptions(settings).format === "json") {
    announce(log, { mqtt, webSocket, console, health, try: commands }, welcomeMessage);
    return;
  }
  const rows = Object.entries({
    MQTT: mqtt,
    WebSocket: webSocket,
    Console: [await signedInLink(settings, urlOf(admin, host, edges[0]!.adminPort))],
    Health: health,
  })
    .filter(([, urls]) => urls.length > 0)
    .map(([title, urls]) => `  ${title.padEnd(11)}${urls.join("  ")}`);
  const paragraphs = ["Dunlin is running. Ctrl-C stops it.", rows.join("\n")];
  if (commands.length > 0) {
    paragraphs.push("Try these, each in a terminal of its own:", `  ${commands.join("\n  ")}`);
  }
  process.stdout.write(`\n${paragraphs.join("\n\n")}\n\n`);
}

/** For a person to follow. A file would keep the token, perhaps where others can read it. */
async function signedInLink(settings: Settings, base: string): Promise<string> {
  if (!needsOwnToken(settings)) return consoleLink(base, undefined);
  if (fstatSync(process.stdout.fd).isFile()) return `run "dunlin console" for a link to ${base}/`;
  const edge = await findOwnEdge(base, tokenFolders(settings), trustInOwnPort(settings));
  return consoleLink(edge.base, edge.token);
}

/** None unless they would work as they are. */
function commandsToTry(settings: Settings, host: string, members: readonly Ports[]): string[] {
  const ports = members.flatMap(({ port }) => port ?? []);
  const hasRules = (settings["acl-file"] ?? settings["policy-dir"]) !== undefined;
  const isOpen = anonymousReach(settings) !== "none" && !hasRules;
  if (ports.length === 0 || !isOpen || settings["proxy-protocol"]?.includes("mqtt")) return [];
  return [
    `mosquitto_sub -h ${host} -p ${ports[0]} -t 'hello/#' -v`,
    `mosquitto_pub -h ${host} -p ${ports.at(-1)} -t hello/world -m hi`,
  ];
}
