import { describe, expect } from "vitest";
import { SHORT_LEASE } from "../support/cluster.ts";
import { ExactlyOncePublisher, ExactlyOnceSubscriber } from "../support/exactly-once.ts";
import { test, type Connect } from "../support/fixtures.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { idIn, untilServing } from "../support/partitions.ts";
import type { Endpoint } from "../support/transport.ts";
import { until } from "../support/until.ts";

const TOPIC = "payments";
const QUOTA_EXCEEDED = 0x97;

/** An endless QoS 2 stream from one edge to another, so that a fault always finds it mid-exchange. */
async function startStream(connect: Connect, from: Endpoint, to: Endpoint, shared: boolean) {
  const publisher = new ExactlyOncePublisher(connect, "publisher", shared ? 4 : 5);
  const subscribers = (shared ? ([5, 4] as const) : ([4] as const)).map(
    (version) => new ExactlyOnceSubscriber(connect, `subscriber${version}`, version),
  );
  for (const each of subscribers) {
    await (await each.moveTo(to)).subscribe(shared ? `$share/g/${TOPIC}` : TOPIC, { qos: 2 });
  }
  await publisher.moveTo(from);
  publisher.publishUpTo(TOPIC, Infinity);

  const delivered = () => subscribers.flatMap((each) => each.delivered);
  const flows = (before = delivered().length) =>
    until("deliveries", () => delivered().length > before + 100);
  const settle = async (total: number) => {
    publisher.publishUpTo(TOPIC, total);
    await until("every PUBCOMP", () => publisher.unfinished.size === 0);
    await until("every message", () => new Set(delivered()).size >= total).catch((cause) => {
      const seen = new Set(delivered());
      throw new Error(`Lost: ${numbered(total).filter((each) => !seen.has(each))}`, { cause });
    });
  };
  const expectEachOnce = async () => {
    await flows();
    await settle(publisher.sent);
    // Any repeat still on its way is ahead of these.
    await settle(publisher.sent + 10);
    const inOrder = shared ? delivered().sort((a, b) => Number(a) - Number(b)) : delivered();
    expect(inOrder).toEqual(numbered(publisher.sent));
  };
  await flows();
  return { publisher, subscribers, flows, expectEachOnce };
}

describe.concurrent.for([
  { shared: false, path: "to a session" },
  { shared: true, path: "through a share group" },
])("QoS 2 $path", ({ shared }) => {
  test("P3 is exactly once across kill -9 of the publisher's edge", async ({
    startCluster,
    connect,
  }) => {
    const [e1, e2] = (await startCluster({ flags: SHORT_LEASE })).edges;
    const { publisher, expectEachOnce } = await startStream(connect, e1!, e2!, shared);

    await e1!.kill();
    await publisher.moveTo(e2!);

    await expectEachOnce();
  });

  test("P3 is exactly once across kill -9 of the subscriber's edge", async ({
    startCluster,
    connect,
  }) => {
    const [e1, e2] = (await startCluster({ flags: SHORT_LEASE })).edges;
    const { subscribers, expectEachOnce } = await startStream(connect, e1!, e2!, shared);

    await e2!.kill();
    await Promise.all(subscribers.map((each) => each.moveTo(e1!)));

    await expectEachOnce();
  });

  test("P3 is exactly once while both ends are taken over again and again", async ({
    startCluster,
    connect,
  }) => {
    const [e1, e2] = (await startCluster()).edges;
    const { publisher, subscribers, flows, expectEachOnce } = await startStream(
      connect,
      e1!,
      e2!,
      shared,
    );

    for (const edge of [e2!, e1!, e1!, e2!]) {
      for (const party of [publisher, ...subscribers]) {
        await party.moveTo(edge);
        await flows();
      }
    }

    await expectEachOnce();
  });
});

test.concurrent(
  "P3 a refusal that its publisher was not there to hear does not double the resend",
  async ({ startCluster, connect }) => {
    const cluster = await startCluster({ edges: 1, flags: { lease: 60 } });
    const edge = cluster.edges[0]!;
    const full = await cluster.addMatcher({ flags: { "max-matcher-memory": "64KiB" } });
    await untilServing(full, 1);
    const sleeper = await connect(edge, { clientId: idIn(2, "sleeper"), persistent: true });
    await sleeper.subscribe(TOPIC);
    await sleeper.disconnect();
    const subscriber = await connect(edge, { clientId: idIn(0, "subscriber"), persistent: true });
    await subscriber.subscribe(TOPIC, { qos: 2 });
    const session = { clientId: idIn(0, "publisher"), persistent: true };
    const publisher = await connect(edge, session);
    await publisher.publish(TOPIC, "warm", { qos: 2 });
    const filler = await connect(edge, { clientId: idIn(2, "filler"), persistent: true });
    await filler.subscribe(numbered(200).map((text) => `filler/${text}`));
    expect(await filler.subscribe("more")).toEqual([QUOTA_EXCEEDED]);

    // One partition takes the message, and the other refuses it once its publisher has gone.
    full.freeze();
    publisher.sendPublish(TOPIC, "once", { qos: 2, messageId: 50_000 });
    expect(texts(await subscriber.receiveMany(2))).toEqual(["warm", "once"]);
    publisher.drop();
    full.thaw();
    const returned = await connect(edge, session);
    returned.sendPublish(TOPIC, "once", { qos: 2, messageId: 50_000, dup: true });
    expect(await returned.next("pubrec")).toMatchObject({ reasonCode: QUOTA_EXCEEDED });
    await returned.publish(TOPIC, END, { qos: 2 });

    expect(texts(await subscriber.receiveUntil(END))).toEqual([]);
  },
);
