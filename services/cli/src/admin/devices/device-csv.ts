import { pipeline, Readable } from "node:stream";
import { parse, type CsvError } from "csv-parse";
import { StartupError } from "@dunlin/runtime";
import { fingerprintsOfCell, listOf } from "./certificate.ts";
import { toRow, type BadRow, type DeviceRow } from "./device-row.ts";

const DELIMITERS = [",", ";", "\t", "|"];
const RECORD_CHARACTERS_MAX = 1024 * 1024;
const CHUNK_CHARACTERS = 64 * 1024;
const ATTRIBUTE = /^attributes?[.:](.+)$/i;

/** What spreadsheets, in some common languages, call a row of totals. */
const TOTAL =
  "(sub-?)?totals?|totale|totaal|sum|summe|summa|suma|gesamt(summe|ergebnis)?|ergebnis|итого?|合計|合计|総計|总计|集計|汇总|합계";
/** Such as "Total", "Total: 42", "Total devices", "Grand Total" and "Hall A Total". */
const TOTALS_LABEL = new RegExp(
  `^(.* )?(${TOTAL})( (devices|things|count|g[eé]n[eé]ral|geral))?( ?[:(].*)?$`,
  "iu",
);

/** Each field's headings, with no case, spaces or punctuation. */
const HEADINGS = {
  name: /^(name|device(name)?|thing(name)?|user(name)?)$/,
  tenant: /^tenant$/,
  type: /^(thing)?type(name)?$/,
  enabled: /^(is)?enabled$/,
  certificate: /^(cert(ificate)?(s|pem|id|file)?|fingerprints?)$/,
  policy: /^polic(y|ies|yname)$/,
  password: /^password$/,
  passwordHash: /^passwordhash(es)?$/,
  messageRate: /^(maxmessagerate|messageratemax)$/,
  byteRate: /^(maxbyterate|byteratemax)$/,
};
const KNOWN =
  "name, tenant, type, enabled, certificate, policies, password, password_hash, max_message_rate, max_byte_rate and attribute.KEY";

type Field = keyof typeof HEADINGS;
const LISTS: readonly Field[] = ["certificate", "policy", "passwordHash"];

/** Unset for a column with no heading. */
type Column = { readonly field: Field } | { readonly attribute: string } | undefined;

