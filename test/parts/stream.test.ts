import type { StreamInfo } from "@nats-io/jetstream";
import { afterAll, afterEach, beforeAll, expect, inject, vi } from "vitest";
import { NatsStream } from "../../packages/nats/src/stream.ts";
import { Scan } from "../../packages/nats/src/scan.ts";
import { Scope, systemRuntime } from "@dunlin/runtime";
import { Loader } from "@dunlin/store";
import { createLogger } from "@dunlin/telemetry";
import { journalStream, streams } from "@dunlin/wire";
import { connectToNats } from "../../packages/nats/src/connect.ts";
import { dialNats } from "../../packages/nats/src/dial.ts";
import { JetStream } from "../../packages/nats/src/jetstream.ts";
import { ensure, provisionStore } from "../../packages/nats/src/provision.ts";
import { test } from "../support/fixtures.ts";
import { natsUrl, startNats, type Nats } from "../support/nats.ts";

const TIMEOUT_MS = 200;

const log = createLogger({ level: "error", format: "json" });
const scope = new Scope(systemRuntime(log));
let server: Nats;
let ours: JetStream, theirs: JetStream;

async function openLane(): Promise<JetStream> {
  const natsUrls = [natsUrl(server)];
  const options = { natsUrls, natsToken: undefined, storeReplicas: 1 };
  const purpose = { name: "test", pingIntervalMs: 60_000, logsOutages: false };
  return new JetStream(await connectToNats(dialNats, options, purpose, scope), scope, TIMEOUT_MS);
}

beforeAll(async () => {
  server = await startNats(inject("natsSource"));
  [ours, theirs] = await Promise.all([openLane(), openLane()]);
  await provisionStore(ours, { storeReplicas: 1, storePartitions: 1 });
});

afterEach(() => void vi.restoreAllMocks());

afterAll(async () => {
  scope.end();
  await server.close();
});

/** Keeps our next request back, as a frozen server would. Returns what lets it arrive. */
function holdNextRequest(): () => Promise<unknown> {
  const { client, requests } = ours.nats;
  const publish = vi.spyOn(client, "publish").mockImplementationOnce(() => {});
  return () => {
    const [subject, body, , headers] = publish.mock.calls[0]!;
    return requests.send(subject, body, 30_000, headers);
  };
}

const bytes = (text: string) => Buffer.from(text);
const textOf = async (stream: NatsStream, key: string) => (await stream.get(key))?.value.toString();

let journalCount = 0;

/** An empty journal, as we and a rival see it. */
async function newJournal() {
  const names = journalStream(++journalCount);
  await ensure(ours, names, 1);
  return { log: new NatsStream(ours, names), rival: new NatsStream(theirs, names) };
}

async function textsOf(log: NatsStream): Promise<string[]> {
  const texts: string[] = [];
  await log.scan({ onEntry: ({ value }) => texts.push(value.toString()) });
  return texts;
}

test("P11 a late copy of a key's first write brings no erased key back", async ({ ns }) => {
  const bucket = new NatsStream(ours, streams.retained);
  const arrive = holdNextRequest();
  await bucket.compareAndSet(ns, bytes("ours"), 0);
  expect(await textOf(bucket, ns)).toBe("ours");
  await bucket.erase((await bucket.get(ns))!.revision);

  await arrive();

  expect(await textOf(bucket, ns)).toBeUndefined();
});

test("P7 a late copy of a later write covers no newer value, and brings no erased key back", async ({
  ns,
}) => {
  const [bucket, rival] = [
    new NatsStream(ours, streams.retained),
    new NatsStream(theirs, streams.retained),
  ];
  const first = (await rival.compareAndSet(ns, bytes("first"), 0))!;
  const arrive = holdNextRequest();
  const second = (await bucket.compareAndSet(ns, bytes("ours"), first))!;
  const third = (await rival.compareAndSet(ns, bytes("newest"), second))!;

  await arrive();
  expect(await textOf(rival, ns)).toBe("newest");
  for (const revision of [first, second, third]) await rival.erase(revision);
  await arrive();

  expect(await textOf(rival, ns)).toBeUndefined();
});

test("P3 a late copy of an append is not stored, even once the first is trimmed", async () => {
  const { log } = await newJournal();
  const arrive = holdNextRequest();
  expect(await log.append("record", bytes("first"), 0)).toBe(true);
  await log.append("record", bytes("second"), 1);
  await log.trim(2);

  await arrive();

  expect(await textsOf(log)).toEqual(["second"]);
});

test.for([
  ["its own", true],
  ["a rival's", false],
] as const)("an append whose answer is lost finds out that the entry is %s", async ([, isOurs]) => {
  const { log, rival } = await newJournal();
  const ask = ours.ask.bind(ours);
  vi.spyOn(ours, "ask").mockImplementationOnce(async (...attempt) => {
    if (!isOurs) await rival.append("record", bytes("theirs"), 0);
    await ask(...attempt);
    throw new Error("timed out");
  });

  expect(await log.append("record", bytes("ours"), 0)).toBe(isOurs);

  expect(await textsOf(log)).toEqual([isOurs ? "ours" : "theirs"]);
});

