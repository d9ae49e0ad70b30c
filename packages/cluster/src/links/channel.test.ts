import fc from "fast-check";
import { expect, test } from "vitest";
import { FrameKind, type Frame } from "@dunlin/wire";
import { Channel, CREDIT_BYTES } from "./channel.ts";

const BODY_BYTES_MAX = CREDIT_BYTES / 8;
const NOISE = Buffer.from(Array.from({ length: 3 * BODY_BYTES_MAX }, (_, at) => at % 251));

/** A channel, and all that it has been given and has done. */
class End {
  readonly sent: Buffer[] = [];
  readonly delivered: Buffer[] = [];
  readonly confirmed: number[] = [];
  /** Frames on their way from this end. */
  readonly wire: Frame[] = [];
  private readonly inFlight = new Map<number, number>();
  readonly channel = new Channel({
    bodyBytesMax: BODY_BYTES_MAX,
    transmit: (frame) => this.transmit(frame),
    deliver: (batch) => this.delivered.push(batch),
  });

  send(size: number, peer?: End): void {
    const index = this.sent.length;
    const batch = NOISE.subarray(index, index + size);
    this.sent.push(batch);
    this.channel.send(batch, () => {
      if (peer) expect(peer.delivered.length).toBeGreaterThan(index);
      this.confirmed.push(index);
    });
  }

  receive(frame: Frame): void {
    for (const sequence of this.inFlight.keys()) {
      if (sequence <= frame.acknowledged) this.inFlight.delete(sequence);
    }
    this.channel.receive(frame);
  }

  private transmit(frame: Frame): void {
    this.wire.push(frame);
    if (frame.kind === FrameKind.Status) return;
    this.inFlight.set(frame.sequence, frame.body.length);
    const bytes = [...this.inFlight.values()].reduce((sum, each) => sum + each);
    expect(frame.body.length).toBeLessThanOrEqual(BODY_BYTES_MAX);
    expect(bytes).toBeLessThan(CREDIT_BYTES + BODY_BYTES_MAX);
  }
}

function settle(a: End, b: End, rounds: number): void {
  for (let round = 0; round < rounds; round++) {
    for (const [from, to] of [
      [a, b],
      [b, a],
    ] as const) {
      from.channel.tick();
      from.channel.flush();
      for (const frame of from.wire.splice(0)) to.receive(frame);
    }
  }
}

const anyStep = fc.record({
  action: fc.constantFrom("send", "send", "flush", "tick", "carry", "overtake", "lose", "repeat"),
  side: fc.constantFrom(0, 1),
  size: fc.constantFrom(1, 100, BODY_BYTES_MAX, BODY_BYTES_MAX + 1, 2.5 * BODY_BYTES_MAX),
  pick: fc.nat(20),
});

test("P2 over a wire that loses, repeats and reorders, each batch arrives once and in order, within credit", () => {
  const run = fc.property(fc.array(anyStep, { maxLength: 150, size: "max" }), (steps) => {
    const ends = [new End(), new End()] as const;
    for (const { action, side, size, pick } of steps) {
      const [from, to] = [ends[side], ends[1 - side]!];
      const at = pick % from.wire.length;
      if (action === "send") from.send(size, to);
      else if (action === "flush") from.channel.flush();
      else if (action === "tick") from.channel.tick();
      else if (from.wire.length === 0) continue;
      else if (action === "carry") for (const frame of from.wire.splice(0, pick)) to.receive(frame);
      else if (action === "overtake") to.receive(from.wire.splice(at, 1)[0]!);
      else if (action === "lose") from.wire.splice(at, 1);
      else to.receive(from.wire[at]!);
    }
    settle(...ends, 30);

    for (const [from, to] of [ends, ends.toReversed()] as [End, End][]) {
      expect(to.delivered.map((batch, at) => batch.equals(from.sent[at]!))).toEqual(
        from.sent.map(() => true),
      );
      expect(from.confirmed).toEqual([...from.sent.keys()]);
      expect(from.channel).toMatchObject({ isIdle: true, unacknowledgedBytes: 0 });
    }
  });
  fc.assert(run, { seed: 1883, numRuns: 100 });
});

test("a silent peer is asked what it has, and is sent nothing twice", () => {
  const end = new End();
  for (let count = 0; count < 20; count++) end.send(BODY_BYTES_MAX);

  for (let tick = 0; tick < 30; tick++) {
    end.channel.flush();
    end.channel.tick();
  }

  const bytes = end.wire.reduce((sum, { body }) => sum + body.length, 0);
  expect(bytes).toBe(CREDIT_BYTES);
  expect(end.wire.at(-1)).toMatchObject({ kind: FrameKind.Status, wantsAnswer: true });
});

test("many complaints about one gap cause one resend", () => {
  const [a, b] = [new End(), new End()];
  settle(a, b, 2);
  for (let count = 0; count < 5; count++) a.send(1);
  a.channel.flush();

  for (const frame of a.wire.splice(0).slice(1)) {
    b.receive(frame);
    b.channel.flush();
    for (const complaint of b.wire.splice(0)) a.receive(complaint);
    a.channel.flush();
  }

  expect(a.wire.map(({ sequence }) => sequence)).toEqual([1, 2, 3, 4, 5]);
});

test("an idle pair falls silent", () => {
  const [a, b] = [new End(), new End()];
  a.send(1);
  settle(a, b, 5);

  for (let tick = 0; tick < 10; tick++) for (const end of [a, b]) end.channel.tick();

  expect([...a.wire, ...b.wire]).toEqual([]);
});

test("closing releases everyone who waits, whether their batch had left or not", () => {
  const end = new End();
  for (let count = 0; count < 12; count++) end.send(BODY_BYTES_MAX);
  end.channel.flush();

  end.channel.close();

  expect(end.confirmed).toEqual([...end.sent.keys()]);
  expect(end.channel.unacknowledgedBytes).toBe(0);
});
