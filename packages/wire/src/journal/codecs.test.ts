import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ZodError } from "zod";
import {
  ByteReader,
  ByteWriter,
  createMessage,
  encodeMessage,
  ProtocolError,
  type Message,
} from "@dunlin/protocol";
import { fuzz } from "../../../../test/support/damage.ts";
import { FormatError } from "../format.ts";
import { newSessionState } from "../stored.ts";
import { deliveryOptions, readParcel, writeParcel, type Parcel } from "./fields.ts";
import {
  decodeResults,
  DELIVERY_BYTES,
  encodeResults,
  OutputWriter,
  readOutputs,
} from "./outputs.ts";
import {
  INBOX_OVERFLOWS,
  RequestReader,
  RequestWriter,
  type Command,
  type Flow,
} from "./requests.ts";

const SAMPLING = { seed: 1883, numRuns: 100 };
const DAMAGE = [FormatError, ProtocolError, SyntaxError, ZodError];
const TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const properties = { messageExpiryInterval: 60, userProperties: [["k", "é"]] } as const;
const MESSAGES = [
  createMessage({ topic: "a/é", payload: "hello", qos: 2, retain: true, properties }, 1),
  createMessage({ topic: "b", payload: "", qos: 1, retain: false }, 1),
  createMessage({ topic: "c", payload: "x".repeat(200), qos: 1, retain: false }, 1).tracedAt(TRACE),
];
const ASSIGNEE = { session: "lamp", inbox: 7, subscriptionId: 3, retain: true };

const count = fc.oneof(fc.nat(200), fc.maxSafeNat());
const message = fc.constantFrom(...MESSAGES);
const bytes = fc.uint8Array().map((each) => Buffer.from(each));
const options = fc
  .tuple(
    fc.constantFrom(1, 2),
    fc.boolean(),
    fc.array(fc.integer({ min: 1, max: 2 ** 28 - 1 }), { maxLength: 2 }),
  )
  .map((fields) => deliveryOptions(...fields));
const named = <Name extends string>(name: Name) => fc.constant(name);

const plain = (message: Message, publisher: number) => [
  encodeMessage(message),
  message.trace,
  publisher,
];
const plainParcel = ({ message, publisher }: Parcel) => plain(message, publisher);

describe("a batch of requests", () => {
  const origin = fc.option(fc.record({ series: fc.string(), number: count, floor: count }), {
    nil: undefined,
  });
  const recipient = fc.record({ inbox: fc.oneof(fc.integer({ min: 1 }), fc.string()), options });
  const record = {
    tenant: "t",
    clientId: "é",
    identity: { tenant: "t" },
    state: newSessionState(60),
  };
  const command = fc.constantFrom<Command>(
    { name: "saveSession", key: "k", revision: 2 ** 40, record },
    { name: "saveGroup", key: "k", revision: 1, record: null },
    { name: "assign", inbox: 1, index: 2, assignee: ASSIGNEE },
    { name: "locate", inbox: "group" },
  );
  const flow = fc.constantFrom<Flow>(
    { name: "attach", inbox: 1, feed: 2, from: 3, credit: -4 },
    { name: "detach", inbox: 1, feed: 2 },
  );
  const request = fc.oneof(
    fc.tuple(
      named("append"),
      message,
      fc.nat(2 ** 32 - 1),
      origin,
      fc.nat(2),
      fc.array(recipient, { maxLength: 3 }),
    ),
    fc.tuple(fc.constantFrom("finish", "release"), count, count),
    fc.tuple(named("retain"), fc.string(), bytes, fc.nat(2)),
    fc.tuple(named("command"), command),
    fc.tuple(named("flow"), flow),
  );
  const header = fc.record({
    number: count,
    floor: count,
    inboxBytesMax: count,
    inboxOverflow: fc.constantFrom(...INBOX_OVERFLOWS),
  });
  const batches = fc.sample(
    fc.record({ header, requests: fc.array(request, { maxLength: 5 }) }),
    SAMPLING,
  );

  function encode({ header, requests }: (typeof batches)[number]) {
    const writer = new RequestWriter();
    writer.begin(header);
    for (const [name, ...args] of requests) (writer[name] as (...args: unknown[]) => void)(...args);
    return writer.take();
  }

  function decode(batch: Buffer) {
    const [reader, requests] = [new RequestReader(batch), [] as unknown[]];
    const hear =
      (name: string) =>
      (...args: unknown[]) =>
        void requests.push([name, ...args]);
    reader.readAll({
      onAppend: (parcel, ...rest) =>
        hear("append")(plainParcel(readParcel(new ByteReader(parcel))), ...rest),
      onFinish: hear("finish"),
      onRelease: hear("release"),
      onRetain: hear("retain"),
      onCommand: hear("command"),
      onInvalidCommand: (error) => {
        throw error;
      },
      onFlow: hear("flow"),
    });
    return { header: reader.header, requests };
  }

  test("reads back as it was written", () => {
    for (const batch of batches) {
      const requests = batch.requests.map((each) =>
        each[0] === "append" ? [each[0], plain(each[1], each[2]), ...each.slice(3)] : each,
      );
      expect(decode(encode(batch))).toEqual({ header: batch.header, requests });
    }
  });

  test("names a group once for a run of appends, and again in the next batch", () => {
    const writer = new RequestWriter();
    for (const keys of [["one", "one", "two", "one"], ["one"]]) {
      writer.begin(batches[0]!.header);
      const recipients = keys.map((inbox) => [{ inbox, options: deliveryOptions(1, false) }]);
      for (const each of recipients) writer.append(MESSAGES[1]!, 0, undefined, 0, each);
      const batch = writer.take();

      expect(decode(batch).requests.map((each) => (each as unknown[]).at(-1))).toEqual(recipients);
      expect(batch.toString("latin1").match(/one/g)).toHaveLength(keys.length > 1 ? 2 : 1);
    }
  });

  test("if damaged, is refused or has fewer requests than bytes", () => {
    fuzz(batches.map(encode), DAMAGE, (batch) => {
      expect(decode(batch).requests.length).toBeLessThan(batch.length);
    });
  });
});