test("an append fails, and does not hang, if the stream's end has been purged or lost", async () => {
  const { log } = await newJournal();
  await log.append("record", bytes("purged"), 0);
  await log.trim(2);

  for (const last of [0, 5]) expect(await log.append("record", bytes("x"), last)).toBe(false);
});

/** Has streams look replicated. A deposed leader, whose copy is still empty, gives these answers. */
function answerAsDeposed(turns: { INFO?: number[]; GET?: number[] }) {
  const ask = ours.ask.bind(ours);
  const counts = { INFO: 0, GET: 0 };
  vi.spyOn(ours, "ask").mockImplementation(async (...request) => {
    const reply = await ask<StreamInfo>(...request);
    if (request[0].includes(".MSG.GET.") && turns.GET?.includes(++counts.GET))
      return { error: { code: 404, err_code: 10037, description: "no message found" } };
    if (!request[0].includes(".STREAM.INFO.")) return reply;
    reply.config.num_replicas = 3;
    counts.INFO++;
    if (turns.INFO?.includes(counts.INFO)) reply.state.last_seq = 0;
    return reply;
  });
  return counts;
}

test.for([
  ["also tells the stream's end", { GET: [1, 2], INFO: [1] }],
  ["takes turns with the new one", { GET: [1, 2, 3] }],
])("P10 an append outlasts a deposed leader that %s", async ([, turns]) => {
  const { log, rival } = await newJournal();
  await log.append("record", bytes("first"), 0);
  // Only the new leader has our first attempt.
  await rival.append("record", bytes("ours"), 1);
  answerAsDeposed(turns);

  expect(await log.append("record", bytes("ours"), 1)).toBe(true);

  expect(await textsOf(log)).toEqual(["first", "ours"]);
});

test("P10 a deposed leader does not make a journal look damaged", async () => {
  const { log, rival } = await newJournal();
  await rival.append("record", bytes("theirs"), 0);
  answerAsDeposed({ GET: [1, 2] });

  await expect(new Loader(log).checkEnd()).resolves.toBeUndefined();
});

test("P10 nor does it make a record look lost, while a trimmed one is believed at once", async () => {
  const { log, rival } = await newJournal();
  await rival.append("record", bytes("trimmed"), 0);
  await rival.append("record", bytes("kept"), 1);
  await rival.trim(2);
  const counts = answerAsDeposed({ GET: [1, 2, 3] });

  expect((await log.at(2))?.value.toString()).toBe("kept");
  expect(counts.GET).toBe(4);

  expect(await log.at(1)).toBeUndefined();
  expect(counts.GET).toBe(6);
});

test("a replicated stream's end counts as lost once no deposed leader can be left", async () => {
  const { log } = await newJournal();
  const counts = answerAsDeposed({});
  vi.spyOn(scope.clock, "monotonicMs").mockImplementation(() => counts.INFO * 5000);

  expect(await log.append("record", bytes("x"), 5)).toBe(false);

  // The answer, the number of replicas, and then an answer every 5 s for 20 s.
  expect(counts.INFO).toBe(6);
});

test("a replicated bucket whose last entry was erased is believed at once", async ({ ns }) => {
  const bucket = new NatsStream(ours, streams.retained);
  const revision = (await bucket.compareAndSet(ns, bytes("erased"), 0))!;
  await bucket.erase(revision);
  const counts = answerAsDeposed({ GET: [] });
  await bucket.usage();

  expect(await bucket.next(">", revision)).toBeUndefined();

  expect(counts.GET).toBe(1);
});

test("P2 a late copy of a trim spares what was appended since", async () => {
  const { log } = await newJournal();
  await log.append("record", bytes("old"), 0);
  const arrive = holdNextRequest();
  await log.trim(2);
  await log.append("record", bytes("new"), 1);

  await arrive();
  await log.trim(1);

  expect(await textsOf(log)).toEqual(["new"]);
});

test("a scan reads past a value that is larger than today's max_payload", async () => {
  const sizes = [1, 7_000_000, 6_000_000, 2];
  const { names } = (await newJournal()).log;
  const log = new NatsStream(new JetStream(theirs.nats, scope, 30_000), names);
  for (const [last, size] of sizes.entries()) await log.append("record", Buffer.alloc(size), last);
  const lowered = new JetStream({ ...ours.nats, payloadBytesMax: 2 ** 20 }, scope, 30_000);
  const read: number[] = [];

  await Scan.once(new NatsStream(lowered, names), {
    onEntry: ({ value }) => read.push(value.length),
  });

  expect(read).toEqual(sizes);
});

test("a request that nobody serves fails for that reason, not by its time-out", async () => {
  await expect(ours.ask("unserved", bytes(""))).rejects.toThrow(/no responders/);
});
