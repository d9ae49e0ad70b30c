import { expect } from "vitest";
import type { Client } from "../support/client.ts";
import { numbered, padded } from "../support/messages.ts";
import { until } from "../support/until.ts";
import { many } from "./many.ts";
import { dropsOf, expectToReach, KIB, test } from "./siege.ts";

const numbers = async (client: Client, count: number) =>
  (await client.receiveMany(count)).map(({ text }) => text.trim());

test("P9 one of 20 subscribers stops reading: the others miss nothing, and its loss is counted", async ({
  besiege,
  connect,
}) => {
  const { edge, other, pair } = await besiege();
  const publisher = await connect(other);
  const [stalled, ...readers] = await many(20, () => connect(edge));
  for (const each of readers) await each.subscribe("feed/all", { qos: 0 });
  await stalled!.subscribe("feed/#", { qos: 0 });
  stalled!.stopReading();

  // 520 MiB in all for the one, of which 32 MiB are also for the others.
  let sent = 0;
  for (let round = 0; round < 32; round++) {
    const payloads = numbered(64, round * 64);
    await publisher.publishAll("feed/all", padded(payloads, 16 * KIB));
    for (const each of readers) expect(await numbers(each, 64)).toEqual(payloads);
    await publisher.publishAll("feed/more", Array(976).fill(Buffer.alloc(16 * KIB)));
    sent += 64 + 976;
  }
  await pair.isServed();

  stalled!.resumeReading();
  const dropped = () => dropsOf(edge, "queue_full").get(stalled!.clientId) ?? 0;
  await expect.poll(() => stalled!.messages.length + dropped()).toBe(sent);
  expect([...dropsOf(edge).keys()]).toEqual([stalled!.clientId]);
});

test("P9 3,000 clean sessions never read: each gets all that was acknowledged, or is ended and named", async ({
  besiege,
  connect,
}) => {
  const { edge, other, pair } = await besiege({ flags: { "max-inflight": 2 } });
  const publisher = await connect(other);
  const clients = await many(3000, async (index) => {
    const client = await connect(edge);
    await client.subscribe(`to/${index}`);
    client.stopReading();
    return client;
  });

  // 560 MiB, and no client is near its own limit: only the edge's budget stands in the way.
  for (const payload of padded(numbered(24), 8 * KIB)) {
    await publisher.publishAll((index) => `to/${index}`, Array(3000).fill(Buffer.from(payload)));
  }
  await pair.isServed();

  for (const each of clients) each.resumeReading();
  await until("every client to catch up or be ended", () =>
    clients.every((each) => each.closed || each.messages.length === 24),
  );
  const ended = clients.filter((each) => each.closed).map(({ clientId }) => clientId);
  await expect.poll(() => [...dropsOf(edge).keys()].sort()).toEqual(ended.sort());
  expect(edge.linesLike({ msg: "connection ended" }).length).toBe(ended.length);
  for (const each of clients.filter(({ closed }) => !closed)) {
    expect(await numbers(each, 24)).toEqual(numbered(24));
  }
});

test("P9 a share group's member that never reads leaves the messages on disk, and no publisher is refused", async ({
  besiege,
  connect,
}) => {
  const { edge, other, pair } = await besiege({ flags: { "max-inflight": 4 } });
  const [publisher, member] = [await connect(other), await connect(edge)];
  await member.subscribe("$share/g/jobs");
  member.stopReading();

  const codes = await many(8000, (index) =>
    publisher.publish("jobs", String(index).padEnd(64 * KIB)),
  );
  await pair.isServed();

  expect(new Set(codes)).toEqual(new Set([0]));
  const seen = new Set<string>();
  const relief = await connect(other, {
    onPacket: (packet, client) => {
      if (packet.cmd === "publish") seen.add(String(packet.payload).trim());
      client.messages.length = 0;
    },
  });
  await relief.subscribe("$share/g/jobs");
  member.drop();
  await expectToReach(() => seen.size, 8000);
});
