// The bounds are the same at either size. TEST_CONSOLE_FULL_SIZE=1 needs 16,000 open files.
import { expect } from "vitest";
import { test } from "../support/fixtures.ts";
import { rowsOf, type Tab, usingBrowser } from "./browser.ts";

const [TOPICS, CLIENTS] = process.env.TEST_CONSOLE_FULL_SIZE ? [100_000, 15_000] : [3000, 600];
const SUBSCRIBERS = 500;
const PAGE_ROWS = 50;
const ELEMENTS_MAX = 2000;

const openTab = usingBrowser();
const numbered = (prefix: string, index: number) => prefix + String(index).padStart(6, "0");

/** Does a step, and expects it to ask this many different questions and leave a small page. */
async function expectBounded(tab: Tab, questionCount: number, step: () => Promise<unknown>) {
  const before = new Set(tab.requests.map(String));
  await step();
  const asked = new Set(tab.requests.map(String).filter((url) => !before.has(url)));
  expect([...asked]).toHaveLength(questionCount);
  expect(await tab.page.locator("*").count()).toBeLessThan(ELEMENTS_MAX);
}

test(
  `rows and requests are bounded with ${TOPICS} retained topics and ${CLIENTS} clients`,
  { timeout: 600_000 },
  async ({ startCluster, connect }) => {
    const { edges } = await startCluster({ flags: { lease: 60 } });
    const publisher = await connect(edges[0]!, { clientId: "publisher" });
    const payloads = Array<string>(TOPICS).fill("21.5");
    await publisher.publishAll((at) => numbered("fleet/t", at), payloads, { qos: 1, retain: true });
    let connected = 0;
    const connectInTurn = async () => {
      while (connected < CLIENTS) {
        const index = connected++;
        const client = await connect(edges[index % 2]!, { clientId: numbered("device-", index) });
        if (index < SUBSCRIBERS) await client.subscribe("all");
      }
    };
    await Promise.all(Array.from({ length: 100 }, connectInTurn));

    const tab = await openTab(edges[0]!);
    await tab.go("overview");
    await expect.poll(() => tab.fact("Connections")).toBe((CLIENTS + 1).toLocaleString("en"));
    await expect.poll(() => tab.fact("Retained topics")).toBe(TOPICS.toLocaleString("en"));
    await expect.poll(() => tab.requests.join()).toContain("/tenants");
    await tab.screenshot("large-overview");

    const expectRows = (card: string, prefix: string, from: number, length = PAGE_ROWS) =>
      expect
        .poll(async () => (await rowsOf(tab.card(card))).map(([first]) => first))
        .toEqual(Array.from({ length }, (_, at) => numbered(prefix, from + at)));
    await expectBounded(tab, 1, async () => {
      await tab.link("Clients").click();
      await expectRows("Clients", "device-", 0);
    });
    await expectBounded(tab, 1, async () => {
      await tab.button("Next").click();
      await expectRows("Clients", "device-", PAGE_ROWS);
    });
    // Among connected clients, offline sessions and refused connects.
    await expectBounded(tab, 3, async () => {
      await tab.field("Search").fill(numbered("", CLIENTS - 1));
      await expectRows("Clients", "device-", CLIENTS - 1, 1);
    });

    // The top level, the level under it, and the chosen topic's own message.
    await expectBounded(tab, 3, async () => {
      await tab.link("Retained topics").click();
      await tab.link("fleet").click();
      await expect.poll(() => tab.page.locator(".topic-tree li").count()).toBe(1 + PAGE_ROWS);
    });
    await expectBounded(tab, 1, async () => {
      await tab.button("Next").click();
      await tab.sees(numbered("t", PAGE_ROWS));
    });
    await tab.screenshot("large-tree");
    await expectBounded(tab, 1, async () => {
      await tab.link("List the messages under it").click();
      await expectRows("Topics", "fleet/t", 0);
    });

    await expectBounded(tab, 1, async () => {
      await tab.go("live", { filter: "burst" });
      await tab.isLive();
      await publisher.publishAll("burst", payloads.slice(0, 3000));
      await tab.sees(/The last 100 of/);
      expect(await rowsOf(tab.card("Messages"))).toHaveLength(100);
    });
    await expectBounded(tab, 1, async () => {
      await tab.go("fan-out", { filter: "all" });
      await tab.isLive();
      await publisher.publish("all", "hello");
      // Each edge traces 100 deliveries, and counts the rest.
      await expect.poll(() => tab.page.getByText("150 more subscribers").count()).toBe(2);
      await tab.sees("200 delivered");
      await tab.sees("300 not traced");
      expect(await tab.page.locator(".stop").count()).toBeLessThan(20);
    });
    await tab.screenshot("large-fan-out");
  },
);
