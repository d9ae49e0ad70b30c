import { expect } from "vitest";
import { sharingCluster } from "../support/fixtures.ts";
import { hasFocus, rowsOf, usingBrowser } from "./browser.ts";

const test = sharingCluster({ matchers: 2 });
const openTab = usingBrowser();
const RETAINED = { qos: 1, retain: true } as const;

test("the overview counts the whole cluster, and charts drops", async ({ e1, e2, connect, ns }) => {
  const tab = await openTab(e1);
  await tab.go("overview");
  await tab.sees("2 edges, 2 matchers");
  const small = await connect(e1, { properties: { maximumPacketSize: 100 } });
  await small.subscribe(ns);
  await (await connect(e2)).publish(ns, "x".repeat(200), RETAINED);

  await tab.card("Drops a second").getByText("too large").waitFor();
  await expect.poll(() => tab.fact("Total dropped")).toBe("1");
  expect(await tab.fact("Connections")).toBe("2");
  // Each of the two matchers reports it.
  await expect.poll(() => tab.fact("Retained topics")).toBe("1");
  expect((await rowsOf(tab.card("Edges"))).map((cells) => cells[2])).toEqual(["1", "1"]);
  const [one, other] = (await rowsOf(tab.card("Matchers"))).map((cells) => Number(cells[2]));
  expect(one).toBeGreaterThan(0);
  expect(other).toBe(one);
  expect(await tab.page.locator(".chart canvas").count()).toBe(4);
});

test("a client is found, read and kicked by keyboard alone", async ({ e1, e2, connect, ns }) => {
  const will = { topic: `${ns}/will`, payload: Buffer.from("farewell"), qos: 1 as const };
  const pump = await connect(e2, { clientId: `${ns}-b`, persistent: true, will });
  await pump.subscribe(`${ns}/orders/#`, { qos: 1, noLocal: true });
  const other = await connect(e1, { clientId: `${ns}-a` });
  await other.subscribe(will.topic);
  await connect(e1, { clientId: "unrelated" });
  const tab = await openTab(e1);
  const { keyboard } = tab.page;
  await tab.go("overview");

  await tab.tabTo(tab.link("Clients"));
  await keyboard.press("Enter");
  await tab.tabTo(tab.field("Search"));
  await keyboard.type(ns.toUpperCase());
  const ids = async () => (await rowsOf(tab.card("Clients"))).map(([id]) => id);
  await expect.poll(ids).toEqual([other.clientId, pump.clientId]);
  await tab.tabTo(tab.link(other.clientId));
  await keyboard.press("ArrowDown");
  await keyboard.press("Enter");
  await tab.sees("farewell");
  expect(await rowsOf(tab.card(pump.clientId))).toEqual([[`${ns}/orders/#`, "1", "No Local"]]);

  await tab.tabTo(tab.button("Kick"));
  await keyboard.press("Enter");
  await expect.poll(() => hasFocus(tab.button("Cancel"))).toBe(true);
  await tab.screenshot("kick");
  await keyboard.press("Escape");
  await pump.ping();
  for (const key of ["Enter", "Tab", "Enter"]) await keyboard.press(key);
  expect(await pump.ended()).toBe(0x98);
  expect((await other.receive()).text).toBe("farewell");

  await other.publish(`${ns}/orders/1`, "wait", { qos: 1 });
  await expect.poll(() => tab.fact("State")).toBe("offline");
  await expect.poll(() => tab.fact("Inbox")).toMatch(/^1 message/);
  await tab.sees("administrative action");
  await tab.link("Offline").click();
  await expect.poll(ids).toEqual([pump.clientId]);
  await tab.screenshot("offline-client");
});

test("the retained tree is browsed by keyboard, and a topic cleared", async ({
  e1,
  connect,
  ns,
}) => {
  const client = await connect(e1);
  await client.publish(`${ns}/a`, "first", RETAINED);
  await client.publish(`${ns}/b//deep`, Buffer.from([0xff, 0x00]), RETAINED);
  const tab = await openTab(e1);
  const { keyboard } = tab.page;
  await tab.go("topics");

  await tab.tabTo(tab.link(ns));
  for (const [opened, downs] of [
    ["b", 2],
    ["empty", 1],
    ["deep retained", 1],
  ] as const) {
    await keyboard.press("Enter");
    await tab.link(opened).waitFor();
    for (let press = 0; press < downs; press++) await keyboard.press("ArrowDown");
  }
  await keyboard.press("Enter");
  await tab.card(`${ns}/b//deep`).getByText("ff 00").waitFor();
  await tab.sees("This is not UTF-8.");

  await tab.confirm("Clear");
  await tab.sees("Nothing is retained on this topic");
  await tab.field("Filter").fill(`${ns}/#`);
  await keyboard.press("Enter");
  await expect.poll(() => rowsOf(tab.card("Topics"))).toEqual([[`${ns}/a`, "first"]]);
});

