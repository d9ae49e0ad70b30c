import { matches } from "@dunlin/topic";
import fc from "fast-check";
import { expect, test } from "vitest";
import { disjoint, overlap, patternsOf, subjectOf, topicOf } from "./subjects.ts";

const cases = [
  // As NATS's own MQTT listener has them.
  ["", "a/b", "a.b"],
  ["", "/a", "/.a"],
  ["", "a/", "a./"],
  ["", "a//b", "a./.b"],
  ["", "a.b", "a//b"],
  ["iot", "größe/100%", "iot.größe.100%"],
  ["iot", "$aws/rules/x", "iot.$aws.rules.x"],
  // Ours.
  ["iot", "a b/*/>", "iot.a/20b./2A./3E"],
  ["", "$JS/API/STREAM/DELETE/x", "/24JS.API.STREAM.DELETE.x"],
  ["", "_INBOX/x", "/5FINBOX.x"],
  ["", "dunlin/v1/roster", "/64unlin.v1.roster"],
  ["", "dunlin_capacity_probe", "/64unlin_capacity_probe"],
  ["", "dunlins/x", "dunlins.x"],
] as const;

test.for(cases)("under %j, %s is %s", ([prefix, topic, subject]) => {
  expect(subjectOf(prefix, topic)).toBe(subject);
  expect(topicOf(prefix, subject)).toBe(topic);
});

test.for(["$JS.API.INFO", "_INBOX.x", "dunlin.v1.roster", "a/b", "a./2F", "a./~00"])(
  "no topic has the subject %s",
  (subject) => expect(topicOf("", subject, "other")).toBeUndefined(),
);

const piece = fc.constantFrom(
  ...["a", ".", " ", "*", ">", "20", "~", "%", "é", "😀", "$JS", "$KV", "_INBOX", "_R_", "dunlin"],
  "é".repeat(70),
  "x".repeat(2100),
);
const level = fc.array(piece, { maxLength: 3 }).map((pieces) => pieces.join(""));
const levels = fc
  .array(level, { minLength: 1, maxLength: 5 })
  .filter((all) => all.join("/") !== "");
const anyTopic = fc.oneof(
  { weight: 9, arbitrary: levels.map((all) => all.join("/")) },
  { weight: 1, arbitrary: levels.map((all) => `${"level/".repeat(400)}${all.join("/")}`) },
);
const anyPrefix = fc.constantFrom("", "iot.north");

test("a subject is literal, short and not reserved, and leads back to its topic", () => {
  const property = fc.property(anyPrefix, anyTopic, (prefix, topic) => {
    const subject = subjectOf(prefix, topic);
    expect(subject).toMatch(/^[^\s*>.]+(\.[^\s*>.]+)*$/);
    expect(subject).not.toMatch(/^(\$|_INBOX|_R_|dunlin\.)/);
    expect(Buffer.byteLength(subject)).toBeLessThanOrEqual(2048);
    expect(topicOf(prefix, subject, topic)).toBe(topic);
    if (topic.length < 200) expect(topicOf(prefix, subject)).toBe(topic);
    else expect(subjectOf(prefix, `${topic}x`)).not.toBe(subject);
  });
  fc.assert(property, { numRuns: 1000 });
});

test("of the patterns for some filters, exactly one covers each topic that they match", () => {
  const edit = fc.array(fc.constantFrom("keep", "keep", "+", "#"), { minLength: 6, maxLength: 6 });
  const edits = fc.array(edit, { minLength: 1, maxLength: 3 });
  const property = fc.property(anyPrefix, levels, edits, (prefix, all, changes) => {
    const topic = all.join("/");
    const filters = changes.map((change) => {
      const edited = all.map((each, at) => (change[at] === "keep" ? each : change[at]));
      if (change[5] === "#") edited.push("#");
      return edited.join("/").replace(/#.*/, "#");
    });
    fc.pre(filters.some((filter) => matches(filter, topic)));
    const patterns = disjoint(filters.flatMap((filter) => patternsOf(prefix, filter)));
    const subject = subjectOf(prefix, topic);
    expect(patterns.filter((pattern) => overlap(pattern, subject))).toHaveLength(1);
  });
  fc.assert(property, { numRuns: 1000 });
});
