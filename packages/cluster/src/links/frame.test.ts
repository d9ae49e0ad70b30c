import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeFrame, encodeFrame, FormatError } from "@dunlin/wire";
import { fuzz } from "../../../../test/support/damage.ts";
import { Channel } from "./channel.ts";

const count = fc.integer({ min: 0, max: 2 ** 48 - 1 });
const anyEnvelope = fc.record({
  sender: fc.stringMatching(/^[0-9a-f]{12}$/),
  rosterRevision: count,
  frame: fc.record({
    kind: fc.nat(2),
    sequence: fc.oneof(fc.nat(2), count),
    acknowledged: count,
    wantsAnswer: fc.boolean(),
    round: fc.nat(),
    brokenRound: fc.nat(),
    body: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  }),
});
const SAMPLES = fc.sample(anyEnvelope, { seed: 1883, numRuns: 100 });

test("a frame reads back as it was written", () => {
  for (const envelope of SAMPLES) expect(decodeFrame(encodeFrame(envelope))).toEqual(envelope);
});

test("a frame from a newer release is refused by name", () => {
  const bytes = encodeFrame(SAMPLES[0]!).fill(99, 0, 1);

  expect(() => decodeFrame(bytes)).toThrow(/format version 99.*upgrade/);
});

test("a damaged frame is refused, or costs a channel no more than a resend", () => {
  fuzz(SAMPLES.map(encodeFrame), [FormatError], (bytes) => {
    let transmitted = 0;
    const channel = new Channel({ bodyBytesMax: 8, transmit: () => transmitted++, deliver() {} });
    channel.send(Buffer.alloc(16));
    channel.flush();

    channel.receive(decodeFrame(bytes).frame);
    channel.flush();

    expect(transmitted).toBeLessThanOrEqual(4);
    expect(channel.unacknowledgedBytes).toBeGreaterThanOrEqual(0);
  });
});
