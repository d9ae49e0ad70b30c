import { scrape } from "../operations/admin.ts";
import { describe, expect } from "vitest";
import { SHORT_LEASE } from "../support/cluster.ts";
import { sharingCluster, test } from "../support/fixtures.ts";
import { END, VERSIONS, numbered, padded, texts } from "../support/messages.ts";
import { until } from "../support/until.ts";

describe("while a message is not yet safe", () => {
  const test = sharingCluster({ edges: 3 });

  for (const version of VERSIONS) {
    for (const [qos, answer] of [
      [1, "puback"],
      [2, "pubrec"],
    ] as const) {
      test(`P2 no ${answer} at protocol level ${version} while the recipient's edge is frozen`, async ({
        connect,
        defer,
        e1,
        e2,
        e3,
        ns,
      }) => {
        const [recipient, bystander] = [await connect(e2), await connect(e3)];
        const [publisher, other] = [await connect(e1, { version }), await connect(e1)];
        await recipient.subscribe(`${ns}/frozen`, { qos });
        await bystander.subscribe(`${ns}/running`);
        e2.freeze();
        defer(() => e2.thaw());

        publisher.sendPublish(`${ns}/frozen`, "kept", { qos, messageId: 1 });
        // The same path but for the frozen edge, many times over: an early answer would be here by now.
        for (const payload of numbered(20)) await other.publish(`${ns}/running`, payload);
        await publisher.ping();
        expect(publisher.unread(answer)).toEqual([]);

        e2.thaw();
        await publisher.next(answer);
        expect((await recipient.receive()).text).toBe("kept");
      });
    }
  }

  for (const need of ["an inbox", "a group's inbox", "the retained store"]) {
    test(`P2 no puback while ${need} does not answer`, async ({ cluster, connect, e1, ns }) => {
      const [publisher, other] = [await connect(e1), await connect(e1)];
      const recipient = await connect(e1, { persistent: need !== "the retained store" });
      await recipient.subscribe(need === "a group's inbox" ? `$share/g/${ns}` : ns);
      await other.subscribe(`${ns}/echo`);
      await Promise.all([publisher.publish(ns, "warm"), other.publish(`${ns}/echo`, "warm")]);

      await cluster.nats.pause();
      try {
        const retain = need === "the retained store";
        publisher.sendPublish(ns, "kept", { qos: 1, messageId: 1, retain });
        for (const payload of numbered(20)) await other.publish(`${ns}/echo`, payload);
        await publisher.ping();
        expect(publisher.unread("puback")).toEqual([]);
      } finally {
        await cluster.nats.resume();
      }

      expect(await publisher.next("puback")).toMatchObject({ reasonCode: 0 });
      expect(texts(await recipient.receiveMany(2))).toEqual(["warm", "kept"]);
    });
  }
});

describe.concurrent("when the store is full or everything dies", () => {
  test("P2 a full store refuses what needs it, keeps what it acknowledged, and lets the rest flow", async ({
    startCluster,
    connect,
  }) => {
    const [e1, e2] = (await startCluster({ flags: { "max-store-bytes": "1MiB" } })).edges;
    const away = await connect(e2!, { clientId: "away", persistent: true });
    const live = await connect(e2!);
    await Promise.all([away.subscribe("stored"), live.subscribe("live")]);
    await away.disconnect();
    const publisher = await connect(e1!);

    const acknowledged = 2;
    await publisher.publishAll("stored", numbered(acknowledged));
    let topicCount = 0;
    await until("a full store", async () => {
      await publisher.publish(`state/${topicCount++}`, Buffer.alloc(8192), { retain: true });
      return (await scrape(e1!)).dunlin_store_full;
    });

    expect(await publisher.publish("stored", "x", { qos: 2 })).toBe(0x97);
    expect(await publisher.publish("state", "x", { retain: true })).toBe(0x97);
    const old = await connect(e1!, { version: 4 });
    old.sendPublish("stored", "x", { qos: 1, messageId: 1 });
    await old.ended();
    expect(old.history).not.toContain("puback");
    expect(await publisher.publish("live", "flows")).toBe(0);
    expect((await live.receive()).text).toBe("flows");

    const returned = await connect(e2!, { clientId: "away", persistent: true });
    expect(texts(await returned.receiveMany(acknowledged)).map(Number)).toEqual(
      numbered(acknowledged).map(Number),
    );
    await publisher.publishAll((at) => `state/${at}`, Array(topicCount).fill(""), { retain: true });
    await until("room again", async () => (await publisher.publish("stored", "x")) === 0);
  });

  test("P2 P10 what was acknowledged survives kill -9 of every process and a restart of NATS", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ flags: SHORT_LEASE });
    const [e1, e2] = cluster.edges;
    const filters = { session: "jobs", member: "$share/g/jobs" };
    for (const [clientId, filter] of Object.entries(filters)) {
      const client = await connect(e2!, { clientId, persistent: true });
      await client.subscribe(filter);
      await client.disconnect();
    }
    const payloads = padded(numbered(500), 100);
    await (await connect(e1!)).publishAll("jobs", payloads, { retain: true });

    await Promise.all(cluster.processes.map((each) => each.kill()));
    await cluster.nats.stop();
    await cluster.nats.start();
    const [edge] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);

    const newcomer = await connect(edge);
    await newcomer.subscribe("+");
    expect(await newcomer.receive()).toMatchObject({ text: payloads.at(-1), retain: true });
    await newcomer.publish("jobs", END);
    for (const clientId of Object.keys(filters)) {
      const returned = await connect(edge, { clientId, persistent: true });
      expect(texts(await returned.receiveUntil(END))).toEqual(payloads);
    }
  });
});
