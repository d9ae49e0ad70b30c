import { matches } from "@dunlin/topic";
import fc from "fast-check";
import { expect, test } from "vitest";
import type { Action } from "../access.ts";
import { parseAclFile } from "./acl-file.ts";
import { Acl } from "./acl.ts";

const load = (text: string) => new Acl(parseAclFile({ path: "acl", text }));

const acl = load(`topic read public/#
pattern write devices/%c/#
pattern read users/%u/#
pattern deny users/%u/secret
pattern read %c/inbox
pattern read $%u/#
user Hall Lamp
topic write zigbee/Hall Lamp
user alice
topic readwrite #
topic deny vault/#
topic read $SYS/broker/uptime`);

const cases: [string, string | undefined, string, Action, string, number | false][] = [
  ["lines before any user are for the anonymous", undefined, "c", "receive", "public/a", 1],
  ["and for nobody else", "bob", "c", "receive", "public/a", false],
  ["read is not write", undefined, "c", "publish", "public/a", false],
  ["%c is the client id", "bob", "c", "retain", "devices/c/t", 2],
  ["and no other", "bob", "c", "publish", "devices/d/t", false],
  [
    "a client id with levels gets nothing from a pattern",
    "bob",
    "c/1",
    "publish",
    "devices/c/1/t",
    false,
  ],
  ["not even from one without %c", "bob", "c/1", "receive", "users/bob/a", false],
  ["nor does a user with levels", "bob/secret", "c", "receive", "users/bob/secret", false],
  ["its own lines still count", "Hall Lamp", "c/1", "publish", "zigbee/Hall Lamp", 8],
  ["a wildcard in a client id is refused", "bob", "+", "publish", "devices/d/t", false],
  ["HTTP has no client id", "bob", "", "publish", "devices//t", false],
  ["%u is the user", "bob", "c", "receive", "users/bob/a", 3],
  ["a name is not substituted twice", "%c", "bob", "receive", "users/bob/a", false],
  ["the anonymous have no %u", undefined, "c", "receive", "users/undefined/a", false],
  ["a pattern's denial wins over its grant", "bob", "c", "receive", "users/bob/secret", false],
  [
    "a user's grant wins over a pattern's denial",
    "alice",
    "c",
    "receive",
    "users/alice/secret",
    10,
  ],
  ["a denial wins over an earlier grant", "alice", "c", "receive", "vault/a", false],
  ["names and topics may have spaces", "Hall Lamp", "c", "publish", "zigbee/Hall Lamp", 8],
  ["# does not cover $ topics", "alice", "c", "receive", "$SYS/broker/version", false],
  ["nor does a client id", "bob", "$SYS", "receive", "$SYS/inbox", false],
  ["a rule that starts with $ does", "alice", "c", "receive", "$SYS/broker/uptime", 12],
  ["also a pattern", "bob", "c", "receive", "$bob/a", 6],
];
test.for(cases)("%s", ([, username, clientId, action, topic, line]) => {
  const { isAllowed, rule } = acl.permitsOf(username, clientId).explain(action, topic);
  expect(isAllowed && Number(/^acl:(\d+): /.exec(rule)?.[1])).toBe(line);
});

test("anyone may connect and subscribe", () => {
  const permits = load("# nobody").permitsOf("bob", "c");
  expect([permits.allows("connect", "c"), permits.allows("subscribe", "#")]).toEqual([true, true]);
});

test.for([
  ["\n# note\nalice:hunter2", 'acl:3: a line must start with "user", "topic", "pattern" or "#".'],
  ["topic raed a", 'acl:1: "raed" must be one of read, write, readwrite, deny.'],
  ["topic read a/#/b", "acl:1: # must be the whole of the last level."],
  ["user bob # the builder", "acl:1: a comment must have a line of its own."],
  ["user", 'acl:1: nothing follows "user".'],
  [" \n\t\n", "acl:1: the file is empty; to grant nothing to anyone, write a comment in it"],
  ["topic deny", 'acl:1: no topic follows "deny".'],
  ["topic deny:a", 'acl:1: a space must follow "deny".'],
  ["topic deny write a", "acl:1: give one of read,"],
  ["topic read a deny", "acl:1: give one of read,"],
  ["topic read a topic deny a/b", "acl:1: each rule must have a line of its own."],
  ["user bob topic a", "acl:1: each rule must have a line of its own."],
  ["\ntopic deny\u00a0a", "acl:2: U+00A0 is a no-break space"],
  ["user bob\u200e", "acl:1: U+200E looks like a space or nothing"],
  ["topic deny ku\u0308che", "acl:1: an accent is apart"],
  ...[
    "“a”",
    '"a/b"',
    "'a'",
    "a // why",
    "a ; why",
    "a;",
    "a, b",
    "a/ b",
    "a/*",
    "a/%c",
    "$share/g/a",
    "a/${id}",
    "a/{id}",
  ].map((filter) => [`topic deny ${filter}`, "acl:1: this would deny nothing: "]),
  ["pattern deny a/%U", "acl:1: this would deny nothing: the only variables are %c and %u."],
  ...["*", "%u", "ann, bob", '"bob"', "bob:", "bob #", "bob // why", "${USER}"].map((user) => [
    `user ${user}\ntopic deny a`,
    "acl:1: the denial on line 2 would apply to nobody: ",
  ]),
])("%j is refused", ([text, message]) => {
  expect(() => load(text!)).toThrow(message);
});

test.for([
  "Hall Lamp/set",
  "Ann’s phone",
  "a%20b",
  "/a/",
  "küche/温度",
  "می\u200cروم",
  "a/{0A1B-22}",
])("%j is a real topic, and can be denied", (topic) => {
  const permits = load(`# a\u00a0note\npattern #\npattern deny ${topic}`).permitsOf("bob", "c");
  expect([permits.allows("publish", topic), permits.allows("publish", "x")]).toEqual([false, true]);
});

test("the index agrees with reading the rules one by one", () => {
  const levels = (...names: string[]) =>
    fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 3 }).map((all) => all.join("/"));
  const rule = fc.record({
    keyword: fc.constantFrom("topic", "pattern"),
    mode: fc.constantFrom("read", "write", "deny"),
    filter: fc
      .tuple(levels("a", "b", "+", "%c", "%u", "a%c"), fc.constantFrom("", "/#"))
      .map((parts) => parts.join("")),
  });
  const name = levels("a", "b");
  const property = fc.property(
    fc.array(
      rule.filter((each) => each.keyword + each.mode !== "topicdeny" || !each.filter.includes("%")),
    ),
    name,
    name,
    levels("a", "b", "aa"),
    (rules, user, id, topic) => {
      const text = rules
        .map(({ keyword, mode, filter }) => `${keyword} ${mode} ${filter}`)
        .join("\n");
      const fill = (filter: string) => filter.replaceAll("%c", id).replaceAll("%u", user);
      const has = (keyword: string, mode: string) =>
        rules.some(
          (each) =>
            each.keyword === keyword &&
            each.mode === mode &&
            matches(keyword === "pattern" ? fill(each.filter) : each.filter, topic),
        );
      const expected =
        !has("topic", "deny") &&
        (has("topic", "read") ||
          (!(user + id).includes("/") && !has("pattern", "deny") && has("pattern", "read")));
      expect(load(`user ${user}\n${text}`).permitsOf(user, id).allows("receive", topic)).toBe(
        expected,
      );
    },
  );
  fc.assert(property, { numRuns: 1000 });
});
