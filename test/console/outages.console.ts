import { hostname } from "node:os";
import { expect } from "vitest";
import { test } from "../support/fixtures.ts";
import { countStretches, rowsOf, type Tab, usingBrowser } from "./browser.ts";

const openTab = usingBrowser();
const SMALL = { properties: { maximumPacketSize: 100 } };
const TOO_LARGE = "x".repeat(200);

/** Each edge's name, with the colour of its light. */
const lightsOf = (tab: Tab) =>
  tab
    .card("Edges")
    .locator("tbody tr")
    .evaluateAll((rows) =>
      rows.map((row) => [row.firstChild!.textContent, row.querySelector(".light")!.classList[1]]),
    );

test("a frozen edge is red long before its lease ends, and a lost API is a gap", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1, flags: { lease: 600 } });
  const [serving, other] = [cluster.edges[0]!, await cluster.addEdge()];
  const [first, second] = [hostname(), `${hostname()}#2`];
  await connect(serving);
  const tab = await openTab(serving);
  await tab.go("overview");
  // The page's own wait for other requests is longer than this.
  const lights = expect.poll(() => lightsOf(tab), { timeout: 20_000 });
  const stretches = expect.poll(() => tab.card("Connections").evaluate(countStretches));
  await lights.toEqual([
    [first, "good"],
    [second, "good"],
  ]);

  other.freeze();
  await lights.toEqual([
    [first, "good"],
    [second, "bad"],
  ]);
  await tab.sees(`The edge ${second} is not answering`);
  await tab.screenshot("frozen-edge");
  other.thaw();
  await lights.toEqual([
    [first, "good"],
    [second, "good"],
  ]);
  await stretches.toBe(1);

  serving.freeze();
  await lights.toEqual([
    [first, "bad"],
    [second, undefined],
  ]);
  await tab.screenshot("frozen-serving-edge");
  serving.thaw();
  await lights.toEqual([
    [first, "good"],
    [second, "good"],
  ]);
  await stretches.toBe(2);
  await tab.screenshot("gap");
});

test("what happened on an edge outlasts its death, and a restart", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ flags: { lease: 4 } });
  const [serving, doomed] = cluster.edges;
  const tab = await openTab(serving!);
  await tab.go("overview");
  await expect.poll(() => lightsOf(tab)).toHaveLength(2);
  const sleeper = await connect(doomed!, { clientId: "sleeper", persistent: true, ...SMALL });
  await sleeper.subscribe("news");
  const publisher = await connect(doomed!);
  await publisher.publishAll("news", [TOO_LARGE, TOO_LARGE, "end"]);
  await sleeper.receive();
  await sleeper.disconnect();
  // Its last disconnect is to be its edge's death, and not this earlier one.
  await (await connect(doomed!, { clientId: "stranded", persistent: true })).disconnect();
  await connect(doomed!, { clientId: "stranded", persistent: true });
  const totals = () => Promise.all([tab.fact("Total received"), tab.fact("Total dropped")]);
  await expect.poll(totals).toEqual(["3", "2"]);
  const drops = tab.card("Drops a second");
  await expect.poll(() => drops.evaluate(countStretches)).toBe(1);

  await doomed!.kill();
  await expect.poll(() => lightsOf(tab)).toHaveLength(1);
  expect(await totals()).toEqual(["3", "2"]);
  expect(await drops.innerText()).toContain("too large");
  expect(await drops.evaluate(countStretches)).toBe(1);
  await tab.screenshot("killed-edge");
  await tab.page.reload();
  expect(await totals()).toEqual(["3", "2"]);

  async function expectRemembered(tab: Tab): Promise<void> {
    await tab.go("clients", { client: "sleeper" });
    await expect
      .poll(async () => (await rowsOf(tab.card("sleeper")))[0]?.slice(0, 2))
      .toEqual(["too large", "2"]);
    await tab.card("sleeper").getByText("client disconnect").waitFor();
    await tab.go("clients", { client: "stranded", show: "offline" });
    await tab.card("stranded").getByText("edge lost").waitFor();
  }
  await expectRemembered(tab);
  await tab.screenshot("edge-lost");

  await serving!.stop();
  await cluster.matchers[0]!.stop();
  const [restarted] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);
  await expectRemembered(await openTab(restarted));
});
