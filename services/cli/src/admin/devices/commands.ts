import type { Command } from "commander";
import { hashPassword, ITERATIONS, toBytes } from "@dunlin/access";
import type { DeviceView, Output } from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";
import { readPassword } from "../../commands/read-password.ts";
import { inTenant, printList, usingApi, wholeNumber, withLimit } from "../commands/command.ts";
import { columns } from "../commands/terminal.ts";
import { fingerprintOfArgument } from "./certificate.ts";
import { addFileCommands } from "./file-commands.ts";

/** What `add` and `update` both take. */
interface Settings {
  cert?: string[];
  policy?: string[];
  attribute?: string[];
  type?: string;
  generatePassword?: true;
  passwordStdin?: true;
  messageRate?: number | "none";
  byteRate?: number | "none";
}

interface Removals {
  removeCert?: string[];
  removePassword?: string[];
  removePolicy?: string[];
  removeAttribute?: string[];
}

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];
const fingerprints = (given?: string[]): string[] | undefined =>
  given?.map((each) => fingerprintOfArgument(each));

export function addDeviceCommands(program: Command): void {
  const devices = program.command("devices").description("Manage the devices in the registry.");
  addReadingCommands(devices);
  addChangingCommands(devices);
  addFileCommands(devices);
}

function addReadingCommands(devices: Command): void {
  const list = withLimit(
    inTenant(devices, "list [text]", "List devices whose names contain text."),
  ).option("--cert <file>", "Only the device with this certificate or fingerprint.");
  usingApi<{ limit?: number; cert?: string }>(list, (call) => {
    const { cert } = call.options;
    const request = { search: call.args[0], certificate: cert && fingerprintOfArgument(cert) };
    return printList(call, "listDevices", request, "devices", {
      NAME: (each) => each.name,
      STATE: stateOf,
      CERTIFICATES: (each) => each.certificates.length,
      PASSWORDS: (each) => each.passwordIds.length,
      POLICIES: (each) => each.policies.join(", ") || undefined,
    });
  });

  usingApi(
    inTenant(devices, "show <name>", "Show a device."),
    async ({ api, tenant, args, show }) =>
      show(await api.call("showDevice", { tenant, name: args[0]! }), describe),
  );
}

function addChangingCommands(devices: Command): void {
  const addHelp =
    "Register a device. With no certificate or password, it gets a generated password.";
  const add = withSettings(inTenant(devices, "add <name>", addHelp)).option(
    "--disabled",
    "Keep it out for now.",
  );
  usingApi<Settings & { disabled?: true }>(add, async ({ api, tenant, args, options, show }) => {
    const added = await api.call("addDevice", {
      tenant,
      name: args[0]!,
      isEnabled: !options.disabled,
      type: options.type || undefined,
      certificates: fingerprints(options.cert),
      policies: options.policy,
      attributes: attributesOf(options),
      messageRateMax: rateOf(options.messageRate) ?? undefined,
      byteRateMax: rateOf(options.byteRate) ?? undefined,
      passwordHashes: await chosenHashes(options),
      generatesPassword: options.generatePassword ?? !(options.cert ?? options.passwordStdin),
    });
    await show(added, describeWithPassword);
  });

  const update = withSettings(
    inTenant(devices, "update <name>", "Add to a device, or take from it."),
  )
    .option("--remove-cert <file>", "A certificate, or its fingerprint.", collect)
    .option("--remove-password <id>", 'A password, by the id that "show" gives.', collect)
    .option("--remove-policy <name>", "A policy.", collect)
    .option("--remove-attribute <key>", "An attribute.", collect);
  usingApi<Settings & Removals>(update, async ({ api, tenant, args, options, show }) => {
    const changes = {
      type: options.type === "" ? null : options.type,
      addCertificates: fingerprints(options.cert),
      removeCertificates: fingerprints(options.removeCert),
      removePasswordIds: options.removePassword,
      addPolicies: options.policy,
      removePolicies: options.removePolicy,
      setAttributes: attributesOf(options),
      removeAttributes: options.removeAttribute,
      messageRateMax: rateOf(options.messageRate),
      byteRateMax: rateOf(options.byteRate),
      addPasswordHashes: await chosenHashes(options),
      generatesPassword: options.generatePassword,
    };
    if (Object.values(changes).every((each) => each === undefined))
      throw new StartupError('Say what to change: see "dunlin devices update --help".');
    await show(
      await api.call("updateDevice", { tenant, name: args[0]!, ...changes }),
      describeWithPassword,
    );
  });

  for (const [verb, endpoint, help, outcome] of [
    ["disable", "disableDevice", "Disconnect a device, and keep it out.", "Disabled"],
    ["enable", "enableDevice", "Let a disabled device connect again.", "Enabled"],
    ["delete", "deleteDevice", "Disconnect a device, and remove it.", "Deleted"],
  ] as const) {
    usingApi(inTenant(devices, `${verb} <name>`, help), async ({ api, tenant, args, show }) =>
      show(await api.call(endpoint, { tenant, name: args[0]! }), () => [`${outcome} ${args[0]}.`]),
    );
  }
}

