import { describe, expect, vi } from "vitest";
import { FORMATS } from "@dunlin/wire";
import { scrape } from "../operations/admin.ts";
import type { Cluster } from "../support/cluster.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { test } from "../support/fixtures.ts";
import { END, numbered, padded, restOfReplay, texts, topics } from "../support/messages.ts";
import type { Holdings } from "../support/store.ts";
import { PATIENCE_MS, until } from "../support/until.ts";

const EMPTY: Holdings = { sessions: 0, subscriptions: 0, groups: 0, messages: 0, retained: 0 };
/** Three journals, in each of which the cleaner leaves up to 32 KiB of garbage. */
const IDLE_JOURNAL_BYTES_MAX = 3 * 40 * 1024;

async function expectHoldings({ store }: Cluster, expected: Partial<Holdings>): Promise<void> {
  const check = async () => expect(await store.holdings()).toMatchObject(expected);
  await vi.waitFor(check, { timeout: PATIENCE_MS, interval: 200 });
}

const untilGauge = (matcher: Dunlin, name: string, value: number) =>
  matcher.until(`${name} to be ${value}`, async () => (await scrape(matcher))[name] === value);

describe.concurrent("the store", () => {
  test("returns to its starting size after sessions, groups and retained messages come and go", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ matchers: 2 });
    const [e1, e2] = cluster.edges;
    const publisher = await connect(e1!);

    await Promise.all(
      numbered(200).map(async (id, index) => {
        const expires = index % 2 === 0;
        const will = { topic: "wills", payload: id };
        const client = await connect(e2!, {
          clientId: id,
          persistent: true,
          manualAcks: true,
          will,
        });
        await client.subscribe([`to/${id}`, `$share/g${index % 5}/jobs/${index % 5}`], { qos: 2 });
        await publisher.publish(`to/${id}`, "unread", { qos: 2 });
        await publisher.publish(`jobs/${index % 5}`, "unread");
        // Never released.
        client.sendPublish(`from/${id}`, "x", { qos: 2, messageId: 999 });
        await client.next("pubrec");
        await publisher.publish(`state/${id}`, "x", {
          retain: true,
          properties: expires ? { messageExpiryInterval: 1 } : {},
        });

        await client.disconnect(expires ? { properties: { sessionExpiryInterval: 1 } } : {});
        if (expires) return;
        await (await connect(e1!, { clientId: id })).disconnect();
        await publisher.publish(`state/${id}`, "", { retain: true });
      }),
    );
    await publisher.disconnect();

    await expectHoldings(cluster, EMPTY);
    await Promise.all([cluster.store.untilEmpty("retained"), cluster.store.untilEmpty("groups")]);
    await until(
      "the journals to be cleaned",
      async () => (await cluster.store.journalBytes()) < IDLE_JOURNAL_BYTES_MAX,
    );
  });

  test("keeps nothing for clean sessions, for messages that match nothing, or once acknowledged", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster();
    const [e1, e2] = cluster.edges;
    const [publisher, clean] = [await connect(e1!), await connect(e2!)];
    await clean.subscribe("live");
    const records = await cluster.store.journalRecords();
    for (const topic of ["live", "unheard"]) await publisher.publishAll(topic, numbered(100));
    expect(await cluster.store.journalRecords()).toEqual(records);
    expect(await cluster.store.holdings()).toEqual({ ...EMPTY, sessions: 2 });

    const persistent = await connect(e2!, { persistent: true, manualAcks: true });
    await persistent.subscribe("stored");
    await publisher.publishAll("stored", numbered(10));
    expect(await cluster.store.holdings()).toMatchObject({ messages: 10 });
    for (const message of await persistent.receiveMany(10)) persistent.acknowledge(message);

    await expectHoldings(cluster, { messages: 0 });
  });

  test("is cleaned around a sleeper's messages, which the next owner finds whole", async ({
    startCluster,
    connect,
  }) => {
    // The largest messages then make records of several pieces.
    const nats = { maxPayloadBytes: 2 ** 20 };
    const cluster = await startCluster({ edges: 1, nats, flags: { "store-partitions": 1 } });
    const edge = cluster.edges[0]!;
    const session = { clientId: "sleeper", persistent: true };
    const [sleeper, reader] = [
      await connect(edge, session),
      await connect(edge, { persistent: true }),
    ];
    await Promise.all([sleeper.subscribe("kept"), reader.subscribe("passing")]);
    await sleeper.disconnect();
    const publisher = await connect(edge);
    const largest = publisher.connack.properties!.maximumPacketSize! - 16;
    const kept = [...numbered(19), ...padded(["19"], largest)];
    for (const payload of kept) {
      const passing = padded(numbered(4), 60_000);
      await Promise.all([
        publisher.publishAll("passing", passing),
        publisher.publish("kept", payload),
      ]);
      await reader.receiveMany(passing.length);
    }

    await until("a cleaning", async () => (await cluster.store.journalBytes()) < 2.2 * largest);
    expect((await scrape(cluster.matchers[0]!)).dunlin_journal_copied_bytes_total).toBeGreaterThan(
      0,
    );
    await cluster.matchers[0]!.stop();
    await cluster.addMatcher();

    const returned = await connect(edge, session);
    await publisher.publish("kept", END);
    expect(texts(await returned.receiveUntil(END))).toEqual(kept);
  });

  test("has a retained topic's clearing and its expiry counted by a matcher that was cut off", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ edges: 1, flags: { lease: 60, "store-partitions": 1 } });
    const [owner, cutOff] = [cluster.matchers[0]!, await cluster.addMatcher({ proxied: true })];
    const publisher = await connect(cluster.edges[0]!);
    for (const topic of ["cleared", "brief"]) await publisher.publish(topic, "x", { retain: true });
    await untilGauge(cutOff, "dunlin_retained_topics", 2);

    cutOff.link.cut();
    await publisher.publish("cleared", "", { retain: true });
    const properties = { messageExpiryInterval: 1 };
    await publisher.publish("brief", "y", { retain: true, properties });
    await untilGauge(owner, "dunlin_retained_topics", 0);
    cutOff.link.heal();

    await cluster.store.untilEmpty("retained");
    await untilGauge(cutOff, "dunlin_retained_topics", 0);
  });

  test("carries a format version in every record, and no client's text in any subject", async ({
    startCluster,
    connect,
  }) => {
    const { edges, store } = await startCluster({ edges: 1 });
    const client = await connect(edges[0]!, {
      clientId: "telltale",
      persistent: true,
      manualAcks: true,
    });
    await client.subscribe(["telltale/#", "$share/telltale/telltale/#"]);
    await client.publish("telltale/a", "x", { retain: true });

    const retained = await store.untilWritten("retained", "telltale");
    const cursor = await store.untilWritten("groups", "telltale");
    const journals = await store.journalRecords();
    expect([retained.data[0], JSON.parse(String(cursor.data)).v]).toEqual([1, 2]);
    expect(new Set(journals.map(({ data }) => data[0]))).toEqual(new Set([2]));
    for (const { subject } of [retained, cursor, ...journals])
      expect(subject).not.toContain("telltale");
  });

  test("holds a journal record from a newer release: a matcher says so, and leaves it alone", async ({
    startCluster,
  }) => {
    const cluster = await startCluster({ edges: 0, flags: { "store-partitions": 1 } });
    const { store } = cluster;
    await cluster.matchers[0]!.stop();
    const { subject, data } = (await store.records("journal")).at(-1)!;
    await store.write(subject, Buffer.from([FORMATS.journal[1] + 1, ...data.subarray(1)]));
    const records = await store.records("journal");

    const restarted = await cluster.launch("matcher");
    restarted.dismissed = true;
    restarted.expectErrors(/upgrade Dunlin/);

    expect(await until("its exit", () => restarted.exit)).toMatchObject({ code: 2 });
    expect(restarted.output).toMatch(/of dunlin_journal_0 has format version .* upgrade Dunlin/);
    expect(await store.records("journal")).toEqual(records);
  });

  test("holds a retained value from a newer release: it is not replayed, and is left alone", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ edges: 1 });
    const { store } = cluster;
    for (const each of cluster.processes) each.expectErrors(/version/i);
    const [publisher, subscriber] = [
      await connect(cluster.edges[0]!),
      await connect(cluster.edges[0]!),
    ];
    await publisher.publish("state/future", "unreadable", { retain: true });
    const { subject, data } = await store.untilWritten("retained", "unreadable");
    await untilGauge(cluster.matchers[0]!, "dunlin_unwritten_bytes", 0);
    const newer = await store.write(subject, Buffer.from([2, ...data.subarray(1)]));
    await publisher.publish("state/present", END, { retain: true });

    await subscriber.subscribe(["state/future", "state/+"]);

    expect(texts(await subscriber.receiveUntil(END))).toEqual([]);
    expect(topics(await restOfReplay(subscriber, publisher))).toEqual([]);
    expect(await store.records("retained")).toContainEqual(newer);
  });
});
