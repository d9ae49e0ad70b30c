import { expect } from "vitest";
import { test } from "../support/fixtures.ts";
import { STREAMS } from "../support/store.ts";

test("P2 a message for which NATS has no room is refused, and its partition goes on", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1, flags: { "store-partitions": 1 } });
  const { streams } = await cluster.store.manager();
  await streams.update(STREAMS.journal, { max_bytes: 2 ** 20 });
  const [publisher, subscriber] = [
    await connect(cluster.edges[0]!),
    await connect(cluster.edges[0]!, { persistent: true }),
  ];
  await subscriber.subscribe("a");

  expect(await publisher.publish("a", Buffer.alloc(2 * 2 ** 20))).toBe(0x97);

  await cluster.edges[0]!.until("room", async () => (await publisher.publish("a", "small")) === 0);
  expect((await subscriber.receive()).text).toBe("small");
});

test("a large broadcast crosses NATS once for each edge", async ({ startCluster, connect }) => {
  const cluster = await startCluster({ edges: 1, proxied: true, flags: { "store-partitions": 1 } });
  const edge = cluster.edges[0]!;
  const subscribers = await Promise.all(
    Array.from({ length: 6 }, () => connect(edge, { persistent: true })),
  );
  await Promise.all(subscribers.map((each) => each.subscribe("firmware")));
  const image = Buffer.alloc(5 * 2 ** 20, 7);

  await (await connect(edge)).publish("firmware", image);

  for (const each of subscribers)
    expect(image.equals((await each.receive()).payload as Buffer)).toBe(true);
  expect(edge.link.bytesFromServer).toBeLessThan(2 * image.length);
});
