import { expect } from "vitest";
import { scrape } from "../operations/admin.ts";
import { test } from "../support/fixtures.ts";
import { END, numbered, restOfReplay, texts } from "../support/messages.ts";
import { until } from "../support/until.ts";

const QUOTA_EXCEEDED = 0x97;
const MEMORY_BYTES = 256 * 1024;
const BURST = 200;

test("at max-matcher-memory what is new is refused, clients return and drain, and there is room again", async ({
  startCluster,
  connect,
  open,
}) => {
  const cluster = await startCluster({ edges: 0, matchers: 0 });
  const [matcher, edge] = await Promise.all([
    cluster.addMatcher({ flags: { "max-matcher-memory": MEMORY_BYTES } }),
    cluster.addEdge(),
  ]);
  const sessions = numbered(5).map((id) => ({ clientId: `sleeper${id}`, persistent: true }));
  for (const session of sessions) {
    const client = await connect(edge, session);
    await client.subscribe("logs");
    await client.disconnect();
  }
  const [publisher, regular] = [await connect(edge), await connect(edge, { persistent: true })];
  await regular.subscribe("news");
  await publisher.publish("state/old", "before", { retain: true });

  const acknowledged = numbered(BURST);
  await publisher.publishAll("logs", acknowledged);
  const hoarder = await connect(edge, { persistent: true });
  for (let count = 0; (await hoarder.subscribe(`filter/${count}`))[0] === 1; count++)
    expect(count, "subscriptions taken").toBeLessThan(MEMORY_BYTES / 256);

  expect(await publisher.publish("logs", "more")).toBe(QUOTA_EXCEEDED);
  await matcher.logged(/at max-matcher-memory/);
  const samples = await scrape(matcher);
  expect(samples.dunlin_journal_memory_limit_bytes).toBe(MEMORY_BYTES);
  expect(samples.dunlin_journal_memory_bytes).toBeLessThan(1.25 * MEMORY_BYTES);
  const newcomer = await open(edge, { clientId: "new", persistent: true });
  expect(await newcomer.tryConnect()).toBe(0x88);
  expect(newcomer.connack.properties?.reasonString).toMatch(/no room to store the session/);
  expect(await regular.subscribe(["more", "news"])).toEqual([QUOTA_EXCEEDED, 1]);
  expect(await publisher.publish("state/new", "x", { retain: true })).toBe(QUOTA_EXCEEDED);

  // What takes no more room goes on.
  expect(await publisher.publish("state/old", "after", { retain: true })).toBeLessThan(0x80);
  const clean = await connect(edge);
  await clean.subscribe("state/+");
  expect((await clean.receive()).text).toBe("after");

  const returned = await Promise.all(sessions.map((session) => connect(edge, session)));
  for (const each of returned)
    expect(texts(await each.receiveMany(acknowledged.length))).toEqual(acknowledged);
  await hoarder.disconnect({ properties: { sessionExpiryInterval: 0 } });
  await matcher.logged(/has memory again/);
  await until("room", async () => (await publisher.publish("logs", END)) === 0);
  for (const each of returned) expect(await each.receiveUntil(END)).toEqual([]);
  expect(await restOfReplay(clean, publisher)).toEqual([]);
  await connect(edge, { clientId: "new", persistent: true });
  expect(await regular.subscribe("more")).toEqual([1]);
});
