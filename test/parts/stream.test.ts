import { afterAll, afterEach, beforeAll, expect, inject, vi } from "vitest";
import { NatsStream } from "../../packages/nats/src/stream.ts";
import { Scan } from "../../packages/nats/src/scan.ts";
import { createMessage } from "@dunlin/protocol";
import { Scope, systemRuntime } from "@dunlin/runtime";
import { dropBefore } from "@dunlin/store";
import { createLogger } from "@dunlin/telemetry";
import { streams, type InboxPlace } from "@dunlin/wire";
import { connectToNats } from "../../packages/nats/src/connect.ts";
import { dialNats } from "../../packages/nats/src/dial.ts";
import { JetStream } from "../../packages/nats/src/jetstream.ts";
import { provision } from "../../packages/nats/src/provision.ts";
import { encodeBatch } from "../../packages/store/src/inbox-batch.ts";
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
  await provision(ours, 1);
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

test.for([
  ["put", false],
  ["put", true],
  ["compareAndSet", false],
] as const)(
  "P7 a late copy of a first %s brings no erased key back (another wrote first: %s)",
  async ([method, wasWritten], { ns }) => {
    const bucket = new NatsStream(ours, streams.retained);
    if (wasWritten) await new NatsStream(theirs, streams.retained).put(ns, bytes("theirs"));
    const arrive = holdNextRequest();
    await bucket[method](ns, bytes("ours"), 0);
    expect(await textOf(bucket, ns)).toBe("ours");
    await bucket.erase((await bucket.get(ns))!.revision);

    await arrive();

    expect(await textOf(bucket, ns)).toBeUndefined();
  },
);

test("P7 a put that is always overtaken ends, and no late copy covers a newer value", async ({
  ns,
}) => {
  const [bucket, rival] = [ours, theirs].map((lane) => new NatsStream(lane, streams.retained));
  const ask = ours.ask.bind(ours);
  const attempts: Parameters<typeof ask>[] = [];
  vi.spyOn(ours, "ask").mockImplementation(async (...attempt) => {
    await rival!.put(ns, bytes(`rival ${attempts.push(attempt)}`));
    return ask(...attempt);
  });

  await bucket!.put(ns, bytes("ours"));
  await rival!.put(ns, bytes("newest"));
  for (const attempt of attempts) await ask(...attempt);

  expect(await textOf(rival!, ns)).toBe("newest");
});

test("a put that is overtaken now and then is stored", async ({ ns }) => {
  const [bucket, rival] = [ours, theirs].map((lane) => new NatsStream(lane, streams.retained));

  for (let round = 0; round < 10; round++) {
    await rival!.put(ns, bytes("rival"));
    await bucket!.put(ns, bytes(`ours ${round}`));
    expect(await textOf(rival!, ns)).toBe(`ours ${round}`);
  }
});

test("P2 a late copy of a purge spares what was appended since", async ({ ns }) => {
  const inboxes = new NatsStream(ours, streams.inboxes);
  const old = await inboxes.append(ns, 0, () => bytes("old"));
  const arrive = holdNextRequest();
  await inboxes.purge(ns, old + 1);
  await inboxes.append(ns, 0, () => bytes("new"));

  await arrive();
  await inboxes.purge(ns, 1);

  expect((await inboxes.next(ns, 1))?.value.toString()).toBe("new");
});

test("a scan reads past a value that is larger than today's max_payload", async ({ ns }) => {
  const sizes = [1, 7_000_000, 6_000_000, 2];
  const inboxes = new NatsStream(new JetStream(theirs.nats, scope, 30_000), streams.inboxes);
  for (const size of sizes) await inboxes.append(ns, size, () => Buffer.alloc(size));
  const lowered = new JetStream({ ...ours.nats, payloadBytesMax: 2 ** 20 }, scope, 30_000);
  const read: number[] = [];

  await Scan.once(new NatsStream(lowered, streams.inboxes), {
    key: ns,
    onEntry: ({ value }) => read.push(value.length),
  });

  expect(read).toEqual(sizes);
});

/** Four batches, of which the first three have 1, 2 and 5 unfinished messages. */
async function partlyReadInbox(inbox: string) {
  const patient = new JetStream(ours.nats, scope, 30_000);
  const [one, other] = [0, 1].map(() => new NatsStream(patient, streams.inboxes)) as [
    NatsStream,
    NatsStream,
  ];
  const message = createMessage({ topic: "t", payload: "x", qos: 1, retain: false }, 0);
  const entry = { message, qos: 1 as const, retain: false, subscriptionIds: [], publisher: 0 };
  const revisions: number[] = [];
  for (const length of [3, 4, 5, 6]) {
    const batch = encodeBatch(Array.from({ length }, () => ({ ...entry, origin: undefined })));
    revisions.push(await one.append(inbox, 0, () => batch));
  }
  const [first, second, third, fourth] = revisions as [number, number, number, number];
  const place: InboxPlace = { inbox, revision: second, offset: 2, open: [[0, first, 1]] };
  return { one, other, place, third, fourth };
}

test("P9 a drop is counted though the answer to its purge is lost", async ({ ns }) => {
  const { one, place, fourth } = await partlyReadInbox(ns);
  const ask = one.jetStream.ask.bind(one.jetStream);
  let purges = 0;
  vi.spyOn(one.jetStream, "ask").mockImplementation(async (subject, ...rest) => {
    const reply = await ask(subject, ...rest);
    if (subject.includes("PURGE") && ++purges === 1) throw new Error("timed out");
    return reply;
  });

  expect([await dropBefore(one, place, fourth), purges]).toEqual([8, 2]);
});

test("P9 edges that drop the same batches count each unfinished message once", async ({ ns }) => {
  const { one, other, place, third, fourth } = await partlyReadInbox(ns);
  let counted = 0;
  const purge = one.purge.bind(one);
  vi.spyOn(one, "purge").mockImplementation(async (key, before) => {
    counted = await dropBefore(other, place, third);
    return purge(key, before);
  });

  expect([await dropBefore(one, place, fourth), counted]).toEqual([5, 3]);
  expect((await one.next(ns, 1))?.revision).toBe(fourth);
});

test("a request that nobody serves fails for that reason, not by its time-out", async () => {
  await expect(ours.ask("unserved", bytes(""))).rejects.toThrow(/no responders/);
});