function fieldOf(heading: string): Field | undefined {
  const plain = heading.toLowerCase().replace(/[\s"_-]/g, "");
  return (Object.keys(HEADINGS) as Field[]).find((field) => HEADINGS[field].test(plain));
}

/** If a line is the header, what lies between its columns. */
export function delimiterOf(line: string): string | undefined {
  return DELIMITERS.find((each) => line.split(each).some((cell) => fieldOf(cell) === "name"));
}

/** `lines` begin with the header, which is the file's line `firstLine`. Paths start in `folder`. */
export async function* csvRows(
  lines: AsyncIterable<string>,
  { delimiter, firstLine, folder }: { delimiter: string; firstLine: number; folder: string },
): AsyncGenerator<DeviceRow | BadRow, void> {
  let fault: CsvError | undefined;
  const parser = parse({
    delimiter,
    record_delimiter: "\n",
    relax_column_count: true,
    relax_quotes: true,
    max_record_size: RECORD_CHARACTERS_MAX,
    // A stream that fails drops the rows before the fault, whose own problems would go unreported.
    skip_records_with_error: true,
    on_skip: (error) => void (fault ??= error),
  });
  pipeline(Readable.from(chunksOf(lines)), parser, () => {});
  let header: { text: string; columns: Column[] } | undefined;
  let nextLine = firstLine;
  for await (const cells of parser as AsyncIterable<string[]>) {
    const [line, text] = [nextLine, cells.join()];
    nextLine += text.split("\n").length;
    if (header === undefined) {
      header = { text, columns: cells.map(columnOf) };
      const problems = headerProblems(cells, header.columns);
      if (problems.length > 0) return yield* problems.map((problem) => ({ line, problem }));
    } else if (text !== header.text && cells.some((cell) => cell.trim() !== "")) {
      const { columns } = header;
      const password = cells[columns.findIndex((each) => isField(each, "password"))] || undefined;
      yield toRow(line, () => fieldsOf(columns, cells, folder), password);
    }
  }
  if (fault)
    yield { line: nextLine, problem: "a quotation mark is not closed, or a row is over 1 MiB" };
}

async function* chunksOf(lines: AsyncIterable<string>): AsyncGenerator<string> {
  let chunk = "";
  for await (const line of lines) {
    if ((chunk += `${line}\n`).length < CHUNK_CHARACTERS) continue;
    yield chunk;
    chunk = "";
  }
  yield chunk;
}

function columnOf(heading: string): Column {
  const [attribute, field] = [ATTRIBUTE.exec(heading.trim())?.[1]?.trim(), fieldOf(heading)];
  return attribute === undefined ? field && { field } : { attribute };
}

function isField(column: Column, field: Field): boolean {
  return column !== undefined && "field" in column && column.field === field;
}

/** A column is never passed over, since a misspelt "enabled" would let devices in. */
function headerProblems(headings: string[], columns: Column[]): string[] {
  const keys = columns.map((column) => JSON.stringify(column));
  return columns.flatMap((column, at) => {
    const heading = JSON.stringify(headings[at]!.trim());
    if (column === undefined)
      return heading === '""' ? [] : `the column ${heading} is none of ${KNOWN}`;
    const mayRepeat = LISTS.some((field) => isField(column, field));
    return mayRepeat || keys.indexOf(keys[at]!) === at
      ? []
      : `the column ${heading} is there twice`;
  });
}

function fieldsOf(columns: Column[], cells: string[], folder: string): unknown {
  if (cells.length < columns.findLastIndex(Boolean) + 1)
    throw new StartupError(`it has ${cells.length} cells, and the header has ${columns.length}`);
  const given: Partial<Record<Field, string>> = {};
  const attributes: [string, string][] = [];
  const certificates: string[] = [];
  for (const [at, cell] of cells.entries()) {
    const [column, text] = [columns[at], textOf(cell)];
    if (text === "") continue;
    if (column === undefined) throw new StartupError(`its cell ${at + 1} is under no heading`);
    if (isField(column, "password") && text !== cell)
      throw new StartupError("its password starts or ends in a space, or is a formula");
    if (/^(\d([.,]\d+)?E\+\d+|#(N\/A|NAME\?|REF!|VALUE!))$/.test(text))
      throw new StartupError(`a spreadsheet has changed its cell ${at + 1}: format that as text`);
    if ("attribute" in column) attributes.push([column.attribute, text]);
    else if (column.field === "certificate") certificates.push(...fingerprintsOfCell(text, folder));
    else given[column.field] = given[column.field] ? `${given[column.field]};${text}` : text;
  }
  // Such a row would get a generated password, or have its count taken for one.
  const nameCell = cells[columns.findIndex((each) => isField(each, "name"))]!.trim();
  if (certificates.length === 0 && given.passwordHash === undefined && isTotalsLabel(nameCell)) {
    throw new StartupError(
      'it looks like a row of totals: remove it, or if it is a device, write its name as ="NAME"',
    );
  }
  return {
    name: given.name ?? "",
    tenant: given.tenant,
    type: given.type,
    isEnabled: given.enabled === undefined ? undefined : truthOf(given.enabled),
    certificates,
    passwordHashes: listOf(given.passwordHash ?? ""),
    policies: listOf(given.policy ?? ""),
    attributes: Object.fromEntries(attributes),
    messageRateMax: given.messageRate && countOf(given.messageRate),
    byteRateMax: given.byteRate && countOf(given.byteRate),
  };
}

/** A name that is written as text, like `="Total"`, is meant as it stands. */
function isTotalsLabel(cell: string): boolean {
  return !cell.startsWith('="') && TOTALS_LABEL.test(cell);
}

/** `="007"` is how a file keeps a spreadsheet from dropping the zeros. */
function textOf(cell: string): string {
  const text = cell.trim();
  if (/^"[^]*"$/.test(text) && text !== cell)
    throw new StartupError("a space comes before a quotation mark: remove it");
  return /^="(.*)"$/.exec(text)?.[1] ?? text;
}

function truthOf(text: string): boolean {
  if (/^(true|yes|y|1|on|enabled|active)$/i.test(text)) return true;
  if (/^(false|no|n|0|off|disabled|inactive)$/i.test(text)) return false;
  throw new StartupError(`enabled is ${JSON.stringify(text)}: write true or false`);
}

function countOf(text: string): number {
  if (/^\d+([.,]00?)?$/.test(text)) return parseInt(text);
  throw new StartupError(
    `the rate ${JSON.stringify(text)} must be a whole number, in digits alone`,
  );
}
