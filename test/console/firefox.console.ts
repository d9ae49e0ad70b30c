import { join } from "node:path";
import { expect } from "vitest";
import { test } from "../support/fixtures.ts";
import { LOOPBACK } from "../support/ports.ts";
import { countStretches, SCREENSHOTS } from "./browser.ts";
import { openFirefox } from "./firefox.ts";

test("every page works in Firefox, with its streams", async ({ startCluster, connect }) => {
  const token = "a-long-enough-admin-token";
  const [{ edges }, page] = await Promise.all([
    startCluster({ edges: 1, flags: { "admin-token": token } }),
    openFirefox(),
  ]);
  const pump = await connect(edges[0]!, { clientId: "pump" });
  await pump.subscribe(["plant/#", "$share/workers/jobs"]);
  await pump.publish("state", '{"rpm":1450}', { retain: true });

  const textsOf = (selector: string) =>
    page.$$eval(selector, (all) => all.map((each) => each.textContent!.trim()));
  const sees = (selector: string, text: string) =>
    expect.poll(async () => (await textsOf(selector)).join("|")).toContain(text);
  const click = (selector: string, text: string, count = 1) =>
    page.locator(`${selector}::-p-text(${text})`).click({ count });
  async function screenshot(name: string): Promise<void> {
    if (SCREENSHOTS) await page.screenshot({ path: join(SCREENSHOTS, `firefox-${name}.png`) });
  }

  await page.goto(`http://${LOOPBACK}:${edges[0]!.adminPort}/`);
  await page.locator("[name=token]").fill(token);
  await click("button", "Sign in");
  await sees(".charts > :nth-child(2)", "Connections");
  await expect.poll(() => page.$eval(".charts > :nth-child(2)", countStretches)).toBe(1);

  const titles = await textsOf("nav a");
  expect(titles).toContain("Audit log");
  for (const title of titles) {
    await click("nav a", title);
    await sees("h1", title);
    await page.waitForSelector("main .card");
    await expect.poll(() => textsOf("main .loading")).toEqual([]);
    expect(await textsOf(".notice.bad"), title).toEqual([]);
    await screenshot(title.replaceAll(" ", "-"));
  }

  await click("nav a", "Retained topics");
  await click(".topic-tree bdi", "state");
  await click("button", "JSON");
  await sees(".payload", '"rpm": 1450');

  await click("nav a", "Live messages");
  await click("a", "watch every topic");
  await sees("[role=status]", "Live");
  await page.type("[name=topic]", "plant/7");
  await page.type("[name=payload]", "start\\u{d}");
  await click("button", "Publish", 2);
  await sees("[role=status]", "Published.");
  await pump.publish("plant/7", "started");
  expect((await pump.receiveUntil("started")).map(({ text }) => text)).toEqual(["start\r"]);
  await expect.poll(() => textsOf(".feed td:nth-child(3)")).toEqual(["started", "start\\u{d}"]);
  await screenshot("watch");

  await click("nav a", "Fan-out");
  await click("a", "trace every topic");
  await sees("[role=status]", "Live");
  await pump.publish("jobs", "one");
  await sees(".tree", "workers");
  await screenshot("trace");

  await click("nav a", "Share groups");
  await sees("dd", "1 online");
  await click("td bdi", "pump");
  await click("header > .row > button", "Kick");
  await screenshot("kick");
  await click("dialog button", "Kick");
  expect(await pump.ended()).toBe(0x98);
});
