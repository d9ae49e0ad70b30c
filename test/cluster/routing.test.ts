import { describe, expect } from "vitest";
import { SHORT_LEASE } from "../support/cluster.ts";
import { test, type Connect } from "../support/fixtures.ts";
import { END, numbered, texts } from "../support/messages.ts";
import type { Endpoint } from "../support/transport.ts";
import { until } from "../support/until.ts";

const PAIRS = 50;
const ROUNDS = 10_000;

/** Request and reply: subscribe to a new topic, and publish to it the moment SUBACK arrives. */
async function replyRounds(
  connect: Connect,
  e1: Endpoint,
  e2: Endpoint,
  more: (round: number) => boolean,
) {
  let rounds = 0;
  const pairs = numbered(PAIRS).map(async (_, pair) => {
    const version = pair % 2 ? 4 : 5;
    const [subscriber, publisher] = [
      await connect(e1, { version }),
      await connect(e2, { version }),
    ];
    while (more(rounds)) {
      const round = rounds++;
      const topic = `replies/${round}/answer`;
      // A third of the time, the publisher's edge has just learnt that nobody listens.
      if (round % 3 === 0) await publisher.publish(topic, "too early");
      await subscriber.subscribe(round % 2 ? topic : `replies/${round}/#`, { qos: 0 });
      publisher.sendPublish(topic, "reply");
      expect(await subscriber.receive()).toMatchObject({ topic, text: "reply" });
    }
  });
  await Promise.all(pairs);
}

test("P1 SUBACK means routed, 10,000 times", async ({ startCluster, connect }) => {
  const [e1, e2] = (await startCluster({ matchers: 2 })).edges;
  await replyRounds(connect, e1!, e2!, (round) => round < ROUNDS);
});

test("P1 P10 SUBACK means routed, 10,000 times, while matchers and edges come and go", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ flags: SHORT_LEASE });
  const [e1, e2] = cluster.edges;
  let rounds = 0;
  let churning = true;
  const trafficFlows = (from = rounds) => until("more rounds", () => rounds > from + 4 * PAIRS);
  const churn = async () => {
    const steps: (() => Promise<unknown>)[] = [
      () => Promise.all([cluster.addMatcher(), cluster.addEdge()]),
      () => Promise.all([cluster.matchers[0]!.stop(), cluster.edges[2]!.stop()]),
      () => Promise.all([cluster.addMatcher(), cluster.addEdge()]),
      () => Promise.all([cluster.matchers[1]!.kill(), cluster.edges[3]!.kill()]),
    ];
    for (const step of steps) await trafficFlows().then(step);
    await trafficFlows();
  };

  await Promise.all([
    churn().finally(() => (churning = false)),
    replyRounds(connect, e1!, e2!, (round) => (rounds = round) < ROUNDS || churning),
  ]);
});

describe.concurrent("with a process slow or missing", () => {
  test("P1 SUBACK waits for a slow edge, also when another subscriber began the announcement", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ proxied: true });
    const [e1, e2] = cluster.edges;
    const publisher = await connect(e2!);
    const subscribers = [await connect(e1!), await connect(e1!)];
    expect(await publisher.publish("alarms/fire", "too early")).toBe(0x10);
    e2!.link.delay(200);

    const subscribing = subscribers.map((each) => each.subscribe("alarms/+").then(() => each));
    const first = await Promise.race(subscribing);

    expect(await publisher.publish("alarms/fire", "now")).toBe(0);
    expect((await first.receive()).text).toBe("now");
    await Promise.all(subscribing);
  });

  test("P10 with no matcher, cached topics flow and the rest wait for the next one", async ({
    startCluster,
    connect,
    open,
  }) => {
    const cluster = await startCluster({ flags: SHORT_LEASE });
    const [e1, e2] = cluster.edges;
    const [subscriber, latecomer] = [await connect(e1!), await connect(e1!)];
    const [regular, newcomer] = [await connect(e2!), await connect(e2!)];
    await subscriber.subscribe("plant/#");
    await regular.publish("plant/cached", "warm");
    await subscriber.receive();
    await cluster.matchers[0]!.kill();

    newcomer.sendPublish("plant/new", "waited", { qos: 1, messageId: 1 });
    const subscribing = latecomer.subscribe("office/#");
    const arrival = await open(e2!);
    const connecting = arrival.tryConnect();
    await regular.publishAll("plant/cached", [...numbered(100), END]);
    expect(texts(await subscriber.receiveUntil(END))).toEqual(numbered(100));
    expect(newcomer.unread("puback")).toEqual([]);
    expect(latecomer.history).not.toContain("suback");
    expect(arrival.history).not.toContain("connack");

    await cluster.addMatcher();
    expect(await newcomer.next("puback")).toMatchObject({ reasonCode: 0 });
    expect((await subscriber.receive()).text).toBe("waited");
    await subscribing;
    expect(await connecting).toBe(0);
    await regular.publish("office/door", "open");
    expect((await latecomer.receive()).text).toBe("open");
  });

  test("P10 a new matcher and a new edge know every earlier subscription", async ({
    startCluster,
    connect,
  }) => {
    const cluster = await startCluster({ edges: 1 });
    const [e1] = cluster.edges;
    const filters = numbered(300).map((device) => `fleet/${device}/#`);
    const [live, member] = [await connect(e1!), await connect(e1!)];
    const away = await connect(e1!, { clientId: "away", persistent: true });
    await Promise.all([live.subscribe(filters), away.subscribe(filters)]);
    await member.subscribe("$share/g/fleet/+/state");
    await away.disconnect();

    await cluster.matchers[0]!.stop();
    const [e2] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);
    await (await connect(e2)).publishAll((device) => `fleet/${device}/state`, numbered(300));

    const returned = await connect(e2, { clientId: "away", persistent: true });
    for (const each of [live, member, returned]) {
      expect(texts(await each.receiveMany(300))).toEqual(numbered(300));
    }
  });
});
