// The journal's partitions change hands while persistent traffic flows through all of them.
import { describe, expect } from "vitest";
import type { Client } from "../support/client.ts";
import { SHORT_LEASE, type Cluster } from "../support/cluster.ts";
import { test, type Connect } from "../support/fixtures.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { idIn, PARTITIONS, untilServing } from "../support/partitions.ts";
import { until } from "../support/until.ts";

const BURST = 10;

/** At QoS 1 and 2, to a subscriber in each partition, a group, and a session that is offline. */
async function startTraffic({ edges }: Cluster, connect: Connect) {
  let isStopping = false;
  const start = async (qos: 1 | 2) => {
    const topic = `qos${qos}`;
    const join = async (clientId: string, filter: string) => {
      const client = await connect(edges[1]!, { clientId, persistent: true });
      await client.subscribe(filter, { qos });
      return client;
    };
    const online = await Promise.all([
      ...numbered(PARTITIONS).map((each) => join(idIn(+each, `${topic}-reader`), topic)),
      join(`${topic}-member`, `$share/g/${topic}`),
    ]);
    const sleeper = await join(`${topic}-sleeper`, topic);
    await sleeper.disconnect();
    const publisher = await connect(edges[0]!, { persistent: true });
    const run = async () => {
      let sent = 0;
      for (; !isStopping; sent += BURST)
        await publisher.publishAll(topic, numbered(BURST, sent), { qos });
      await publisher.publish(topic, END, { qos });
      const returned = await connect(edges[0]!, { clientId: sleeper.clientId, persistent: true });
      for (const each of [...online, returned])
        expect(texts(await each.receiveUntil(END)), each.clientId).toEqual(numbered(sent));
      await Promise.all([publisher, ...online].map((each) => each.ping()));
    };
    const finished = run();
    finished.catch(() => {}); // thrown by expectEachOnceInOrder
    return { online, finished };
  };
  const streams = await Promise.all([start(1), start(2)]);

  const flowsTo = ({ clientId, messages }: Client, before = messages.length) =>
    until(`deliveries to ${clientId}`, () => messages.length > before + 3 * BURST);
  const flows = () =>
    Promise.all(streams.flatMap(({ online }) => online.map((each) => flowsTo(each))));
  const expectEachOnceInOrder = async () => {
    await flows();
    isStopping = true;
    await Promise.all(streams.map(({ finished }) => finished));
  };
  await flows();
  return { flows, expectEachOnceInOrder };
}

describe.concurrent(
  "P3 P4 P10 nothing is lost, reordered or repeated, and nobody is disconnected",
  () => {
    test("when an owner is killed", async ({ startCluster, connect }) => {
      const cluster = await startCluster({ flags: SHORT_LEASE });
      const [killed, heir] = [cluster.matchers[0]!, await cluster.addMatcher()];
      await untilServing(killed, 2);
      const { expectEachOnceInOrder } = await startTraffic(cluster, connect);

      await killed.kill();

      await untilServing(heir, PARTITIONS);
      await expectEachOnceInOrder();
    });

    test("when an owner is cut off until it is deposed, and its writes then arrive", async ({
      startCluster,
      connect,
    }) => {
      const cluster = await startCluster({ edges: 0, matchers: 0, flags: SHORT_LEASE });
      const deposed = await cluster.addMatcher({ proxied: true });
      const [heir] = await Promise.all([
        cluster.addMatcher(),
        cluster.addEdge(),
        cluster.addEdge(),
      ]);
      await untilServing(deposed, 2);
      const { flows, expectEachOnceInOrder } = await startTraffic(cluster, connect);

      deposed.link.stall();
      await untilServing(heir, PARTITIONS);
      await flows();
      deposed.link.heal();

      await untilServing(heir, 2);
      await expectEachOnceInOrder();
    });

    test("when NATS is killed under the owner", async ({ startCluster, connect }) => {
      const cluster = await startCluster();
      const { nats } = cluster;
      const { expectEachOnceInOrder } = await startTraffic(cluster, connect);

      await (nats.process?.kill() ?? nats.stop());
      await nats.start();

      await expectEachOnceInOrder();
    });

    test("when one matcher joins and another stops", async ({ startCluster, connect }) => {
      // With a lease this long, only a handover can move a partition.
      const cluster = await startCluster({ flags: { lease: 3600 } });
      const { flows, expectEachOnceInOrder } = await startTraffic(cluster, connect);

      const joined = await cluster.addMatcher();
      await untilServing(joined, 1);
      await flows();
      expect(await cluster.matchers[0]!.stop()).toEqual({ code: 0, signal: null });

      await untilServing(joined, PARTITIONS);
      await expectEachOnceInOrder();
    });
  },
);
