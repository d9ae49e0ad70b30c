import { hostname } from "node:os";
import { describe, expect } from "vitest";
import { as } from "../access/helpers.ts";
import { usersWith } from "../explain/policies.ts";
import { call } from "../operations/admin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { rowsOf, type Tab, usingBrowser } from "./browser.ts";

const test = sharingCluster();
const openTab = usingBrowser();

/** Each way through the tree, as the text of its boxes, without timings, and with each edge as "near" or "far". */
async function pathsOf({ page }: Tab): Promise<string[]> {
  const paths = await page.locator(".tree li:not(:has(ul))").evaluateAll((leaves) =>
    leaves.map((leaf) => {
      const boxes = [];
      for (let item: Element | null = leaf; item; item = item.parentElement!.closest("li")) {
        boxes.unshift((item.firstElementChild as HTMLElement).innerText);
      }
      return boxes.join(" > ");
    }),
  );
  const names = new RegExp(`${hostname()}(#\\d+)?`, "g");
  return paths
    .map((path) => {
      const [publishers] = path.match(names)!;
      const named = path.replace(names, (name) => (name === publishers ? "near" : "far"));
      return named
        .replace(/\+[\d.]+ m?s/g, "")
        .replace(/\s+/g, " ")
        .trim();
    })
    .sort();
}

test("a message is drawn to every subscriber, and a miss explained", async ({
  e1,
  e2,
  connect,
}) => {
  const sender = await connect(e1, { clientId: "sender" });
  const join = async (at: typeof e1, clientId: string, filter: string, options = {}) => {
    const client = await connect(at, { clientId, ...options });
    await client.subscribe(filter, { qos: 1 });
    return client;
  };
  await join(e1, "close", "plant/7/rpm");
  const slow = await join(e2, "slow", "plant/#", { manualAcks: true });
  await join(e2, "small", "plant/+/rpm", { properties: { maximumPacketSize: 100 } });
  await join(e1, "worker", "$share/crew/plant/#");
  await join(e2, "astray", "plant/8/rpm");
  await (await join(e2, "away", "plant/7/+", { persistent: true })).disconnect();
  const tab = await openTab(e1);
  await tab.go("fan-out");
  await tab.field("Topic or filter").fill("plant/+/rpm");
  await tab.button("Trace").click();
  await tab.isLive();

  await sender.publish("plant/7/rpm", "x".repeat(200), { qos: 1 });
  const start = "Publisher sender > Edge near >";
  const early = [
    `${start} Acknowledged, QoS 1 close plant/7/rpm`,
    `${start} Edge far > Dropped: too large small plant/+/rpm`,
    `${start} Edge far > Not yet acknowledged, QoS 1 slow plant/#`,
    `${start} Group crew > Acknowledged, QoS 1 worker plant/#`,
    `${start} Store > Stored away`,
  ];
  await expect.poll(() => pathsOf(tab)).toEqual(early);

  // A late acknowledgement completes the message that is held on the screen.
  await tab.field("Client id").fill("astray");
  await tab.sees("Paused");
  await sender.publish("plant/9/rpm", "another", { qos: 1 });
  slow.acknowledge(await slow.receive());
  const late = `${start} Edge far > Acknowledged, QoS 1 slow plant/#`;
  await expect.poll(() => pathsOf(tab)).toEqual(early.toSpliced(2, 1, late).sort());
  await tab.card("plant/7/rpm").getByText("3 delivered").waitFor();
  await tab.card("plant/7/rpm").getByText("1 dropped").waitFor();
  await tab.card("plant/7/rpm").getByText("1 waiting").waitFor();
  await tab.sees("1 message left out while paused.");

  await tab.page.keyboard.press("Enter");
  await tab.sees("not subscribed");
  expect(await tab.fact("Nearest filter")).toBe("plant/8/rpm");
  expect(await tab.fact("Differs at level")).toBe("2");
  await tab.page.getByText(/^Timeline of/).click();
  await expect
    .poll(async () => (await rowsOf(tab.card("plant/7/rpm"))).map(([step]) => step))
    .toContain("deliver small too large");
  await tab.screenshot("fan-out");

  // A drop is explained as that drop, both as it was traced and as it would be now.
  await tab.field("Client id").fill("small");
  await tab.button("Explain").click();
  const answer = tab.card("Why didn’t a client get it?");
  await answer.getByText("Dropped: too large", { exact: true }).waitFor();
  await answer.getByText(/larger than the Maximum Packet Size/).waitFor();
  await tab.screenshot("fan-out-drop");

  // Back finds the traces as they were left.
  const drawn = await pathsOf(tab);
  await tab.page.locator(".tree").getByRole("link", { name: "small" }).click();
  await tab.page.locator(".tree").waitFor({ state: "detached" });
  await tab.page.goBack();
  await tab.sees("Nothing was traced while you were away");
  expect(await pathsOf(tab)).toEqual(drawn);

  await tab.field("Client id").fill("");
  await tab.button("Explain").click();
  await expect
    .poll(() => rowsOf(tab.card("Why didn’t a client get it?")))
    .toContainEqual(["away", "plant/7/+", "1", "offline, kept for it"]);
  await answer.getByRole("combobox").selectOption("0");
  await tab.button("Explain").click();
  await expect
    .poll(() => rowsOf(answer))
    .toContainEqual(["away", "plant/7/+", "", "offline, not kept"]);
});