function withSettings(command: Command): Command {
  const orNone = (parse: (text: string) => number) => (text: string) =>
    text === "none" ? text : parse(text);
  return command
    .option("--cert <file>", "A certificate in PEM or DER, or its SHA-256 fingerprint.", collect)
    .option("--generate-password", "Make a password, and show it once.")
    .option("--password-stdin", "Ask for a password, or read it from standard input.")
    .option("--policy <name>", "A policy of policy-dir.", collect)
    .option("--attribute <key=value>", "For policies to read.", collect)
    .option("--type <name>", "Its thing type, for policies to read.")
    .option(
      "--message-rate <count>",
      "What it may publish each second, or none.",
      orNone(wholeNumber),
    )
    .option(
      "--byte-rate <size>",
      "The same in bytes.",
      orNone((text) => wholeNumber(`${toBytes(text)}`)),
    );
}

function rateOf(given: number | "none" | undefined): number | null | undefined {
  return given === "none" ? null : given;
}

function attributesOf({ attribute }: Settings): Record<string, string> | undefined {
  const pairs = attribute?.map((text): [string, string] => {
    const at = text.indexOf("=");
    if (at < 1) throw new StartupError("--attribute must be like KEY=VALUE.");
    return [text.slice(0, at), text.slice(at + 1)];
  });
  return pairs && Object.fromEntries(pairs);
}

/** Hashed here, so that the password never leaves this machine. */
async function chosenHashes({ passwordStdin }: Settings): Promise<string[] | undefined> {
  return passwordStdin && [await hashPassword(await readPassword(), ITERATIONS)];
}

function stateOf({ isEnabled }: DeviceView): string {
  return isEnabled ? "enabled" : "disabled";
}

function describe(device: DeviceView): string[] {
  const rows = (
    label: string,
    values: (string | number | undefined)[],
  ): [string, string | number][] =>
    values.flatMap((value) => (value === undefined ? [] : [[label, value]]));
  return columns([
    ["Name", device.name],
    ["Tenant", device.tenant],
    ["State", stateOf(device)],
    ...rows("Type", [device.type]),
    ...rows("Certificate", device.certificates),
    ...rows("Password id", device.passwordIds),
    ...rows("Policy", device.policies),
    ...rows(
      "Attribute",
      Object.entries(device.attributes).map((pair) => pair.join("=")),
    ),
    ...rows("Messages a second", [device.messageRateMax]),
    ...rows("Bytes a second", [device.byteRateMax]),
  ]);
}

function describeWithPassword({ device, password }: Output<"addDevice">): string[] {
  const once =
    password === undefined ? [] : ["", `Its password, which is not shown again: ${password}`];
  return [...describe(device), ...once];
}
