// The same cases for the model and for real servers. TEST_NATS_VERSION=2.15 picks a newer server.
import type { StreamInfo } from "@nats-io/jetstream";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Dial, NatsHeaders, NatsMessage } from "@dunlin/nats";
import { Scope, systemClock, systemRandom, systemRuntime } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { createLogger } from "@dunlin/telemetry";
import { journalStream, LEASES, streams } from "@dunlin/wire";
import { hasSpaceFor, readAllowance } from "../../packages/nats/src/capacity.ts";
import { connectToNats } from "../../packages/nats/src/connect.ts";
import { dialNats } from "../../packages/nats/src/dial.ts";
import { codes } from "../../packages/nats/src/errors.ts";
import { JetStream } from "../../packages/nats/src/jetstream.ts";
import { ensureLeases } from "../../packages/nats/src/leases.ts";
import { BUCKET_HISTORY, findStream, provisionStore } from "../../packages/nats/src/provision.ts";
import { NatsStream } from "../../packages/nats/src/stream.ts";
import { startNatsCluster } from "./three-servers.ts";
import { natsBinary } from "../support/nats-source.ts";
import { natsUrl, startNats } from "../support/nats.ts";
import { until } from "../support/until.ts";
import { NatsModel, type ModelOptions } from "../sim/nats/model.ts";

const PAYLOAD_BYTES_MAX = 2 ** 20;
const STORAGE_BYTES_MAX = 16 * 2 ** 20;
const log = createLogger({ level: "error", format: "json" });

type Reply = StreamInfo & { name: string; purged: number; message: { hdrs: string } };

interface Servers {
  readonly dial: Dial;
  readonly natsUrls: string[];
  killAndRestart(): Promise<void>;
  close(): Promise<unknown>;
}

async function startModel(servers: number, version: ModelOptions["version"]): Promise<Servers> {
  const model = new NatsModel(systemClock, systemRandom, {
    servers,
    version,
    payloadBytesMax: PAYLOAD_BYTES_MAX,
    storageBytesMax: STORAGE_BYTES_MAX,
  });
  const killAndRestart = async () => model.restart(50);
  return { dial: model.host("a").dial, natsUrls: ["model"], killAndRestart, close: async () => {} };
}

async function startReal(count: number): Promise<Servers> {
  const binary = await natsBinary(process.env.TEST_NATS_VERSION);
  const jetstream = `max_file_store: ${STORAGE_BYTES_MAX}`;
  const options = { maxPayloadBytes: PAYLOAD_BYTES_MAX, jetstream };
  const all =
    count > 1
      ? await startNatsCluster({ binary }, options)
      : [await startNats({ binary }, options)];
  return {
    dial: dialNats,
    natsUrls: all.map(natsUrl),
    async killAndRestart() {
      await Promise.all(all.map((nats) => nats.process!.kill()));
      await Promise.all(all.map((nats) => nats.start()));
    },
    close: () => Promise.all(all.map((nats) => nats.close())),
  };
}

const kinds = [1, 3].flatMap((replicas) => [
  { kind: "the model of 2.10", replicas, start: () => startModel(replicas, "2.10") },
  { kind: "the model of 2.15", replicas, start: () => startModel(replicas, "2.15") },
  { kind: "a real server", replicas, start: () => startReal(replicas) },
]);

