import { expect, test } from "vitest";
import type { Delivery, Flow } from "@dunlin/wire";
import { InboxReader } from "./inbox-reader.ts";
import type { PartitionLink } from "./partition-link.ts";

const KIB = 1024;
const MESSAGE_BYTES = 64 * KIB;

/** A reader whose owner has an endless backlog. */
function startReader(windowBytesMax?: number) {
  let [credit, index] = [0, 0];
  const partition = {
    addReader: () => 1,
    removeReader: () => {},
    flow: (flow: Flow) => (credit = flow.name === "detach" ? 0 : credit + flow.credit),
  } as unknown as PartitionLink;
  const reader = new InboxReader(partition, 1, { onReadable: () => {} }, windowBytesMax);
  /** The owner uses all its credit, and the listener takes some. Gives the KiB that were at hand. */
  const round = (takenMax = Infinity): number => {
    for (; credit > 0; credit -= MESSAGE_BYTES)
      reader.onDelivery({ index: index++, cost: MESSAGE_BYTES } as Delivery);
    reader.onFed();
    const { bytesAtHand } = reader;
    for (let taken = 0; taken < takenMax && reader.take() !== undefined;) taken++;
    return bytesAtHand / KIB;
  };
  return { reader, round };
}

const cases = [
  ["doubles up to its limit for a listener that takes all", 1024, Infinity, [256, 512, 1024, 1024]],
  ["stays small for a listener that falls behind", 1024, 2, [256, 256, 256, 256]],
  ["stays small if no limit is given", undefined, Infinity, [256, 256, 256, 256]],
] as const;
for (const [rule, limitKib, takenMax, expected] of cases) {
  test(`the window ${rule}`, () => {
    const { round } = startReader(limitKib && limitKib * KIB);
    expect(expected.map(() => round(takenMax))).toEqual(expected);
  });
}

test("the window is small again once what was sent ahead has been given up", () => {
  const { reader, round } = startReader(1024 * KIB);
  expect([round(), round(), round(0)]).toEqual([256, 512, 1024]);

  reader.forgetUnread();
  reader.take();

  expect(round()).toBe(256);
});