test("a delivery that an inbox repeats is not called a drop", async ({ e1, connect, ns }) => {
  const options = { clientId: "flaky", persistent: true };
  const flaky = await connect(e1, { ...options, manualAcks: true });
  await flaky.subscribe(ns, { qos: 1 });
  const tab = await openTab(e1);
  await tab.go("fan-out", { client: "flaky" });
  await tab.isLive();

  await (await connect(e1, { clientId: "sender" })).publish(ns, "once more", { qos: 1 });
  await flaky.receive();
  flaky.drop();
  await connect(e1, options);
  await expect
    .poll(() => pathsOf(tab))
    .toEqual([
      expect.stringContaining("Acknowledged, QoS 1 flaky"),
      expect.stringContaining("Not delivered: disconnected flaky"),
    ]);
  expect(await tab.page.getByText(/dropped/i).count()).toBe(0);
});

test("messages that share a publisher's trace are listed apart", async ({ e1, connect, ns }) => {
  const tab = await openTab(e1);
  await tab.go("fan-out", { filter: `${ns}/#` });
  await tab.isLive();
  const client = await connect(e1);
  await client.subscribe(`${ns}/heard`);
  const userProperties = { traceparent: `00-${"a".repeat(32)}-${"b".repeat(16)}-01` };
  for (const leaf of ["heard", "unheard"]) {
    await client.publish(`${ns}/${leaf}`, "", { qos: 1, properties: { userProperties } });
  }
  await expect
    .poll(() => tab.page.locator(".journeys button").allTextContents())
    .toEqual([
      expect.stringMatching(/\/unheard.*no delivery$/),
      expect.stringMatching(/\/heard.*1 delivered$/),
    ]);
});

test("a drop past the cap is drawn first, and messages past the rate are counted", async ({
  e1,
  e2,
  connect,
  ns,
}) => {
  await Promise.all(numbered(199).map(async () => (await connect(e2)).subscribe(`${ns}/many`)));
  const late = await connect(e2, { clientId: "late", properties: { maximumPacketSize: 100 } });
  await late.subscribe(`${ns}/many`);
  const tab = await openTab(e1);
  await tab.go("fan-out", { filter: `${ns}/+` });
  await tab.isLive();
  const sender = await connect(e1);
  await sender.publish(`${ns}/many`, "x".repeat(200));
  for (const badge of ["100 delivered", "1 dropped", "99 not traced"])
    await tab.card(`${ns}/many`).getByText(badge).waitFor();
  expect(await tab.page.locator(".tree li:not(:has(ul))").first().innerText()).toMatch(
    /^Dropped: too large.*late/s,
  );

  await sender.publishAll(`${ns}/flood`, numbered(1000));
  await tab.sees(/messages left out past the edge’s limit/);
  await tab.screenshot("fan-out-many");
});

const { flags } = await usersWith({
  free: [],
  blind: [{ action: "Receive", resource: "*" }],
  fenced: [{ action: "Subscribe", resource: "plant/+" }],
});

describe("with access rules", () => {
  const test = sharingCluster({ flags });
  const free = as("free");

  test("each recipient is under its own edge, and each miss has its cause", async ({
    e1,
    e2,
    connect,
  }) => {
    const join = async (clientId: string, filters: string | string[], options: object = {}) => {
      const client = await connect(e2, { ...free, clientId, ...options });
      await client.subscribe(filters);
      return client;
    };
    const sender = await connect(e1, { ...free, clientId: "sender" });
    await join("behind", "plant/+", {
      persistent: true,
      manualAcks: true,
      properties: { receiveMaximum: 1 },
    });
    await sender.publish("plant/first", "");
    await join("denied", "plant/+", as("blind"));
    await join("kept-out", "plant/+", { ...as("blind"), persistent: true });
    await join("slow", "plant/+", { persistent: true, manualAcks: true });
    await join("worker", "$share/day/plant/+");
    await (await join("sleeper", "$share/night/plant/+", { persistent: true })).disconnect();
    await join("fenced", "plant/+", as("fenced"));
    await join("typist", ["plant/speed", "plnt/rpm", "plant/level"]);
    await expect
      .poll(async () => (await call(e1, "showClient", { clientId: "sleeper" })).state)
      .toBe("offline");
    const tab = await openTab(e1);
    await tab.go("fan-out", { filter: "plant/+", token: e1.ownToken! });
    await tab.isLive();

    await sender.publish("plant/rpm", "");
    const start = "Publisher sender > Edge near >";
    await expect
      .poll(() => pathsOf(tab))
      .toEqual([
        `${start} Edge far > Denied by a rule denied plant/+`,
        `${start} Edge far > Denied by a rule kept-out`,
        `${start} Edge far > Not yet acknowledged, QoS 1 slow plant/+`,
        `${start} Edge far > Stored behind`,
        `${start} Group day > Edge far > Acknowledged, QoS 1 worker plant/+`,
        `${start} Store > Stored Group night plant/+`,
      ]);
    await tab.screenshot("fan-out-trouble");

    const explain = async (clientId: string, answer: string) => {
      await tab.field("Client id").fill(clientId);
      await tab.button("Explain").click();
      await tab.sees(answer);
    };
    await explain("sleeper", "waits in the group’s inbox");
    await explain("fenced", "its SUBSCRIBE was refused");
    expect(await tab.fact("Denied by")).toContain("fenced");
    await explain("typist", "not subscribed");
    expect(await tab.fact("Nearest filter")).toBe("plnt/rpm");
  });
});