test("a topic that starts with a slash is in the tree", async ({ e1, connect, ns }) => {
  await (await connect(e1)).publish(`/${ns}`, "rooted", RETAINED);
  const tab = await openTab(e1);
  await tab.go("topics");

  await tab.link("empty").click();
  await tab.link(`${ns} retained`).click();

  await tab.card(`/${ns}`).getByText("rooted").waitFor();
});

test("what is published reaches a client and the watch", async ({ e1, e2, connect, ns }) => {
  const client = await connect(e2);
  await client.subscribe(`${ns}/#`, { qos: 2 });
  const tab = await openTab(e1);
  await tab.go("live", { filter: `${ns}/#` });
  await tab.isLive();

  await tab.field("Topic").fill(`${ns}/+`);
  await tab.field("Payload").fill("héllo\nthere");
  await tab.page.getByRole("combobox", { name: "QoS" }).selectOption("2");
  await tab.button("Publish").click();
  await tab.page
    .getByRole("alert")
    .getByText(/wildcard/)
    .waitFor();
  await tab.screenshot("refused-publish");
  await tab.field("Topic").fill(`${ns}/lamp`);
  await tab.button("Publish").click();
  await tab.sees("Published.");
  expect(await client.receive()).toMatchObject({ text: "héllo\nthere", qos: 2 });

  await client.publish(`${ns}/reply`, "on");
  const seen = async () => (await rowsOf(tab.card("Messages"))).map((cells) => cells.slice(1, 3));
  await expect.poll(seen).toEqual([
    [`${ns}/reply`, "on"],
    [`${ns}/lamp`, "héllo\nthere"],
  ]);
  await tab.button(`${ns}/lamp`).click();
  await tab.sees("Paused");
  expect(await tab.card(`${ns}/lamp`).locator("pre").innerText()).toBe("héllo\nthere");
  await tab.screenshot("live");
});

test("a share group shows its members and its backlog", async ({ e1, e2, connect, ns }) => {
  const options = { persistent: true, manualAcks: true, properties: { receiveMaximum: 1 } };
  const worker = await connect(e2, options);
  await worker.subscribe(`$share/${ns}/${ns}/jobs`, { qos: 1 });
  await (await connect(e1)).publishAll(`${ns}/jobs`, ["1", "2", "3"], { qos: 1 });
  const tab = await openTab(e1);
  await tab.go("groups");

  await expect.poll(() => tab.fact("Stored backlog")).toMatch(/^3 messages/);
  await expect
    .poll(() => rowsOf(tab.card(ns)))
    .toEqual([[worker.clientId, "online", expect.any(String), "persistent", "1", "1"]]);
  await tab.link(worker.clientId).click();
  await expect.poll(() => tab.fact("State")).toBe("connected");
});

test("an answer from another release is said to be unreadable, until the next", async ({
  e1,
  connect,
  ns,
}) => {
  await connect(e1, { clientId: ns });
  const tab = await openTab(e1);
  const json = { items: [{ clientId: "with no counters", connectedAtMs: 0 }] };
  await tab.page.route("**/api/v1/clients?*", (route) => route.fulfill({ json }));
  await tab.go("clients");
  await tab.sees("The edge’s answer cannot be shown.");

  await tab.page.unrouteAll();
  await tab.link(ns).waitFor();
  tab.forgive(/^TypeError/);
});

test("the theme follows the system until one is chosen", async ({ e1 }) => {
  const tab = await openTab(e1);
  const isDark = async () => {
    const colour = await tab.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    return Number(/\d+/.exec(colour)) < 128;
  };
  await tab.go("overview");
  expect(await isDark()).toBe(false);
  await tab.page.emulateMedia({ colorScheme: "dark" });
  expect(await isDark()).toBe(true);
  await tab.page.getByRole("combobox", { name: "Theme" }).selectOption("Light");
  await tab.page.reload();
  expect(await isDark()).toBe(false);
});
