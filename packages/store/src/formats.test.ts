import { describe, expect, test } from "vitest";
import { z } from "zod";
import { ByteReader, createMessage, encodeMessage } from "@dunlin/protocol";
import { decoding, deliveryOptions, FormatError, writtenVersion } from "@dunlin/wire";
import { fuzz } from "../../../test/support/damage.ts";
import { decodePiece, encodePiece, RecordKind } from "./log/record.ts";
import { MemoryStream } from "./memory-stream.testing.ts";
import { groupOf, sessionOf, subscriptionOf } from "./owner/edge.testing.ts";
import { encodeRecord, Records } from "./records.ts";
import { decodeRetained, encodeRetained } from "./retained.ts";
import { applyEntries } from "./state/apply.ts";
import { EntryWriter } from "./state/entries.ts";
import { snapshotOf } from "./state/snapshot.ts";
import { PartitionState } from "./state/state.ts";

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

describe("a piece of a record", () => {
  const piece = { kind: RecordKind.Snapshot, index: 200, count: 300, body: Buffer.from("body") };
  const bytes = encodePiece("writer", piece);

  test("reads back as it was written", () => {
    expect(decodePiece(entryOf(bytes), "journal")).toEqual(piece);
  });

  test("if damaged, is refused", () => {
    fuzz([bytes], [FormatError], (damaged) => {
      decodePiece(entryOf(damaged), "journal");
      expect(damaged).toEqual(bytes);
    });
  });

  test("is refused with any other size for its writer's name", () => {
    for (let size = 0; size < bytes.length; size++) {
      if (size === bytes.readUInt16BE(2)) continue;
      const damaged = Buffer.from(bytes);
      damaged.writeUInt16BE(size, 2);
      expect(() => decodePiece(entryOf(damaged), "journal")).toThrow(FormatError);
    }
  });
});

describe("entries", () => {
  const assignee = { session: "lamp", inbox: 1, subscriptionId: 0, retain: false };
  const [plain, withIds] = [deliveryOptions(1, false), deliveryOptions(2, true, [7, 2 ** 28 - 1])];
  const writer = new EntryWriter();
  writer.change({
    kind: "session",
    key: "lamp",
    revision: 1,
    record: sessionOf("lamp", { inbox: 1 }),
  });
  writer.change({ kind: "group", key: "g", revision: 2, record: { ...groupOf("g"), inbox: 2 } });
  writer.change({
    kind: "subscription",
    inbox: 1,
    revision: 3,
    text: "a",
    record: subscriptionOf("a"),
  });
  for (const slot of [1, 2, 3, 4]) {
    writer.message(slot, Buffer.from(`message ${slot}`));
    writer.enqueue(slot, { series: "s", number: 2 ** 40 + slot, floor: 0 }, [
      { inbox: 1, options: withIds },
      { inbox: 2, options: plain },
    ]);
  }
  writer.finish(1, 0);
  writer.release(1, 1);
  writer.skip(1, 3, 4);
  writer.change({ kind: "assignee", inbox: 2, index: 1, assignee });
  writer.retain("key", 4, encodeRetained({ tenant: "north", message: MESSAGES[0]! }));
  writer.batch("edge", 9, 8, Buffer.from("results"));
  const record = writer.bytes.take();

  function stateOf(bytes: Buffer) {
    const state = new PartitionState();
    decoding("a record", () => applyEntries(state, new ByteReader(bytes), 5));
    return state;
  }
  const snapshot = Buffer.concat([...snapshotOf(stateOf(record))]);

  test.for([
    ["a record", record],
    ["the snapshot of its state", snapshot],
  ] as const)("of %s give the state that was written", ([, bytes]) => {
    const { inboxes, table, retained, edges, unannounced, revision } = stateOf(bytes);
    const [lamp, group] = [inboxes.get(1)!, inboxes.get(2)!];
    const textAt = (slot: number) =>
      slot &&
      record.toString("utf8", table.offsetOf(slot), table.offsetOf(slot) + table.sizeOf(slot));

    const texts = [0, 1, 2, 3, 4]
      .map((index) => lamp.find(index))
      .map((item) => item && textAt(item.slot));
    expect(texts).toEqual([undefined, 0, "message 3", undefined, "message 4"]);
    expect([lamp.find(4)!.options, table.recordOf(4), revision]).toEqual([withIds, 5, 4]);
    expect(group.find(1)).toMatchObject({ options: plain, assignee });
    expect(lamp.seen!.has({ series: "s", number: 2 ** 40 + 1, floor: 0 })).toBe(true);
    expect(retained.byKey.get("key")).toMatchObject({ tenant: "north", topic: "a/é" });
    expect(edges.get("edge")).toEqual({
      highest: 9,
      results: new Map([[9, Buffer.from("results")]]),
    });
    expect([...unannounced.values()]).toMatchObject([{ inbox: 1, filter: "a" }]);
  });

  test("if damaged, are refused or take bounded memory", () => {
    fuzz([record, snapshot], [FormatError], (bytes) => {
      expect(stateOf(bytes).table.userCount).toBeLessThanOrEqual(bytes.length);
    });
  });

  test("are refused if they name a slot that no table could have", () => {
    const writer = new EntryWriter();
    writer.message(2 ** 29, Buffer.from("x"));
    expect(() => stateOf(writer.bytes.take())).toThrow(FormatError);
  });
});

describe("a retained value", () => {
  const values = MESSAGES.map((message) => encodeRetained({ tenant: "north", message }));

  test("reads back as it was written", () => {
    values.forEach((value, at) => {
      const { tenant, message } = decodeRetained("key", value);
      expect([tenant, encodeMessage(message)]).toEqual(["north", encodeMessage(MESSAGES[at]!)]);
    });
  });

  test("if damaged, is refused or holds no more than its bytes", () => {
    fuzz(values, [FormatError], (bytes) => {
      expect(decodeRetained("key", bytes).message.size).toBeLessThan(bytes.length);
    });
  });
});

describe("a record in a bucket", () => {
  const record = { tenant: "t", shareName: "g", cursor: "lamp" };
  const schema = z.object({ tenant: z.string(), shareName: z.string(), cursor: z.string() });
  const records = new Records(new MemoryStream("groups"), "cursor", schema);
  const decode = (bytes: Buffer) => records.decode(entryOf(bytes)).value;
  const json = (value: unknown) => Buffer.from(JSON.stringify(value));
  const v = writtenVersion("cursor");

  test("is read with a field that this release does not know, but not with a newer version", () => {
    expect(decode(json({ v, ...record, later: true }))).toMatchObject(record);
    expect(() => decode(json({ v: 99, ...record }))).toThrow(/format version 99.*upgrade/);
  });

  test("if damaged, is refused or is a whole record", () => {
    fuzz([encodeRecord("cursor", record)], [FormatError], (bytes) => {
      expect(decode(bytes)).toHaveProperty("tenant");
    });
  });

  test("is refused if it is other JSON, however deep", () => {
    const deep = Buffer.from(`{"v":${v},"tenant":${"[".repeat(50_000)}${"]".repeat(50_000)}}`);
    for (const bytes of [...[null, 1, "", [], {}, { v }].map(json), deep]) {
      expect(() => decode(bytes)).toThrow(FormatError);
    }
  });
});
