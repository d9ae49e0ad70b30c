import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { generatePassword } from "@dunlin/access";
import { linesOf } from "../commands/lines.ts";
import { deviceRows } from "./device-file.ts";

const ID = "ab".repeat(32);
const { hash } = generatePassword();

async function read(text: string) {
  const rows = [];
  for await (const row of deviceRows(linesOf(Readable.from([Buffer.from(text)]), "file"), "."))
    rows.push("problem" in row ? `${row.line}: ${row.problem}` : row);
  return rows;
}

const lamp = {
  name: "Küche, 1",
  isEnabled: false,
  certificates: [ID],
  policies: ["a", "b"],
  attributes: { Room: "007" },
};

test.each([
  ["plain", `name,enabled,certificate,policies,attribute.Room\n"Küche, 1",false,${ID},a;b,007`],
  [
    "with a mark and CRLF",
    `\uFEFF"Name","Enabled","Cert","Policy","attribute.Room"\r\n"Küche, 1",FALSE,${ID},"a\r\nb",007\r\n`,
  ],
  [
    "with semicolons",
    `sep=;\nThing Name;enabled;certificateId;policy;policy;attribute.Room;\nKüche, 1;no;${ID};a;b;"=""007""";\n;;;;;;\n`,
  ],
  [
    "with tabs, under a title",
    `Fleet\t\t\n\nname\tenabled\tfingerprint\tpolicies\tattributes.Room\n Küche, 1 \t0\t${ID.toUpperCase()}\ta; b\t007`,
  ],
  ["as JSON lines", `\n${JSON.stringify(lamp)}\r\n`],
])("a device is read the same %s", async (_, text) => {
  expect(await read(text)).toMatchObject([{ device: lamp }]);
});

test("a Mosquitto password file keeps its hashes, and no problem quotes a password", async () => {
  const rows = await read(`# users\nann:${hash}\nbob:secret\nsecret\n`);
  expect(rows).toMatchObject([
    { line: 2, device: { name: "ann", passwordHashes: [hash] } },
    expect.stringMatching(/^3: .*mosquitto_passwd -U/),
    '4: a line must be a user name, ":" and a hash',
  ]);
  expect(JSON.stringify(rows)).not.toContain("secret");
});

test.each([
  "Total,,",
  "TOTAL:,,",
  "Total,2,",
  "Total: 2 devices,,",
  "Total devices,,",
  "Grand Total,,",
  "Hall A Total,,",
  "Subtotal,,",
  "Total général,,",
  "Gesamtergebnis,,",
  "合計,,",
])("the row of totals %j is refused", async (row) => {
  expect(await read(`name,password,cert\n${row}`)).toEqual([
    expect.stringMatching(/^2: it looks like a row of totals/),
  ]);
});

test.each([
  ["total-7,,", "total-7"],
  ["Total flow meter,,", "Total flow meter"],
  ["checksum,,", "checksum"],
  [`Total,,${ID}`, "Total"],
  ['="Total",,', "Total"],
  ['"=""Hall A Total""",,', "Hall A Total"],
])("the row %j is a device", async (row, name) => {
  expect(await read(`name,password,cert\n${row}`)).toMatchObject([{ device: { name } }]);
});

test("every bad row is reported, with its line", async () => {
  const rows = [
    '"two\nlines",,',
    "1.23E+14,,",
    "a,maybe,",
    "b,,missing.pem",
    "c",
    "d,,,x",
    "e\u00a0f,,",
    ",true,",
    '"open,,',
  ];
  expect(await read(["name,enabled,cert", ...rows].join("\n"))).toEqual([
    expect.stringMatching(/^2: name: U\+000A/),
    "4: a spreadsheet has changed its cell 1: format that as text",
    '5: enabled is "maybe": write true or false',
    expect.stringMatching(/^6: Cannot read .*missing.pem/),
    "7: it has 1 cells, and the header has 3",
    "8: its cell 4 is under no heading",
    expect.stringMatching(/^9: name: U\+00A0 is a no-break space/),
    "10: name: it is empty",
    expect.stringMatching(/^11: a quotation mark is not closed/),
  ]);
});

test.each([
  ["", "1: the file is empty"],
  ["name,enabeld\na,false", '1: the column "enabeld" is none of'],
  ["name,user\na,b", '1: the column "user" is there twice'],
  ["ann:secret", "1: this is neither CSV"],
  ['[{"name":"a"}]', "1: this is a JSON list"],
  ['{"name":"a","enabled":false}', '1: Unrecognized key: "enabled"'],
])("%j is refused", async (text, problem) => {
  expect(await read(text)).toEqual([expect.stringContaining(problem)]);
});
