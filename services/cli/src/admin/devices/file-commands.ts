// `dunlin devices import` and `export`.
import { InvalidArgumentError, Option, type Command } from "commander";
import { ITERATIONS, ITERATIONS_MAX } from "@dunlin/access";
import type { Output } from "@dunlin/admin";
import { inTenant, usingApi, wholeNumber } from "../commands/command.ts";
import { counted, print, remark } from "../commands/terminal.ts";
import { importDevices, type ImportOptions } from "./import.ts";

const EXPORT_PAGE = 1000;

interface ImportFlags {
  replace?: true;
  skipExisting?: true;
  generatePasswords?: true;
  dryRun?: true;
  iterations: number;
}

export function addFileCommands(devices: Command): void {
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

function iterationsOf(text: string): number {
  if (wholeNumber(text) <= ITERATIONS_MAX) return Number(text);
  throw new InvalidArgumentError(`It must be at most ${ITERATIONS_MAX}`);
}

/** A spreadsheet would run a name that starts like a formula. */
function csvCell(text: string): string {
  const quoted = (cell: string): string => `"${cell.replaceAll('"', '""')}"`;
  if (/^[=+@-]/.test(text)) return quoted(`=${quoted(text)}`);
  return /[",;]/.test(text) ? quoted(text) : text;
}
