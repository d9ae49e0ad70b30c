import { expect } from "vitest";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { rowsOf, type Tab, usingBrowser } from "./browser.ts";

const test = sharingCluster({ edges: 1 });
const openTab = usingBrowser();
const RETAINED = { qos: 1, retain: true } as const;

async function watching(edge: { adminPort: number }, filter: string, topic = filter) {
  const tab = await openTab(edge);
  await tab.go("live", { filter, topic });
  await tab.isLive();
  return tab;
}

const column = async (tab: Tab, card: string, at: number) =>
  (await rowsOf(tab.card(card))).map((cells) => cells[at]);

test("the watch says how many it left out, while paused or past the limit", async ({
  e1,
  connect,
  ns,
}) => {
  const client = await connect(e1);
  const tab = await watching(e1, ns);
  await tab.button("Pause").click();
  await tab.sees("Paused");
  await client.publishAll(ns, numbered(7));
  await tab.sees("7 messages left out while paused.");
  await tab.button("Resume").click();
  await tab.isLive();
  await client.publish(ns, "after");
  await expect.poll(() => column(tab, "Messages", 2)).toEqual(["after"]);

  await client.publishAll(ns, numbered(5000), { qos: 0 });
  const countOf = async (pattern: RegExp) =>
    Number(pattern.exec(await tab.card("Messages").innerText())?.[1]!.replace(",", ""));
  const accountedFor = async () =>
    (await countOf(/The last 100 of ([\d,]+)/)) +
    (await countOf(/([\d,]+) messages left out past/));
  await expect.poll(accountedFor).toBe(5001);
  await tab.screenshot("left-out");
});

test("the console's own watch is no subscriber", async ({ e1, ns }) => {
  const tab = await watching(e1, ns);
  await tab.field("Payload").fill("anyone?");
  await tab.button("Publish").click();
  await tab.sees("it has no subscribers");
  await expect.poll(() => column(tab, "Messages", 2)).toEqual(["anyone?"]);
});

test("a double click publishes once, however quick the answer", async ({ e1, connect, ns }) => {
  const client = await connect(e1);
  await client.subscribe(ns);
  const tab = await watching(e1, ns);
  await tab.field("Payload").fill("once");
  await tab.button("Publish").click();
  await tab.sees("Published.");
  await tab.page.mouse.down({ clickCount: 2 });
  await tab.page.mouse.up({ clickCount: 2 });

  await tab.field("Payload").fill("end");
  await tab.button("Publish").click();
  expect((await client.receiveUntil("end")).map(({ text }) => text)).toEqual(["once"]);
});

test("a carriage return survives the form: pasted, typed or in hex", async ({
  e1,
  connect,
  ns,
}) => {
  const client = await connect(e1);
  await client.subscribe(`${ns}/#`);
  const tab = await watching(e1, `${ns}/#`, `${ns}/modem `);
  async function expectPublished(text: string): Promise<void> {
    await tab.button("Publish").click();
    expect(await client.receive()).toMatchObject({ topic: `${ns}/modem `, text });
  }

  const pasted = "AT\r\nOK\r \\u{41}";
  await tab.page.context().grantPermissions(["clipboard-write"]);
  await tab.page.evaluate((text) => navigator.clipboard.writeText(text), pasted);
  await tab.field("Payload").press("ControlOrMeta+V");
  await expectPublished(pasted);
  await tab.screenshot("carriage-return");

  await tab.field("Payload").fill("AT\\u{d}");
  await expectPublished("AT\r");

  await tab.field("Payload’s format").selectOption("Hex");
  await tab.field("Payload").fill("41 0d0");
  await tab.button("Publish").click();
  await tab.sees("Hex needs two digits");
  await tab.field("Payload").fill("41 0d0A");
  await expectPublished("A\r\n");
});

test("a payload is seen as text, JSON or hex", async ({ e1, connect, ns }) => {
  const client = await connect(e1);
  const tab = await watching(e1, `${ns}/#`);
  const json = '{"id":12345678901234567891,"rpm":[1.50]}';
  await client.publish(`${ns}/json`, json);
  await client.publish(`${ns}/null`, "abc\0");
  await client.publish(`${ns}/binary`, Buffer.from([0xff, 0x41]));
  await expect.poll(() => column(tab, "Messages", 2)).toEqual(["hex ff 41", "abc\\u{0}", json]);
  const shown = expect.poll(() => tab.page.locator(".payload").innerText());

  await tab.button(`${ns}/binary`).click();
  await shown.toMatch(/^0000 {2}ff 41 +\.A$/);
  await tab.sees("This is not UTF-8.");

  await tab.button(`${ns}/null`).click();
  await shown.toBe("abc\\u{0}");
  expect(await tab.page.getByText("not UTF-8").or(tab.button("JSON")).count()).toBe(0);

  await tab.button(`${ns}/json`).click();
  await shown.toBe(json);
  await tab.button("JSON").click();
  await shown.toBe('{\n  "id": 12345678901234567891,\n  "rpm": [\n    1.50\n  ]\n}');
  await tab.screenshot("json");
  await tab.button("Hex").click();
  await shown.toMatch(/^0000 {2}7b 22 69 64 22 3a 31 32 {2}\{"id":12\n0008/);
  await tab.screenshot("hex");
});

test("topics that differ only by spaces look different", async ({ e1, connect, ns }) => {
  const levels = {
    " a b": "\\u{20}a b",
    "a  b": "a\\u{20}\\u{20}b",
    "a b": "a b",
    "a b ": "a b\\u{20}",
  };
  const topics = Object.keys(levels).map((level) => `${ns}/${level}`);
  const shown = Object.values(levels).map((level) => `${ns}/${level}`);
  const client = await connect(e1);
  const tab = await watching(e1, `${ns}/#`);
  for (const topic of topics) await client.publish(topic, `[${topic}]`, RETAINED);
  await client.subscribe(topics);
  const expectShown = (selector: string, texts: string[]) =>
    expect
      .poll(async () => (await tab.page.locator(selector).allInnerTexts()).sort())
      .toEqual(texts.toSorted());

  await expectShown(".feed button", shown);
  await tab.go("clients", { client: client.clientId });
  await expectShown(".detail td bdi", shown);
  await tab.go("topics", { filter: `${ns}/#` });
  await expectShown("td a", shown);
  await tab.go("topics", { topic: topics[3]! });
  await expectShown(".topic-tree li li bdi", Object.values(levels));
  await tab.card(shown[3]!).getByText(`[${topics[3]}]`).waitFor();
  await tab.screenshot("spaces");

  await tab.link("Watch").click();
  await expect.poll(() => tab.field("Filter").inputValue()).toBe(shown[3]);
});