describe.for(kinds)("$kind, $replicas of them", ({ replicas, start }) => {
  const scope = new Scope(systemRuntime(log));
  let servers: Servers;
  let js: JetStream;
  let streamCount = 0;

  beforeAll(async () => {
    servers = await start();
    const options = { natsUrls: servers.natsUrls, natsToken: undefined, storeReplicas: undefined };
    const purpose = { name: "contract", pingIntervalMs: 60_000, logsOutages: false };
    js = new JetStream(await connectToNats(servers.dial, options, purpose, scope), scope, 3000);
    await provisionStore(js, { storeReplicas: undefined, storePartitions: 1 });
  });

  afterAll(async () => {
    scope.end();
    await servers.close();
  });

  const isOld = () => js.nats.client.info.version.startsWith("2.10");
  const bytes = (text: string) => Buffer.from(text);
  const id = (text: string) => ({ "Nats-Msg-Id": text });
  const expecting = (seq: number) => ({ "Nats-Expected-Last-Subject-Sequence": `${seq}` });
  const after = (seq: number) => ({ "Nats-Expected-Last-Sequence": `${seq}` });
  const refused = (err_code: number) => ({ error: { err_code } });
  const ask = (operation: string, request: object = {}) =>
    js.ask<Reply>(`$JS.API.${operation}`, bytes(JSON.stringify(request)));

  /** A new stream, and one attempt at each thing that can be done to it. */
  async function newStream(config: object = {}) {
    const name = `s${++streamCount}`;
    const wanted = { name, subjects: [`${name}.>`], num_replicas: replicas, discard: "new" };
    await js.request(name, () => js.call(`STREAM.CREATE.${name}`, { ...wanted, ...config }));
    const call = (operation: string, request?: object) =>
      ask(`STREAM.${operation}.${name}`, request);
    const stream = new NatsStream(js, { name, prefix: `${name}.`, kind: "log" });
    await stream.next(">", 1); // waits for a leader
    return {
      name,
      stream,
      call,
      write: (key: string, text: string, headers?: NatsHeaders) =>
        js.ask<{ seq: number; duplicate?: true }>(`${name}.${key}`, bytes(text), headers),
      textOf: async (key: string) => (await stream.get(key))?.value.toString(),
      erase: (seq: number) => call("MSG.DELETE", { seq, no_erase: true }),
      async consume(entryCount: number, config: object) {
        const request = {
          stream_name: name,
          config: {
            ack_policy: "none",
            mem_storage: true,
            num_replicas: 1,
            inactive_threshold: 60e9,
            ...config,
          },
        };
        // A server that has not heard of the stream yet refuses.
        const create = () => js.call<{ name: string }>(`CONSUMER.CREATE.${name}`, request);
        const consumer = `${name}.${(await js.request(name, create)).name}`;
        // In a cluster, its replica may lag, and our server may not have heard of it yet.
        await expect
          .poll(() => ask(`CONSUMER.INFO.${consumer}`))
          .toMatchObject({ num_pending: entryCount });
        const pullNothing = () =>
          js.nats.requests.send(
            `$JS.API.CONSUMER.MSG.NEXT.${consumer}`,
            bytes('{"batch":1,"max_bytes":1}'),
            3000,
          );
        await expect.poll(pullNothing).toMatchObject({ status: { code: 409 } });
        return consumer;
      },
    };
  }
  const newBucket = () => newStream({ max_msgs_per_subject: 1, allow_rollup_hdrs: true });

  function listen(filter: string): NatsMessage[] {
    const heard: NatsMessage[] = [];
    js.nats.client.subscribe(filter, (message) => heard.push(message));
    return heard;
  }

  /** A status is given as its code, and an entry as "text sequence delivery pending". */
  function pull(consumer: string, request: object): () => (string | number)[] {
    const inbox = `_INBOX.${systemRandom.hex(8)}`;
    const heard = listen(inbox);
    const subject = `$JS.API.CONSUMER.MSG.NEXT.${consumer}`;
    js.nats.client.publish(subject, bytes(JSON.stringify(request)), inbox);
    return () =>
      heard.map(({ status, data, reply = "", headers }) => {
        const [seq, delivery, , pending] = reply.split(".").slice(-4);
        const text = headers?.["Nats-Msg-Size"] ?? data.toString().slice(0, 8);
        return status?.code ?? `${text} ${seq} ${delivery} ${pending}`;
      });
  }

  async function killAndRestart(): Promise<void> {
    const before = js.nats.upSinceMs();
    await servers.killAndRestart();
    await until("a reconnect", () => js.nats.upSinceMs() > before);
  }

  test("messages reach the subscriptions that match, in order, with their headers", async () => {
    const heard = ["m.a.b", "m.a.*", "m.*.b", "m.>", "m.*"].map(listen);
    const unsubscribe = js.nats.client.subscribe("m.>", (message) => heard[4]!.push(message));
    unsubscribe();
    for (const subject of ["m.a.b", "m.a.c", "m.z.b", "m.a.b.c", "m", "m.end"]) {
      js.nats.client.publish(subject, bytes(subject), "back", { Name: "value" });
    }

    await until("the last", () => heard[4]!.length > 0 && heard[3]!.length === 5);
    expect(heard.map((each) => each.map(({ data }) => data.toString()).join(" "))).toEqual([
      "m.a.b",
      "m.a.b m.a.c",
      "m.a.b m.z.b",
      "m.a.b m.a.c m.z.b m.a.b.c m.end",
      "m.end",
    ]);
    expect(heard[0]![0]).toMatchObject({ reply: "back", headers: { Name: "value" } });
  });

  test("a request that nobody serves is told so, and headers count towards max_payload", async () => {
    await expect(js.ask("unserved", undefined)).rejects.toThrow(/no responders/);
    const largest = Buffer.alloc(PAYLOAD_BYTES_MAX);
    js.nats.client.publish("large", largest);
    expect(() => js.nats.client.publish("large", largest, undefined, id("x"))).toThrow(
      /max_payload/,
    );
  });

  test("a subject over 4 KB drops the connection, and what is sent meanwhile is lost", async () => {
    const { client } = js.nats;
    const heard = listen("again");
    client.publish("x".repeat(5000));
    client.publish("again", bytes("lost"));
    const before = js.nats.upSinceMs();
    await until("a reconnect", () => js.nats.upSinceMs() > before);

    client.publish("again", bytes("heard"));

    await expect.poll(() => heard.map(({ data }) => data.toString())).toEqual(["heard"]);
  });

  test("a stream is made once, and is gone when deleted", async () => {
    const { name, call, write } = await newStream();
    const { config } = await call("INFO");
    expect(config).toMatchObject({ max_bytes: -1, num_replicas: replicas });

    expect(await call("CREATE", config)).toMatchObject({ config: { name } });
    expect(await call("CREATE", { ...config, max_bytes: 9999 })).toMatchObject(refused(10058));
    expect(await ask("STREAM.CREATE.five", { name: "five", num_replicas: 5 })).toMatchObject(
      refused(replicas === 1 ? 10074 : 10005),
    );
    expect(await call("DELETE")).toMatchObject({ success: true });
    expect(await call("INFO")).toMatchObject(refused(10059));
    await expect.poll(() => write("a", "x").catch(String)).toMatch(/no responders/);
  });

  test("entries are numbered, counted and read by subject", async () => {
    const { name, call, write } = await newStream();
    for (const key of ["a.1", "b.1", "a.1", "a.2"]) await write(key, key);
    await write("c", "", id("one"));
    const get = async (request: object) => (await call("MSG.GET", request)).message;

    expect(await get({ last_by_subj: `${name}.a.1` })).toMatchObject({ seq: 3, data: btoa("a.1") });
    expect(await get({ next_by_subj: `${name}.a.*`, seq: 2 })).toMatchObject({ seq: 3 });
    expect(atob((await get({ seq: 5 })).hdrs)).toBe("NATS/1.0\r\nNats-Msg-Id: one\r\n\r\n");
    expect(await call("MSG.GET", { next_by_subj: `${name}.b.1`, seq: 3 })).toMatchObject(
      refused(10037),
    );
    const { state, total } = await call("INFO", { subjects_filter: `${name}.a.*` });
    expect(state).toMatchObject({ messages: 5, last_seq: 5, bytes: 214 + 5 * name.length });
    expect([total, state.subjects]).toEqual([2, { [`${name}.a.1`]: 2, [`${name}.a.2`]: 1 }]);
  });

  test("a write that names a sequence is stored only at that sequence", async () => {
    const { write, erase, textOf } = await newBucket();
    const found = (seq: number) => ({
      error: { err_code: 10071, description: `wrong last sequence: ${seq}` },
    });

    expect(await write("a", "first", expecting(0))).toMatchObject({ seq: 1 });
    expect(await write("a", "x", expecting(0))).toMatchObject(found(1));
    expect(await write("a", "second", expecting(1))).toMatchObject({ seq: 2 });
    expect(await write("b", "x", { "Nats-Expected-Last-Sequence": "1" })).toMatchObject(found(2));
    expect(await textOf("a")).toBe("second");
    await erase(2);
    expect(await write("a", "x", expecting(2))).toMatchObject(found(0));
    expect(await write("a", "third", expecting(0))).toMatchObject({ seq: 3 });
  });

  test("an append is stored only at the stream's end, 0 included, and a rejected one uses no sequence", async () => {
    const { write, call } = await newStream();
    expect(await write("a", "x", after(1))).toMatchObject(refused(10071));

    for (let last = 0; last < 3; last++) {
      expect(await write(`key${last}`, "x", after(last))).toMatchObject({ seq: last + 1 });
      for (const wrong of [0, last, last + 2])
        expect(await write("other", "x", after(wrong))).toMatchObject(refused(10071));
    }

    expect((await call("INFO")).state).toMatchObject({ messages: 3, last_seq: 3 });
  });

  test("of rival appends one wins each time, and each knows whether it did", async () => {
    const { stream, call } = await newStream();

    for (let last = 0; last < 10; last++) {
      const texts = [..."abcde"].map((writer) => `${writer}${last}`);
      const outcomes = await Promise.all(
        texts.map((text) => stream.append("a", bytes(text), last)),
      );
      const stored = (await stream.at(last + 1))!.value.toString();
      expect(outcomes).toEqual(texts.map((text) => text === stored));
    }

    expect((await call("INFO")).state).toMatchObject({ messages: 10, last_seq: 10 });
  });

  test("an append that a full stream refuses uses no sequence", async () => {
    const { stream } = await newStream({ max_bytes: 1000 });
    await stream.append("a", Buffer.alloc(700), 0);
    await stream.append("a", bytes("small"), 1);
    for (let attempt = 0; attempt < 3; attempt++)
      await expect(stream.append("a", Buffer.alloc(500), 2)).rejects.toThrow(StoreRefusal);

    await stream.trim(2);

    expect(await stream.append("a", Buffer.alloc(500), 2)).toBe(true);
    expect((await stream.at(3))?.value).toHaveLength(500);
  });

  test("a trim removes every key's entries before a sequence, and moves no end", async () => {
    const { stream } = await newStream();
    for (const [last, key] of [..."ababa"].entries()) await stream.append(key, bytes("x"), last);
    const scanFrom = async (from: number) => {
      const revisions: number[] = [];
      await stream.scan({ from, onEntry: ({ revision }) => revisions.push(revision) });
      return revisions;
    };

    for (const before of [1, 4, 4, 2]) await stream.trim(before);

    expect([await scanFrom(1), await scanFrom(5), await scanFrom(6)]).toEqual([[4, 5], [5], []]);
    expect([await stream.at(3), (await stream.get("b"))?.revision]).toEqual([undefined, 4]);
    await stream.trim(6);
    expect(await stream.usage()).toMatchObject({ bytes: 0, lastRevision: 5 });
    expect(await stream.append("a", bytes("x"), 0)).toBe(false);
    expect(await stream.append("a", bytes("x"), 5)).toBe(true);
  });

  test("of rival writes one wins, and one id is stored once", async () => {
    const { write, call } = await newStream();
    const race = (key: string, headers: NatsHeaders) =>
      Promise.all(Array.from({ length: 20 }, () => write(key, "x", headers)));
    const isNew = replicas > 1 && !isOld();

    const losers = (await race("a", expecting(0))).flatMap(({ error }) => error?.err_code ?? []);
    const copies = (await race("b", id("b"))).map(({ error, seq }) => error?.err_code ?? seq);

    expect(losers).toHaveLength(19);
    expect(isNew ? [10071, 10164] : [10071]).toEqual(expect.arrayContaining(losers));
    // While the first copy is being replicated, 2.10 answers as it does after a rejected write.
    expect(replicas === 1 ? [2] : [2, isNew ? 10158 : 0]).toEqual(expect.arrayContaining(copies));
    expect((await call("INFO")).state.messages).toBe(2);
  });

  test("an id is remembered for the window, though its entry is erased", async () => {
    const { write, erase } = await newStream({ duplicate_window: 2e9 });
    await write("a", "x", id("once"));
    await erase(1);

    const again = () => write("b", "y", { ...id("once"), ...expecting(0) });

    expect(await again()).toMatchObject({ seq: 1, duplicate: true });
    await expect.poll(again).toMatchObject({ seq: 2 });
  });

  test("only a replicated 2.10 calls the retry of a rejected write a duplicate", async () => {
    const { write } = await newBucket();
    await write("a", "x");
    // It finds the first fault before it notes the id, and the second only after replication.
    for (const seq of [0, 99]) {
      expect(await write("a", "y", { ...id("mine"), ...expecting(seq) })).toMatchObject(
        refused(10071),
      );
    }

    expect(await write("a", "y", { ...id("mine"), ...expecting(1) })).toMatchObject(
      replicas > 1 && isOld() ? { seq: 0, duplicate: true } : { seq: 2 },
    );
  });

  test("erasing and purging remove what they name, and reuse no sequence", async () => {
    const { name, write, erase, call } = await newStream();
    for (const key of "ababab") await write(key, key);
    const purge = async (key: string, seq: number) =>
      (await call("PURGE", { filter: `${name}.${key}`, seq })).purged;

    expect(await erase(6)).toMatchObject({ success: true });
    expect(codes.nothingToDelete).toContain((await erase(6)).error?.err_code);
    expect([await purge("a", 5), await purge("a", 5), await purge("b", 99)]).toEqual([2, 0, 2]);
    expect((await call("INFO")).state).toMatchObject({ messages: 1, last_seq: 6 });
    expect(await write("a", "x")).toMatchObject({ seq: 7 });
  });

  test("a full stream refuses more, and a replicated 2.15 even a smaller value for a key", async () => {
    const { write, erase } = await newStream({ max_bytes: 1000, max_msgs_per_subject: 1 });
    await write("a", "x".repeat(900));

    expect(await write("b", "x".repeat(200))).toMatchObject({
      error: { err_code: 10077, description: "maximum bytes exceeded" },
    });
    const { seq: replacing, error } = await write("a", "x".repeat(800));
    expect(error?.err_code).toBe(replicas > 1 && !isOld() ? 10077 : undefined);
    const seq = replacing || 1;
    expect(await erase(seq)).toMatchObject({ success: true });
    expect((await write("b", "x".repeat(200))).seq).toBeGreaterThan(seq);
  });

  test("a pull ends with its batch, its bytes, its time or the last entry", async () => {
    const { name, write, consume } = await newStream();
    for (const text of ["skipped", "two", "three", "x".repeat(2000), "five"])
      await write("a", text);
    await write("b", "other");
    const consumer = await consume(4, {
      filter_subject: `${name}.a`,
      deliver_policy: "by_start_sequence",
      opt_start_seq: 2,
    });
    const expectPull = (request: object, ...heard: unknown[]) =>
      expect.poll(pull(consumer, request)).toEqual(heard);

    await expectPull({ batch: 1 }, "two 2 1 3");
    await expectPull({ batch: 9, max_bytes: 1000 }, "three 3 2 2", 409);
    await expectPull({ batch: 9, max_bytes: 1000 }, 409);
    await expectPull({ batch: 1, max_bytes: 9000 }, "xxxxxxxx 4 3 1", 409);
    await expectPull({ batch: 9, no_wait: true }, "five 5 4 0", expect.toBeOneOf([404, 408]));
    await expectPull({ batch: 9, no_wait: true }, 404);
    await expectPull({ batch: 9, expires: 50e6 }, 408);
    const waiting = expectPull({ batch: 1, expires: 30e9 }, "later 7 5 0");
    await write("a", "later");
    await waiting;
  });

  test("a pull that times out says how many entries it did not send", async () => {
    const { write, consume } = await newStream();
    await write("a", "one");
    const subject = `$JS.API.CONSUMER.MSG.NEXT.${await consume(1, {})}`;
    const heard = listen("_INBOX.counted");

    js.nats.client.publish(subject, bytes('{"batch":9,"expires":50000000}'), "_INBOX.counted");

    await expect.poll(() => heard[1]?.headers).toMatchObject({ "Nats-Pending-Messages": "8" });
  });

  test("a consumer can give sizes alone, and goes when deleted or idle", async () => {
    const { write, consume } = await newStream();
    await write("a", "12345");
    const [deleted, idle] = [
      await consume(1, { headers_only: true }),
      await consume(1, { inactive_threshold: 2e9 }),
    ];
    await expect.poll(pull(deleted, { batch: 1 })).toEqual(["5 1 1 0"]);

    expect(await ask(`CONSUMER.DELETE.${deleted}`)).toMatchObject({ success: true });

    expect(await ask(`CONSUMER.DELETE.${deleted}`)).toMatchObject(refused(10014));
    await expect.poll(() => ask(`CONSUMER.INFO.${idle}`)).toMatchObject(refused(10014));
  });

  test("Dunlin's buckets are written, scanned and followed", async () => {
    const bucket = new NatsStream(js, streams.groups);
    const [followed, scanned]: [string[], string[]] = [[], []];
    await bucket.compareAndSet("a", bytes("1"), 0);
    bucket.follow(
      ({ key }) => followed.push(key),
      (key) => followed.push(`-${key}`),
    );
    await expect.poll(() => followed).toEqual(["a"]);
    expect(await bucket.compareAndSet("b", bytes("2"), 0)).toBe(2);
    expect(await bucket.compareAndSet("b", bytes("3"), 0)).toBeUndefined();
    await js.ask(`${streams.groups.prefix}a`, undefined, { "KV-Operation": "DEL" });

    await until("the marker", () => followed.includes("-a"));
    await bucket.scan({
      onEntry: ({ key }) => scanned.push(key),
      onRemoval: (key) => scanned.push(`-${key}`),
    });

    expect([followed, scanned, await bucket.keys("*")]).toEqual([
      ["a", "b", "-a"],
      ["a", "b", "-a"], // the history keeps what a marker covers
      ["a", "b"],
    ]);
    expect(await bucket.get("a")).toBeUndefined();
    expect(await bucket.usage()).toMatchObject({ replicas, lastRevision: 3, bytesMax: Infinity });
  });

  test.runIf(replicas === 1)("kill -9 loses consumers, and the ids of erased entries", async () => {
    const { write, erase, consume, textOf } = await newStream();
    await write("kept", "x", id("kept"));
    await write("erased", "x", id("erased"));
    await erase(2);
    const consumer = await consume(1, { inactive_threshold: 60e9 });

    await killAndRestart();

    expect([await textOf("kept"), await textOf("erased")]).toEqual(["x", undefined]);
    expect(await write("kept", "x", id("kept"))).toMatchObject({ seq: 1, duplicate: true });
    expect(await write("erased", "x", id("erased"))).toMatchObject({ seq: 3 });
    expect(await ask(`CONSUMER.INFO.${consumer}`)).toMatchObject(refused(10014));
    await expect.poll(pull(consumer, { batch: 1 })).toEqual([503]);
  });

  test.runIf(replicas === 1)(
    "after kill -9 a removed key has its earlier value again",
    async () => {
      const { name, write, erase, call, textOf } = await newBucket();
      const last = async (key: string, texts: string[], headers?: NatsHeaders) => {
        let seq = 0;
        for (const text of texts) ({ seq } = await write(key, text, headers));
        return seq;
      };
      await write("live", "first");
      await erase(await last("once", ["first"]));
      await erase(await last("twice", ["first", "second"]));
      await erase(await last("thrice", ["first", "second", "third"]));
      await erase(await last("rolled", ["first", "second"], { "Nats-Rollup": "sub" }));
      await last("purged", ["first", "second"]);
      await call("PURGE", { filter: `${name}.purged` });
      await last("marked", ["first", "second"]);
      await write("marked", "", { "KV-Operation": "DEL" });

      await killAndRestart();

      const found: Record<string, string | undefined> = {};
      for (const key of ["live", "once", "twice", "thrice", "rolled", "purged", "marked"]) {
        found[key] = await textOf(key);
      }
      expect(found).toEqual({
        live: "first",
        twice: "first",
        thrice: "second",
        rolled: "first",
        purged: "first",
      });
    },
  );

  test("P11 kill -9 of every server brings back neither erased revisions nor trimmed records", async () => {
    const [bucket, { stream: log, write }] = [
      await newStream({ max_msgs_per_subject: BUCKET_HISTORY }),
      await newStream(),
    ];
    for (const [key, count] of [
      ["once", 1],
      ["twice", 2],
      ["often", BUCKET_HISTORY + 5],
      ["live", 3],
    ] as const) {
      let revision = 0;
      for (let at = 1; at <= count; at++) {
        const older = revision;
        revision = (await bucket.stream.compareAndSet(key, bytes(`${at}`), older))!;
        if (older > 0) await bucket.stream.erase(older);
      }
      if (key !== "live") await bucket.stream.erase(revision);
    }
    for (let last = 0; last < 4; last++) await log.append("a", bytes("x"), last);
    await write("a", "rejected", after(1));
    await log.trim(3);

    await killAndRestart();

    expect(await bucket.stream.keys(">")).toEqual(["live"]);
    expect((await bucket.stream.next("live", 1))?.value.toString()).toBe("3");
    expect((await log.next(">", 1))?.revision).toBe(3);
    expect([await log.append("a", bytes("late"), 3), await log.append("a", bytes("y"), 4)]).toEqual(
      [false, true],
    );
    expect((await log.at(5))?.value.toString()).toBe("y");
  });

  test("what was acknowledged outlasts kill -9 of every server", async () => {
    const bucket = new NatsStream(js, streams.retained);
    const followed: string[] = [];
    bucket.follow(
      ({ key }) => followed.push(key),
      () => {},
    );
    await bucket.compareAndSet("before", bytes("x"), 0);
    await expect.poll(() => followed).toEqual(["before"]);

    await killAndRestart();
    await bucket.compareAndSet("after", bytes("y"), 0);

    await expect.poll(() => followed).toEqual(["before", "after"]);
    expect((await bucket.get("before"))?.value.toString()).toBe("x");
  });

  test.skipIf(replicas > 1)(
    "kill -9 takes the leases, and their revisions begin again",
    async () => {
      const leases = new NatsStream(js, LEASES, () => ensureLeases(js, replicas));
      expect(await leases.compareAndSet("a", bytes("1"), 0)).toBe(1);
      expect(await leases.compareAndSet("a", bytes("2"), 1)).toBe(2);

      await servers.killAndRestart();

      expect(await js.request("leases", () => findStream(js, LEASES.name))).toBeUndefined();
      expect(await leases.compareAndSet("a", bytes("3"), 2)).toBeUndefined();
      expect(await leases.compareAndSet("a", bytes("4"), 0)).toBe(1);
    },
  );

  test("a probe finds the servers' limit, and beyond it writes are refused", async () => {
    expect((await readAllowance(js, replicas)).bytesMax).toBe(Infinity);
    expect(await hasSpaceFor(js, 0, STORAGE_BYTES_MAX / 2)).toBe(true);
    expect(await hasSpaceFor(js, 0, STORAGE_BYTES_MAX * 2)).toBe(false);

    const journal = new NatsStream(js, journalStream(0));
    let storedMib = 0;
    const fill = async () => {
      for (; storedMib < 32; storedMib += 0.5)
        await journal.append("a", Buffer.alloc(2 ** 19), 2 * storedMib);
    };
    await expect(fill()).rejects.toThrow(StoreRefusal);
    expect(storedMib).toBeGreaterThanOrEqual(15.5);
    expect(storedMib).toBeLessThanOrEqual(17);
  });
});
