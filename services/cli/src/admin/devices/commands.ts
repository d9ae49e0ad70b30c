import { InvalidArgumentError, Option, type Command } from "commander";
import { hashPassword, ITERATIONS, ITERATIONS_MAX, toBytes } from "@dunlin/access";
import type { DeviceView, Output } from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";
import { readPassword } from "../../commands/read-password.ts";
import { inTenant, printList, usingApi, wholeNumber, withLimit } from "../commands/command.ts";
import { columns, counted, print, remark } from "../commands/terminal.ts";
import { fingerprintOfArgument } from "./certificate.ts";
import { importDevices, type ImportOptions } from "./import.ts";

const EXPORT_PAGE = 1000;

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

interface ImportFlags {
  replace?: true;
  skipExisting?: true;
  generatePasswords?: true;
  dryRun?: true;
  iterations: number;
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

function addFileCommands(devices: Command): void {
  const importHelp =
    "Register the devices of CSV, JSON lines or a Mosquitto password file; - is standard input.";
  const load = inTenant(devices, "import <file>", importHelp)
    .addOption(new Option("--replace", "Replace the devices that exist.").conflicts("skipExisting"))
    .option("--skip-existing", "Leave the devices that exist as they are.")
    .option(
      "--generate-passwords",
      "Give one to each device with no credential, and print them as CSV.",
    )
    .option(
      "--iterations <number>",
      "The work factor of PBKDF2, for plain passwords.",
      iterationsOf,
      ITERATIONS,
    )
    .option("--dry-run", "Only check the file.");
  usingApi<ImportFlags>(load, async ({ api, tenant, args, options, show }) => {
    const { replace, skipExisting, generatePasswords, dryRun = false, iterations, json } = options;
    let header = json ? [] : ["name,password"];
    const onPasswords: ImportOptions["onPasswords"] = async (made) => {
      const lines = made.map((each) =>
        json ? JSON.stringify(each) : `${csvCell(each.name)},${each.password}`,
      );
      await print([...header, ...lines]);
      header = [];
    };
    const counts = await importDevices(api, args[0]!, {
      tenant,
      existing: replace ? "replace" : skipExisting ? "skip" : "refuse",
      isDryRun: dryRun,
      iterations,
      onPasswords: generatePasswords && onPasswords,
    });
    const [add, swap, leave] = dryRun
      ? ["Would add", "replace", "leave"]
      : ["Added", "replaced", "left"];
    const summary = `${add} ${counted(counts.added, "device")}, ${swap} ${counts.replaced} and ${leave} ${counts.unchanged} unchanged.`;
    if (generatePasswords) remark(summary);
    else await show(counts, () => [summary]);
  });

  const exportHelp = "Print a tenant's devices as JSON lines, with the hashes of their passwords.";
  usingApi(inTenant(devices, "export", exportHelp), async ({ api, tenant }) => {
    let [count, after]: [number, string | undefined] = [0, undefined];
    do {
      const page: Output<"exportDevices"> = await api.call("exportDevices", {
        tenant,
        after,
        limit: EXPORT_PAGE,
      });
      await print(page.items.map((item) => JSON.stringify({ tenant, ...item })));
      count += page.items.length;
      after = page.next;
    } while (after !== undefined);
    remark(`Exported ${counted(count, "device")}.`);
  });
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

function iterationsOf(text: string): number {
  if (wholeNumber(text) <= ITERATIONS_MAX) return Number(text);
  throw new InvalidArgumentError(`It must be at most ${ITERATIONS_MAX}`);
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

/** A spreadsheet would run a name that starts like a formula. */
function csvCell(text: string): string {
  const quoted = (cell: string): string => `"${cell.replaceAll('"', '""')}"`;
  if (/^[=+@-]/.test(text)) return quoted(`=${quoted(text)}`);
  return /[",;]/.test(text) ? quoted(text) : text;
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
