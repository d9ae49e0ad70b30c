import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readTextFile } from "../files/text-file.ts";
import { PolicyFolder } from "./policy-folder.ts";

const policy = (Effect: string) =>
  JSON.stringify({ Version: "2012-10-17", Statement: { Effect, Action: "iot:*", Resource: "*" } });
const [ALLOW, DENY] = [policy("Allow"), policy("Deny")];

function load(files: Record<string, string>, needsAttachments = true) {
  const folder = mkdtempSync(join(tmpdir(), "dunlin-policies-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries({
    "a.json": ALLOW,
    "attachments.yaml": "a: ann",
    ...files,
  })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return new PolicyFolder(folder, needsAttachments, readTextFile, () => undefined).load();
}

test.for([
  "deny",
  "deny.jsn",
  "deny.json.txt",
  "deny.yaml",
  "deny.json.bak",
  "more/deny.json",
  "attachments.yml",
  "Attachments.yaml",
  "attachment.yaml",
])("%s is refused, since it would not be read", (name) =>
  expect(() => load({ [name]: DENY }, false)).toThrow(`${name} would not be read`),
);

test("notes, backups and other settings' files may stay", () => {
  const others = { "README.md": DENY, "a.json~": DENY, "a.json.bak": DENY, "..data/a.json": DENY };
  const policies = load({
    ...others,
    "attachments.yaml~": "a: bob",
    acl: "topic a",
    "tls/key": "k",
  });
  expect(policies.namesOf({ tenant: "t", username: "ann" })).toEqual(["a"]);
});

test.for([
  ["", 'attachments.yaml:1: the file is empty; to attach no policy to anyone, write "{}".'],
  ["# soon\n", "attachments.yaml:1: expected lines such as"],
  ["a: ann", "deny.json:1: this policy has a Deny, and no users"],
  ["a: ann\ndeny:", 'attachments.yaml:2: "deny" names nobody; if that is meant, write [].'],
  ["deny:\n  ann\n  bob", 'attachments.yaml:2: "deny" must be a list'],
  ["deny: $Anonymous", "for clients with no name, write $anonymous"],
  ["deny: ann\ndeny: bob", "attachments.yaml:2: this key is on line 1 too."],
  ["deny.json: ann", 'attachments.yaml:1: name a policy without its ".json".'],
  ["__proto__: ann", 'attachments.yaml:1: there is no "__proto__.json"'],
])("the attachments %j are refused", ([text, message]) => {
  expect(() => load({ "deny.json": DENY, "attachments.yaml": text! })).toThrow(message);
});

test("a Deny may be for nobody on purpose, or for those whose token names it", () => {
  expect(load({ "deny.json": DENY, "attachments.yaml": "deny: []" }).get("deny")).toBeDefined();
  expect(load({ "deny.json": DENY }, false).get("deny")).toBeDefined();
});

test("attachments may merge, and a user named $anonymous is not anonymous", () => {
  const policies = load({ "attachments.yaml": "x-all: &all\n  a: [$anonymous]\n<<: *all" });
  expect(policies.namesOf({ tenant: "t" })).toEqual(["a"]);
  expect(policies.namesOf({ tenant: "t", username: "$anonymous" })).toEqual([]);
});

test("every fault of every file comes in one run, with its line", () => {
  const bad = `{"Version": "2012-10-18", "Statement": [
    {"Effect": "Permit", "Action": "iot:Publish", "Resource": ["topic/a",
      "arn:aws:iot:*:*:topic/\${a}/\${b}"]},
    {"Effect": "Deny", "Action": "iot:Pubish", "Note": "", "Condition": {
      "Equals": {"iot:Client": "a"},
      "Bool": {"aws:SecureTransport": ["yes", "no"]}}}]}`;
  const files = { "b.json": bad, "c.json": "{", "attachments.yaml": "b: ann\nd: ann\nc:" };
  const faults = new RegExp(
    [
      'b.json:1: "Version"',
      'b.json:2: "Effect"',
      'b.json:2: "topic/a"',
      'b.json:3: "\\$\\{a}"',
      'b.json:3: "\\$\\{b}"',
      'b.json:4: "Note"',
      'b.json:4: "Resource"',
      'b.json:4: "iot:Pubish"',
      'b.json:5: "Equals"',
      'b.json:5: "iot:Client"',
      'b.json:6: "yes"',
      'b.json:6: "no"',
      "c.json:1: this is not valid JSON",
      'attachments.yaml:2: there is no "d.json"',
      'attachments.yaml:3: "c" names nobody.*$',
    ].join(".*\n.*"),
  );
  expect(() => load(files)).toThrow(faults);
});

test("past a hundred, faults are only counted", () => {
  const Resource = Array.from({ length: 130 }, (_, index) => `topic/${index}`);
  const Statement = { Effect: "Allow", Action: "iot:*", Resource };
  const files = { "a.json": JSON.stringify({ Version: "2012-10-17", Statement }) };
  expect(() => load(files)).toThrow(/"topic\/99".*\nAnd 30 more\.$/);
});
