import { expect, test, vi } from "vitest";
import { ByteReader, createMessage, Message, ProtocolError, readRelayed } from "@dunlin/protocol";
import { FormatError, type Frame } from "@dunlin/wire";
import { fuzz } from "../../../../test/support/damage.ts";
import { CREDIT_BYTES } from "./channel.ts";
import { Link, Outcome, type Traffic } from "./link.ts";

const properties = { messageExpiryInterval: 60, userProperties: [["k", "v"]] } as const;
const MESSAGE = createMessage(
  { topic: "a/é", payload: "hello", qos: 1, retain: true, properties },
  1,
);

const fromPacket = (hex: string, version: 4 | 5) =>
  readRelayed(new ByteReader(Buffer.from(hex, "hex")), version, 1);

/** A link, the frames that it sends, and the records that it hears as a name and arguments. */
function open() {
  const frames: Frame[] = [];
  const heard: unknown[][] = [];
  const plain = (value: unknown) =>
    value instanceof Message ? `${value.topic} ${value.payload}` : value;
  const hear =
    (name: string) =>
    (...args: unknown[]) =>
      void heard.push([name, ...args.filter((each) => each !== link).map(plain)]);
  const link: Link = new Link("peer", {
    bodyBytesMax: 64 * 1024,
    traffic: new Proxy({} as Traffic, { get: (_, name: string) => hear(name) }),
    nowMs: Date.now,
    flushSoon() {},
    transmit: (_, frame) => frames.push(frame),
    onCall: hear("onCall"),
  });
  return { link, frames, heard };
}

function carry(from: ReturnType<typeof open>, to: ReturnType<typeof open>): void {
  from.link.flush();
  for (const frame of from.frames.splice(0)) to.link.receive(frame);
}

function sendOneOfEach(link: Link, onReply: (reply: unknown) => void): void {
  link.publish("north", MESSAGE, { release: () => onReply("received") });
  link.publish("south", MESSAGE, undefined);
  link.share("group", 7, [5, 2 ** 40], MESSAGE);
  link.journal(11, 3, Buffer.from("batch"));
  link.assign(8, MESSAGE, onReply);
  link.assignByInbox(9, 10, true, onReply);
  link.call(["name", { n: 1 }], onReply);
}

test("records arrive in order, and each reply finds whoever waits for it, once", () => {
  const [a, b] = [open(), open()];
  const replies: unknown[] = [];
  sendOneOfEach(a.link, (reply) => replies.push(reply));

  carry(a, b);
  b.link.answer(3, "answer");
  for (const outcome of [Outcome.Declined, Outcome.Done]) b.link.report(1, outcome);
  carry(b, a);

  expect(b.heard).toEqual([
    expect.arrayContaining(["onPublish", "north", "a/é hello"]),
    expect.arrayContaining(["onPublish", "south", "a/é hello"]),
    expect.arrayContaining(["onShare", "group", 7, [5, 2 ** 40], "a/é hello"]),
    ["onJournal", "peer", 11, 3, Buffer.from("batch")],
    expect.arrayContaining(["onAssign", 1, 8, "a/é hello"]),
    ["onInboxAssign", 2, 9, 10, true],
    ["onCall", 3, ["name", { n: 1 }]],
  ]);
  expect(replies).toEqual(["received", "answer", Outcome.Declined]);
});

test("relayed packets keep their tenant and version, within a batch and from one to the next", () => {
  const [a, b] = [open(), open()];
  const [old, modern] = [fromPacket("300400016134", 4), fromPacket("30050001620035", 5)];

  for (const message of [old, modern, MESSAGE, modern]) a.link.publish("north", message, undefined);
  carry(a, b);
  for (const message of [modern, old]) a.link.publish("south", message, undefined);
  carry(a, b);

  expect(b.heard.map(([, tenant, text]) => `${tenant} ${text}`)).toEqual([
    ...["north a 4", "north b 5", "north a/é hello", "north b 5"],
    ...["south b 5", "south a 4"],
  ]);
});

test("when the peer leaves, nobody is left waiting", () => {
  const { link } = open();
  const replies: unknown[] = [];
  sendOneOfEach(link, (reply) => replies.push(reply));

  link.close();

  expect(replies).toEqual(["received", Outcome.Gone, Outcome.Gone, undefined]);
});

test("a publisher is held up when credit runs out, and resumed when it returns", () => {
  const [a, b] = [open(), open()];
  const large = createMessage(
    { topic: "a", payload: Buffer.alloc(16_384), qos: 0, retain: false },
    1,
  );
  const publisher = { resume: vi.fn() };

  let bytes = 0;
  for (; bytes < 2 * CREDIT_BYTES && a.link.admits(publisher); bytes += large.size) {
    a.link.publish("north", large, undefined);
  }
  expect(bytes / CREDIT_BYTES).toBeCloseTo(1, 1);
  carry(a, b);
  expect(publisher.resume).not.toHaveBeenCalled();
  carry(b, a);

  expect(publisher.resume).toHaveBeenCalledOnce();
});

test("a damaged batch is refused, or yields fewer records than it has bytes", () => {
  const sender = open();
  sendOneOfEach(sender.link, () => {});
  sender.link.publish("north", fromPacket("320b00016100010403000178ff", 5), undefined);
  sender.link.report(1, Outcome.Done);
  sender.link.answer(2, { answer: [1] });
  sender.link.flush();
  const frame = sender.frames[0]!;

  fuzz([frame.body], [FormatError, ProtocolError], (body) => {
    const { link, heard } = open();
    link.receive({ ...frame, body });
    expect(heard.length).toBeLessThanOrEqual(body.length / 4);
  });
});
