import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect } from "vitest";
import { SHORT_LEASE } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { END, numbered, texts } from "../support/messages.ts";
import type { Endpoint } from "../support/transport.ts";

describe.concurrent("wills", () => {
  test("P5 P6 an edge with 1,000 devices is killed: those that return end online, the rest offline", async ({
    startCluster,
    connect,
  }) => {
    const [e1, e2] = (await startCluster({ flags: SHORT_LEASE })).edges;
    const comeOnline = async (edge: Endpoint, id: string) => {
      const topic = `status/${id}`;
      const device = await connect(edge, {
        clientId: `device${id}`,
        version: Number(id) % 3 ? 5 : 4,
        persistent: Number(id) % 5 === 0,
        will: { topic, payload: "offline", qos: 1, retain: true },
      });
      await device.publish(topic, "online", { retain: true });
    };
    for (let from = 0; from < 1000; from += 250) {
      await Promise.all(numbered(250, from).map((id) => comeOnline(e1!, id)));
    }
    const watcher = await connect(e2!);
    await watcher.subscribe("status/+", { retainHandling: 2 });

    await e1!.kill();
    await Promise.all(numbered(500).map((id) => comeOnline(e2!, id)));

    const live = new Map<string, string>();
    const note = ({ topic, text }: { topic: string; text: string }) => live.set(topic, text);
    while (live.size < 1000) note(await watcher.receive());
    await watcher.publish("status/marker", END);
    (await watcher.receiveUntil(END)).forEach(note);
    const expected = new Map(
      numbered(1000).map((id) => [`status/${id}`, Number(id) < 500 ? "online" : "offline"]),
    );
    expect(live).toEqual(expected);
    const late = await connect(e2!);
    await late.subscribe("status/+");
    expect(new Map((await late.receiveMany(1000)).map(({ topic, text }) => [topic, text]))).toEqual(
      expected,
    );
  });

  test("P6 a delayed will fires though its edge and its matcher are killed", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ flags: SHORT_LEASE });
    const [e1, e2] = cluster.edges;
    const watcher = await connect(e2!);
    await watcher.subscribe("status");
    const will = { topic: "status", payload: "offline", properties: { willDelayInterval: 1 } };
    await connect(e1!, { persistent: true, will });

    await Promise.all([e1!.kill(), cluster.matchers[0]!.kill()]);
    await cluster.addMatcher();

    expect((await watcher.receive()).text).toBe("offline");
  });

  test("P6 a stopping edge says 0x8B and publishes its clients' wills", async ({
    startCluster,
    connect,
  }) => {
    // With a lease that outlasts the test, only the stopping edge itself can publish the will.
    const [e1, e2] = (await startCluster({ flags: { lease: 60 } })).edges;
    const watcher = await connect(e2!);
    await watcher.subscribe("status");
    const device = await connect(e1!, { will: { topic: "status", payload: "offline", qos: 1 } });

    expect(await e1!.stop()).toEqual({ code: 0, signal: null });

    expect(await device.ended()).toBe(0x8b);
    await watcher.publish("status", END);
    expect(texts(await watcher.receiveUntil(END))).toEqual(["offline"]);
  });

  test("P6 P10 an outage of NATS longer than the lease fires no will and ends no connection", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ flags: SHORT_LEASE });
    const [e1, e2] = cluster.edges;
    const watcher = await connect(e2!);
    await watcher.subscribe("status/#");
    const device = await connect(e1!, { will: { topic: "status", payload: "offline", qos: 1 } });

    await cluster.nats.stop();
    device.sendPublish("status", "during", { qos: 1, messageId: 9 });
    await sleep(SHORT_LEASE.lease * 1500); // the outage, whose length is the point
    await cluster.nats.start();

    await device.next("puback");
    await device.publish("status/uncached", END);
    expect(texts(await watcher.receiveUntil(END))).toEqual(["during"]);
  });
});
