import { statSync } from "node:fs";
import { dirname } from "node:path";
import { generatePassword, hashPassword, type NamedDevice } from "@dunlin/access";
import type { ApiClient, Imported, Input } from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";
import { Progress } from "../backup/progress.ts";
import { forTerminal } from "../commands/api-access.ts";
import { linesOf } from "../commands/lines.ts";
import { readTwice, type ReadTwice } from "../commands/read-twice.ts";
import { counted, remark } from "../commands/terminal.ts";
import { deviceRows } from "./device-file.ts";
import type { BadRow, DeviceRow } from "./device-row.ts";

/** Each batch is one commit, and holds up its edge's event loop for some milliseconds. */
const BATCH_DEVICES = 2000;
const BATCH_CHARACTERS = 1024 * 1024;
/** A slow hash takes a tenth of a second, and progress shows between batches. */
const BATCH_HASH_ITERATIONS = 20_000_000;
/** In the unfinished batches of all tenants. */
const WAITING_DEVICES_MAX = 50_000;

export interface ImportOptions {
  /** For the rows that name none. */
  readonly tenant: string | undefined;
  readonly existing: Input<"importDevices">["existing"];
  readonly isDryRun: boolean;
  readonly iterations: number;
  /** If set, each device with no credential gets a password, which is handed over once it is stored. */
  readonly onPasswords: ((made: { name: string; password: string }[]) => Promise<void>) | undefined;
}

export type ImportCounts = Record<"added" | "replaced" | "unchanged", number>;

/** Reads the file twice, so that one with a bad row changes nothing. */
export async function importDevices(
  api: ApiClient,
  path: string,
  options: ImportOptions,
): Promise<ImportCounts> {
  const input = await readTwice(path);
  try {
    const job = new Import(api, path, input, options);
    const expected = await job.check();
    return options.isDryRun ? expected : await job.store();
  } finally {
    await input.close();
  }
}

class Import {
  private totalBytes: number;
  private counts = { added: 0, replaced: 0, unchanged: 0 };

  constructor(
    private readonly api: ApiClient,
    private readonly path: string,
    private readonly input: ReadTwice,
    private readonly options: ImportOptions,
  ) {
    this.totalBytes = path === "-" ? 0 : statSync(path).size;
  }

  async check(): Promise<ImportCounts> {
    const bad: BadRow[] = [];
    const [names, certificates] = [new Map<string, number>(), new Map<string, number>()];
    const repeatOf = ({ line, device }: DeviceRow): string | undefined => {
      const earlier = names.get(device.name);
      if (earlier !== undefined) return `its name is on line ${earlier} too`;
      names.set(device.name, line);
      const shared = device.certificates?.find((each) => certificates.has(each));
      if (shared !== undefined) return `its certificate is on line ${certificates.get(shared)} too`;
      for (const each of device.certificates ?? []) certificates.set(each, line);
      return undefined;
    };
    // Any new hash will do to tell whether a device would change.
    const standIn = generatePassword().hash;
    const send = async (rows: DeviceRow[]): Promise<void> => {
      const devices = rows.map((row) => withHash(row, this.needsHash(row) ? standIn : undefined));
      const { problems } = await this.put(rows, devices, true);
      for (const { index, problem } of problems) bad.push({ line: rows[index]!.line, problem });
    };
    await this.pass("Checking", this.input.first, send, (row) => bad.push(row), repeatOf);
    if (bad.length === 0) return this.counts;
    for (const each of bad.sort((a, b) => a.line - b.line)) remark(this.sentenceOf(each));
    const hasExisting = bad.some(({ problem }) => problem.includes("registered already"));
    const advice = hasExisting ? " For devices that exist, add --skip-existing or --replace." : "";
    throw new StartupError(
      `Found ${counted(bad.length, "bad row")}, so nothing was imported.${advice}`,
    );
  }

  async store(): Promise<ImportCounts> {
    this.counts = { added: 0, replaced: 0, unchanged: 0 };
    const fail = (row: BadRow): never => {
      throw new StartupError(this.sentenceOf(row));
    };
    try {
      await this.pass("Importing", this.input.second, (rows) => this.storeBatch(rows, fail), fail);
      return this.counts;
    } catch (error) {
      const cause = forTerminal(error);
      if (!(cause instanceof StartupError)) throw cause;
      const done = this.counts.added + this.counts.replaced;
      const advice = `So far ${done} were imported: import the file again, with --skip-existing or --replace.`;
      throw new StartupError(`${cause.message} ${advice}`, { cause });
    }
  }

