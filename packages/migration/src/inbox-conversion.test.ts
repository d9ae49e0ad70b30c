import { expect, test } from "vitest";
import { createMessage } from "@dunlin/protocol";
import type { OldEntry } from "./format-1/batch.ts";
import { NO_PROGRESS, type OldProgress } from "./format-1/records.ts";
import { InboxConversion, type OldInbox } from "./inbox-conversion.ts";

/** Its topic is its name. With a number, it is at QoS 2 and has that origin. */
const entry = (topic: string, number?: number, qos = number === undefined ? 1 : 2): OldEntry => ({
  message: createMessage({ topic, payload: "", qos: 1, retain: false }, 0),
  qos,
  retain: false,
  subscriptionIds: [],
  publisher: 0,
  origin: number === undefined ? undefined : { series: "s", number, floor: 0 },
});

function convert(
  progress: Partial<OldProgress>,
  batches: Record<number, OldEntry[]>,
  more: Partial<OldInbox> = {},
) {
  const items: string[] = [];
  let end;
  const conversion = new InboxConversion(
    {
      item: (_, { index, parcel, assignee }) =>
        items.push(
          `${index} ${parcel?.message.topic ?? "released"}${assignee ? ` to ${assignee.inbox}` : ""}`,
        ),
      endInbox: (_, index, seen) => (end = { index, seen: seen?.toStored() }),
    },
    { number: 1, progress: { ...NO_PROGRESS, ...progress }, unsureThrough: 0, ...more },
  );
  for (const [revision, entries] of Object.entries(batches))
    conversion.addBatch(Number(revision), entries);
  conversion.end();
  const { unsureBefore, leftOutCount } = conversion;
  return { items, end, unsureBefore, leftOutCount };
}

test("open messages keep their indexes, finished ones go, and the unread follow", () => {
  const open: OldProgress["open"] = [
    [40_001, 5, 1, 1, "sent"],
    [40_003, 7, 0, 2, "released"],
  ];
  const batches = {
    3: [entry("left over")],
    5: [entry("done"), entry("open"), entry("done")],
    7: [entry("had", 1), entry("done"), entry("unread")],
    9: [entry("last")],
  };

  expect(convert({ revision: 7, offset: 2, index: 40_006, open }, batches)).toMatchObject({
    items: ["40001 open", "40003 released", "40006 unread", "40007 last"],
    end: { index: 40_008 },
    unsureBefore: 0,
  });
});

test("of open messages that an overflow dropped, those at QoS 2 are still released", () => {
  const open: OldProgress["open"] = [
    [0, 1, 0, 1, "sent"],
    [1, 1, 1, 2, "sent"],
    [2, 4, 0, 2, "sent"],
  ];

  expect(convert({ revision: 5, index: 3, open }, { 2: [entry("done")] })).toMatchObject({
    items: ["1 released", "2 released"],
    end: { index: 3 },
  });
});

test("a repeat is left out, and uses up an index only where later ones may have been sent", () => {
  const batches = {
    1: [entry("repeat", 7), entry("a", 8), entry("repeat", 8), entry("b")],
    2: [entry("repeat", 8), entry("c", 9)],
  };

  expect(convert({ seen: [["s", 0, [7]]] }, batches, { unsureThrough: 1 })).toMatchObject({
    items: ["1 a", "3 b", "4 c"],
    end: { index: 5, seen: [["s", 0, [7, 8, 9]]] },
    unsureBefore: 4,
  });
});

test("nothing was sent from where an open message's packet id would have come round", () => {
  const progress: Partial<OldProgress> = {
    revision: 2,
    index: 32_771,
    open: [[5, 1, 0, 1, "sent"]],
  };
  const batches = {
    1: [entry("stuck")],
    2: [entry("a", 1), entry("b"), entry("c"), entry("repeat", 1), entry("d")],
  };

  expect(convert(progress, batches, { unsureThrough: Infinity })).toMatchObject({
    items: ["5 stuck", "32771 a", "32772 b", "32773 c", "32774 d"],
    unsureBefore: 32_773,
  });
});

test("a group keeps the member that it had chosen, and leaves out what is at QoS 0", () => {
  const chosen = { inbox: "member.1", subscriptionId: 0, retain: false };
  const open: OldProgress["open"] = [
    [0, 1, 0, 2, "sent"],
    [1, 2, 0, 2, chosen],
  ];
  const batches = { 2: [entry("moving", 1), entry("live", undefined, 0), entry("waiting")] };
  const assigneeOf = () => ({ ...chosen, session: "member", inbox: 12 });

  expect(
    convert({ revision: 2, offset: 1, index: 2, open }, batches, { assigneeOf }),
  ).toMatchObject({
    items: ["1 moving to 12", "2 waiting"],
    leftOutCount: 1,
  });
});
