import { expect, test } from "vitest";
import { digestOf, parseOperatorsFile } from "./operators-file.ts";

const TOKEN = "0123456789012345";
const parse = (text: string) => parseOperatorsFile({ path: "FILE", text });

test("a token is given as it is or as its hash, and only a viewer is kept from payloads", () => {
  const operators = parse(`
ann@example.com: { role: operator, tenant: acme, token: ${TOKEN} }
vic: { role: viewer, token-sha256: ${digestOf("vic").toUpperCase()} }
rex: { role: viewer, payloads: yes, token-sha256: ${digestOf("rex")} }`);
  expect([TOKEN, "vic", "rex"].map((token) => operators.get(digestOf(token)))).toEqual([
    { name: "ann@example.com", role: "operator", tenant: "acme", seesPayloads: true },
    { name: "vic", role: "viewer", seesPayloads: false },
    { name: "rex", role: "viewer", seesPayloads: true },
  ]);
  expect(parse("{}").size).toBe(0);
});

test.for([
  ["", 'write "{}" for nobody'],
  [`- ann: { role: admin, token: ${TOKEN} }`, "list each operator's name"],
  [`ann: { token: ${TOKEN} }`, '"role" must be viewer, operator or admin'],
  [
    `ann:\n  role: admin\n  token: ${TOKEN}\n  tenant:`,
    'FILE:4: "tenant" must be a tenant\'s name',
  ],
  [`ann:\n  role: admin\n  token: ${TOKEN}\ntenant: acme`, 'FILE:4: "tenant" must be indented'],
  [`ann: { role: admin, token: ${TOKEN}, tennant: acme }`, '"tennant" is not a key'],
  [`ann: { role: operator, token: ${TOKEN}, payloads: false }`, "only a viewer can be kept"],
  ["ann: { role: admin }", 'needs one of "token" and "token-sha256"'],
  ["ann: { role: admin, token: short }", "at least 16 characters"],
  ['ann: { role: admin, token: "${THE_TOKEN_OF_ANN}" }', "holds a placeholder"],
  [`ann: { role: admin, token-sha256: ${TOKEN} }`, "64 hexadecimal digits"],
  [
    `a: { role: admin, token: ${TOKEN} }\nb: { role: viewer, token: ${TOKEN} }`,
    'same token as "a"',
  ],
  [`own-token: { role: admin, token: ${TOKEN} }`, "is reserved"],
])("%j is refused, without its token", ([text, sentence]) => {
  expect(() => parse(text)).toThrow(sentence);
  expect(() => parse(text)).not.toThrow(TOKEN);
});