describe("an owner's outputs", () => {
  const PARCELS = MESSAGES.map((each) => {
    const writer = new ByteWriter();
    writeParcel(writer, each, 9);
    return new ByteReader(writer.take()).sized();
  });
  const item = fc.record({ index: count, options, assignee: fc.constantFrom(undefined, ASSIGNEE) });
  const output = fc.oneof(
    fc.tuple(named("answer"), count, bytes),
    fc.tuple(named("reached"), count, count),
    {
      weight: 4,
      arbitrary: fc.tuple(named("delivery"), count, item, fc.constantFrom(undefined, ...PARCELS)),
    },
  );
  const runs = fc.sample(fc.array(output, { minLength: 1, maxLength: 6 }), SAMPLING);
  // Each run is read alone, so none may rely on a message that the one before it carried.
  const writer = new OutputWriter();

  function encode(run: (typeof runs)[number]) {
    for (const [name, ...args] of run) (writer[name] as (...args: unknown[]) => void)(...args);
    return writer.take();
  }

  function decode(run: Buffer) {
    const heard: unknown[] = [];
    readOutputs(run, {
      onAnswer: (...args) => heard.push(["answer", ...args]),
      onReached: (...args) => heard.push(["reached", ...args]),
      onDelivery: (feed, { parcel, cost, ...item }) =>
        heard.push(["delivery", feed, item, parcel && plainParcel(parcel), cost]),
    });
    return heard;
  }

  test("read back as they were written, each delivery at the cost that the owner counts", () => {
    for (const run of runs) {
      const expected = run.map((each) => {
        if (each[0] !== "delivery") return each;
        const parcel = each[3];
        const cost = DELIVERY_BYTES + (parcel?.length ?? 0);
        return [...each.slice(0, 3), parcel && plain(MESSAGES[PARCELS.indexOf(parcel)]!, 9), cost];
      });
      expect(decode(encode(run))).toEqual(expected);
    }
  });

  test("if damaged, are refused or are fewer than their bytes", () => {
    fuzz(runs.map(encode), DAMAGE, (run) => {
      expect(decode(run).length).toBeLessThanOrEqual(run.length / 3);
    });
  });
});

test("results read back as they were written", () => {
  const result = fc.record({ status: fc.nat(3), revision: count, count });
  for (const pairs of fc.sample(fc.array(fc.tuple(fc.nat(), result)), SAMPLING)) {
    expect(decodeResults(encodeResults(new Map(pairs)))).toEqual(new Map(pairs));
  }
});
