import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { ZodType } from "zod";
import { createMessage, encodeMessage } from "@dunlin/protocol";
import { FormatError, streams } from "@dunlin/wire";
import { fuzz } from "../../../test/support/damage.ts";
import { decodeBatch, encodeBatch, type InboxEntry } from "./inbox-batch.ts";
import type { Log } from "./ports.ts";
import { Records } from "./records.ts";
import { decodeRetained, encodeRetained } from "./retained.ts";
import { groupSchema, sessionSchema, subscriptionSchema } from "./schemas.ts";

const properties = {
  messageExpiryInterval: 60,
  responseTopic: "r",
  userProperties: [["k", "é"]],
} as const;
const MESSAGES = [
  createMessage({ topic: "a/é", payload: "hello", qos: 2, retain: true, properties }, 1),
  createMessage({ topic: "b", payload: "", qos: 1, retain: false }, 1),
];

const entryOf = (value: Buffer) => ({ key: "key", revision: 1, value });

describe("an inbox batch", () => {
  const anyEntry = fc.record<InboxEntry>({
    message: fc.constantFrom(...MESSAGES),
    qos: fc.constantFrom(1, 2),
    retain: fc.boolean(),
    subscriptionIds: fc.array(fc.integer({ min: 1, max: 2 ** 28 - 1 }), { maxLength: 3 }),
    publisher: fc.nat(),
    origin: fc.option(
      fc.record({ series: fc.string(), number: fc.maxSafeNat(), floor: fc.nat() }),
      { nil: undefined },
    ),
  });
  const batches = fc.sample(fc.array(anyEntry, { minLength: 1, maxLength: 3 }), {
    seed: 1883,
    numRuns: 50,
  });

  test("reads back as it was written", () => {
    const plain = (entry: InboxEntry) => ({ ...entry, message: encodeMessage(entry.message) });
    for (const batch of batches) {
      expect(decodeBatch(encodeBatch(batch), "a batch").map(plain)).toEqual(batch.map(plain));
    }
  });

  test("if damaged, is refused or holds no more than its bytes", () => {
    fuzz(batches.map(encodeBatch), [FormatError], (bytes) => {
      const sizes = decodeBatch(bytes, "a batch").map(
        (each) => each.message.size + each.subscriptionIds.length,
      );
      expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(bytes.length);
    });
  });
});

describe("a retained value", () => {
  const values = MESSAGES.map((message) => encodeRetained({ tenant: "north", message }));

  test("reads back as it was written", () => {
    values.forEach((value, at) => {
      const { tenant, message } = decodeRetained(entryOf(value)).value;
      expect([tenant, encodeMessage(message)]).toEqual(["north", encodeMessage(MESSAGES[at]!)]);
    });
  });

  test("if damaged, is refused or holds no more than its bytes", () => {
    fuzz(values, [FormatError], (bytes) => {
      expect(decodeRetained(entryOf(bytes)).value.message.size).toBeLessThan(bytes.length);
    });
  });
});

const progress = {
  revision: 9,
  offset: 1,
  index: 20,
  open: [
    [18, 8, 0, 2, "released"],
    [19, 9, 0, 2, { inbox: "i", subscriptionId: 0, retain: false }],
  ],
  unsureThrough: 0,
  seen: [["series", 3, [4, 6]]],
};
const state = {
  inbox: "i",
  expirySeconds: 60,
  progress,
  received: { routed: [1], unrouted: [[2, "series", 7]] },
  replay: { doneThrough: 2, after: [3, "a"], open: [[40_000, "key", 1, 0, false]] },
};
const will = { message: encodeMessage(MESSAGES[0]!).toString("base64"), delaySeconds: 5 };
const options = { qos: 1, noLocal: false, retainAsPublished: true, subscriptionId: 3 };

const client = { tenant: "t", clientId: "c", identity: { tenant: "t", username: "u" } };

const RECORDS: [string, ZodType<object>, object][] = [
  ["session", sessionSchema, { ...client, offlineSinceMs: 1, will, state }],
  ["subscription", subscriptionSchema, { ...client, text: "a/#", filter: "a/#", ...options }],
  [
    "group",
    groupSchema,
    { tenant: "t", shareName: "g", filter: "a", cursor: "", series: "s", progress },
  ],
];

describe.for(RECORDS)("a %s record", ([, schema, record]) => {
  const records = new Records({ names: streams.sessions } as Log, schema);
  const decode = (bytes: Buffer) => records.decode(entryOf(bytes)).value;
  const json = (value: unknown) => Buffer.from(JSON.stringify(value));

  test("is read with a field that this release does not know, but not with a newer version", () => {
    expect(decode(json({ v: 1, ...record, later: true }))).toMatchObject(record);
    expect(() => decode(json({ v: 2, ...record }))).toThrow(/format version 2.*upgrade/);
  });

  test("if damaged, is refused or is a whole record", () => {
    fuzz([json({ v: 1, ...record })], [FormatError], (bytes) => {
      expect(decode(bytes)).toHaveProperty("tenant");
    });
  });

  test("is refused if it is other JSON, however deep", () => {
    const deep = Buffer.from(`{"v":1,"tenant":${"[".repeat(50_000)}${"]".repeat(50_000)}}`);
    for (const bytes of [...[null, 1, "", [], {}, { v: 1 }].map(json), deep]) {
      expect(() => decode(bytes)).toThrow(FormatError);
    }
  });
});
