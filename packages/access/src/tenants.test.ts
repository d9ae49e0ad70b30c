import { expect, test } from "vitest";
import { Tenants } from "./tenants.ts";

const load = (text: string) => new Tenants({ path: "t", text });

test.for([
  "\n    ann\n    bob",
  "\n    -ann\n    -bob",
  "\n    - ann\n      - bob",
  "\n    - ann, bob",
  "\n    - ann,",
  "\n    – ann",
  "\n    - ann:",
  "\n    - ann\n    -",
  "\n    - ann#why",
  "\n    - ann // why",
  " |\n    ann",
  " [ann\n    bob]",
  " [ann bob]",
  " [[ann]]",
  " [“ann”]",
  ' [ann"]',
  " ann; bob",
  " ann|bob",
  " (ann)",
  " ~",
  " null",
  " ${USERS}",
  " {{ users }}",
  " &ann",
  " $anonymous",
  ' ["ann\u00a0"]',
  "",
])("users:%j is refused with a line", (users) => {
  expect(() => load(`acme:\n  users:${users}\n`)).toThrow(/^t:[234]: /);
});

test.for([
  ["ann@example.com", "ann@example.com"],
  ["007", "007"],
  ["zoë", "zoë"],
  ["00:1a:2b", "00:1a:2b"],
  ['"Hall Lamp"', "Hall Lamp"],
  ["'Acme, Inc.'", "Acme, Inc."],
  ['"auth0|1"', "auth0|1"],
  ['"a\\u00a0b"', "a\u00a0b"],
])("%s is a name", ([written, name]) => {
  expect(load(`acme:\n  users:\n    - ${written} # why\n`).tenantOf(name)).toBe("acme");
});

test.for([
  ["\n", 't:1: there is no tenant here; for only one tenant, write "default:".'],
  ["# none\n", "t:1: there is no tenant here"],
  ["a:\nb:\na:", "t:3: this key is on line 1 too."],
  ["acme:\nusers:", 't:2: "users" must be indented'],
  ["Default:\n  max-connections: 1", 't:1: "Default" is not the default tenant'],
  ["a:\n  aws-account: 12345678901", 't:2: "aws-account" must be 12 digits.'],
  ["a:\n  aws-region: eu-wset-1", 't:2: "aws-region" must be a region'],
  ["a:\n  <<: base", 't:2: "<<" must name keys and values'],
  ["a: &a\n  <<: *a", "t:2: "],
  ["a: &a\n  max-conections: 1\nb:\n  <<: *a", 't:2: "max-conections" is not a key'],
  [`a: ${"[".repeat(100)}${"]".repeat(100)}`, "t:1: this is nested more than 32 deep."],
])("%j is refused", ([text, message]) => expect(() => load(text!)).toThrow(message));

test("<< merges, and what is written out wins", () => {
  const tenants = load(`.small: &small { max-connections: 1, max-message-rate: 2 }
big: &big { max-connections: 3 }
acme:
  max-message-rate: 4
  <<: [*big, *small]
  users: ann`);
  expect(tenants.settingsOf(tenants.tenantOf("ann")!)).toMatchObject({
    connectionsMax: 3,
    messageRateMax: 4,
  });
});

test("aliases that multiply are refused", () => {
  const lines = Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);
  expect(() => load(`a0: &a0 x\n${lines.join("\n")}`)).toThrow("more than 4000000 values");
});

test("20,000 tenants that share their limits, each with a wildcard", () => {
  const each = Array.from({ length: 20_000 }, (_, n) => `t${n}: {<<: *all, users: ["t${n}-*"]}`);
  const tenants = load(`"*": &all {max-connections: 5}\n${each.join("\n")}`);
  const misplaced = each.filter((_, n) => tenants.tenantOf(`t${n}-a`) !== `t${n}`);
  expect([misplaced, tenants.settingsOf("t19999").connectionsMax]).toEqual([[], 5]);
});

test("a file that the parser could not hold in memory is refused", () => {
  expect(() => load("a:\n".repeat(3_000_000))).toThrow("t:1: the file is larger than 8 MiB.");
});