  private async storeBatch(rows: DeviceRow[], fail: (row: BadRow) => never): Promise<void> {
    const { iterations, onPasswords } = this.options;
    const generated = rows.map((row) =>
      row.password === undefined && this.needsHash(row) ? generatePassword() : undefined,
    );
    const hashes = await Promise.all(
      rows.map(async ({ password }, at) =>
        password === undefined
          ? generated[at]?.hash
          : hashPassword(Buffer.from(password), iterations),
      ),
    );
    const devices = rows.map((row, at) => withHash(row, hashes[at]));
    const { problems, skipped } = await this.put(rows, devices, false);
    if (problems[0]) fail({ line: rows[problems[0].index]!.line, problem: problems[0].problem });
    for (const at of skipped) generated[at] = undefined;
    await onPasswords?.(
      generated.flatMap((each, at) =>
        each ? { name: devices[at]!.name, password: each.password } : [],
      ),
    );
  }

  private async put(
    rows: DeviceRow[],
    devices: NamedDevice[],
    isDryRun: boolean,
  ): Promise<Imported> {
    const { tenant, existing } = this.options;
    const request = { tenant: rows[0]!.tenant ?? tenant, devices, existing, isDryRun };
    const outcome = await this.api.call("importDevices", request);
    if (outcome.problems.length > 0) return outcome;
    this.counts.added += outcome.added;
    this.counts.replaced += outcome.replaced;
    this.counts.unchanged += outcome.skipped.length;
    return outcome;
  }

  /** Sends batches of one tenant each, and reads the next while one is under way. */
  private async pass(
    verb: string,
    chunks: AsyncIterable<Buffer>,
    send: (rows: DeviceRow[]) => Promise<void>,
    onBad: (row: BadRow) => void,
    problemOf?: (row: DeviceRow) => string | undefined,
  ): Promise<void> {
    const progress = new Progress(verb, this.totalBytes);
    let bytes = 0;
    async function* counting(): AsyncGenerator<Buffer> {
      for await (const chunk of chunks) {
        yield chunk;
        progress.add(chunk.length);
        bytes += chunk.length;
      }
    }
    const batches = new Map<string | undefined, { rows: DeviceRow[]; fullness: number }>();
    let [waitingCount, underWay] = [0, Promise.resolve()];
    const flush = async (tenant: string | undefined): Promise<void> => {
      const { rows } = batches.get(tenant)!;
      batches.delete(tenant);
      waitingCount -= rows.length;
      await underWay;
      (underWay = send(rows)).catch(() => {}); // met again by the next
    };
    const folder = this.path === "-" ? "." : dirname(this.path);
    for await (const row of deviceRows(linesOf(counting(), this.input.name), folder)) {
      if ("problem" in row) {
        onBad(row);
        continue;
      }
      const problem = this.ownProblem(row, row.needsCredential) ?? problemOf?.(row);
      if (problem !== undefined) {
        onBad({ line: row.line, problem });
        continue;
      }
      const batch = batches.get(row.tenant) ?? { rows: [], fullness: 0 };
      batches.set(row.tenant, batch);
      batch.rows.push(row);
      waitingCount++;
      if ((batch.fullness += this.shareOf(row)) >= 1) await flush(row.tenant);
      if (waitingCount >= WAITING_DEVICES_MAX) for (const each of batches.keys()) await flush(each);
    }
    for (const tenant of batches.keys()) await flush(tenant);
    await underWay;
    this.totalBytes = bytes;
    progress.end();
  }

  private ownProblem(row: DeviceRow, needsCredential = false): string | undefined {
    const { tenant } = this.options;
    if (tenant !== undefined && (row.tenant ?? tenant) !== tenant)
      return `its tenant is ${row.tenant}, and --tenant is ${tenant}`;
    if (!needsCredential || hasCredential(row) || this.needsHash(row)) return undefined;
    return "it has no certificate or password: give one, or add --generate-passwords";
  }

  private needsHash(row: DeviceRow): boolean {
    return (
      row.password !== undefined || (this.options.onPasswords !== undefined && !hasCredential(row))
    );
  }

  /** How much of a batch it takes. */
  private shareOf({ device, password }: DeviceRow): number {
    return Math.max(
      1 / BATCH_DEVICES,
      JSON.stringify(device).length / BATCH_CHARACTERS,
      password === undefined ? 0 : this.options.iterations / BATCH_HASH_ITERATIONS,
    );
  }

  private sentenceOf({ line, problem }: BadRow): string {
    return `${this.input.name}, line ${line}: ${problem}.`;
  }
}

function hasCredential({ device: { certificates = [], passwordHashes = [] } }: DeviceRow): boolean {
  return certificates.length + passwordHashes.length > 0;
}

function withHash({ device }: DeviceRow, hash: string | undefined): NamedDevice {
  if (hash === undefined) return device;
  return { ...device, passwordHashes: [...(device.passwordHashes ?? []), hash] };
}
