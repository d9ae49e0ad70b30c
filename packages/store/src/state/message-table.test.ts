import { expect, test } from "vitest";
import { deliveryOptions } from "@dunlin/wire";
import { Account } from "./accounts.ts";
import { Inbox } from "./inbox.ts";
import { MessageTable, NO_SLOT } from "./message-table.ts";
import { memoryBytesOf } from "./sizes.ts";
import { PartitionState } from "./state.ts";

function add(table: MessageTable, inbox: Inbox, record = 1) {
  const slot = table.freeSlot();
  if (slot === NO_SLOT || table.isUsed(slot)) throw new Error(`slot ${slot} is not free`);
  table.locate(slot, record, 0, 100);
  inbox.push(slot, deliveryOptions(1, false));
  return slot;
}

test("a waiting message costs under 32 bytes, however many pass by, and none once it is gone", () => {
  const state = new PartitionState();
  const { table } = state;
  const [sleeper, busy] = [
    new Inbox(1, "a", false, new Account("acme"), table),
    new Inbox(2, "b", false, new Account("acme"), table),
  ];

  for (let count = 0; count < 50_000; count++) {
    add(table, sleeper);
    add(table, busy);
    busy.finish(count);
  }

  expect([table.count, table.bytes, sleeper.open]).toEqual([50_000, 5e6, []]);
  expect(table.memoryBytes / table.count).toBeLessThan(19);
  expect(memoryBytesOf(state) / table.count).toBeLessThan(32);
  sleeper.clear();
  expect([table.count, table.bytes, table.memoryBytes]).toEqual([0, 0, 16 * 1024]);
});

test("a message keeps its slot until its last delivery ends", () => {
  const table = new MessageTable();
  const [one, other] = [
    new Inbox(1, "a", false, new Account("acme"), table),
    new Inbox(2, "b", false, new Account("acme"), table),
  ];
  const slot = add(table, one);
  other.push(slot, deliveryOptions(2, false));

  one.finish(0);
  one.finish(0);
  expect([table.isUsed(slot), table.bytes]).toEqual([true, 100]);
  other.release(0);
  expect([table.isUsed(slot), other.count, other.open.length]).toEqual([false, 0, 1]);
});

test("records are told apart on both sides of 2^32", () => {
  const table = new MessageTable();
  const inbox = new Inbox(1, "a", false, new Account("acme"), table);
  const records = [2 ** 32 - 1, 2 ** 32, 2 ** 32 + 5, 2 ** 31];

  const slots = records.map((record) => add(table, inbox, record));

  expect(slots.map((slot) => table.recordOf(slot))).toEqual(records);
});
