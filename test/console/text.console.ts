import { expect } from "vitest";
import { sharingCluster } from "../support/fixtures.ts";
import { type Tab, usingBrowser } from "./browser.ts";

const test = sharingCluster({ edges: 1 });
const openTab = usingBrowser();

const overflowOf = ({ page }: Tab) =>
  page.evaluate(() => document.documentElement.scrollWidth - innerWidth);

// Each is used as a client id, a topic's level, a group's name, a payload and a property.
const cases = [
  ["markup", `<img src=x onerror="alert(1)"><u id=made>&amp;`, undefined],
  ["a URL's punctuation", "javascript:alert(1)?a=b&tenant=c %2F%..", undefined],
  ["an object's own keys", "__proto__", undefined],
  ["unseen characters", "a\u202Eb\u200Bc", "a\\u{202e}b\\u{200b}c"],
  ["a great length", "W".repeat(20_000), "W".repeat(100)],
] as const;

for (const [kind, text, shown = text] of cases) {
  test(`every page shows text as text: ${kind}`, async ({ e1, connect, ns }) => {
    const topic = `${ns}/${text}`;
    const will = { topic, payload: Buffer.from(text) };
    const client = await connect(e1, { clientId: text, will });
    await client.subscribe([topic, `$share/${text}/${ns}/#`], { qos: 1 });
    const properties = { contentType: text, userProperties: { name: text } };
    const publish = () => client.publish(topic, text, { qos: 1, retain: true, properties });
    await publish();
    const tab = await openTab(e1);

    /** Expects the text in this many places, and nothing to have been made of it. */
    async function expectShown(selector: string, count: number): Promise<void> {
      const places = async () => {
        const all = await tab.page.locator(selector).locator("bdi, pre").allTextContents();
        return all.filter((each) => each.includes(shown)).length;
      };
      await expect.poll(places).toBe(count);
      expect(await tab.page.locator("main img, #made, a:not([href^='#/'])").count()).toBe(0);
      expect(await overflowOf(tab)).toBeLessThanOrEqual(0);
    }
    const follow = (selector: string) => tab.page.locator(selector, { hasText: shown }).click();

    await tab.go("clients");
    await follow("tbody a");
    // The title, the question before a kick, two filters, and the will's topic and payload.
    await expectShown(".detail", 6);
    await tab.screenshot(`text-${kind.replace(/\W/g, "-")}`);

    await tab.go("topics", { topic: ns });
    await follow(".topic-tree a");
    await expectShown(".detail", 5);

    await tab.link("Watch").click();
    await tab.isLive();
    await publish();
    await expectShown(".feed", 2);

    await tab.go("groups");
    await expectShown("main", 2);

    await tab.go("fan-out", { client: text });
    await tab.isLive();
    await publish();
    await expectShown(".tree", 5);
    await tab.field("Client id").fill(text);
    await tab.button("Explain").click();
    await expectShown("[aria-live]", 3);
  });
}

test("the browser enforces the page's policy", async ({ e1 }) => {
  const tab = await openTab(e1);
  await tab.go("overview");
  const outcome = await tab.page.evaluate(() => {
    const violation = new Promise((resolve) =>
      addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective)),
    );
    try {
      document.createElement("div").innerHTML = "<b>markup</b>";
    } catch {
      return violation;
    }
  });
  expect(outcome).toBe("require-trusted-types-for");
  await expect.poll(() => tab.faults).toHaveLength(1);
  tab.faults.length = 0;

  const policy = (await fetch(tab.origin)).headers.get("content-security-policy");
  expect(policy).toMatch(/^default-src 'none'/);
  expect(policy).not.toMatch(/unsafe|\*|:/);
});

test("the bundled libraries' licences are served, and no other file", async ({ e1 }) => {
  const licences = await (await fetch(`http://127.0.0.1:${e1.adminPort}/licences.txt`)).text();
  expect(licences).toMatch(/^preact [\d.]+\n[^]*Copyright[^]*\nuplot [\d.]+\n[^]*Copyright/m);
  expect(await e1.status("/dunlin.js")).toBe(404);
});
