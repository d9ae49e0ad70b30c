import { expect } from "vitest";
import { Mount } from "../access/mount.ts";
import { command } from "../operations/admin.ts";
import { operatorsFile, tokenOf } from "../operations/operators.ts";
import type { Client } from "../support/client.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { test } from "../support/fixtures.ts";
import { idIn, PARTITIONS } from "../support/partitions.ts";
import { until } from "../support/until.ts";
import { rowsOf, type Tab, usingBrowser } from "./browser.ts";

const KIB = 1024;
const openTab = usingBrowser();

const statesOf = async (tab: Tab) => (await rowsOf(tab.card("Partitions"))).map((row) => row[1]);
const all = (state: string) => Array.from({ length: PARTITIONS }, () => state);

async function fillStore(edge: Dunlin, publisher: Client): Promise<void> {
  let count = 0;
  await until("a full store", async () => {
    await publisher.publish(`state/${count++}`, "x".repeat(32 * KIB), { retain: true });
    return (await edge.text("/readyz")).includes("the store is full");
  });
}

test("the store's page shows what holds the room, and says when there is none", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1, flags: { "max-store-bytes": "4MiB" } });
  const edge = cluster.edges[0]!;
  const tab = await openTab(edge);
  await tab.go("store");
  await tab.sees("No message is waiting");
  expect(await tab.fact("Limit")).toBe("4.0 MiB");
  expect(await statesOf(tab)).toEqual(all("serving"));
  expect(await tab.page.getByRole("alert").count()).toBe(0);
  await tab.screenshot("store-empty");

  const clientId = "<img src=x>\u202e";
  const sleeper = await connect(edge, { clientId, persistent: true });
  await sleeper.subscribe("news");
  await sleeper.disconnect();
  const publisher = await connect(edge);
  await publisher.publishAll("news", ["one", "two", "three"]);
  await fillStore(edge, publisher);

  await tab.sees(`${PARTITIONS} of ${PARTITIONS} partitions are full.`);
  await tab.sees(`${PARTITIONS} full partitions`);
  expect(await tab.fact("Used")).toBe("100%");
  const [backlog] = await rowsOf(tab.card("Largest backlogs"));
  expect(backlog!.slice(0, 4)).toEqual(["<img src=x>\\u{202e}", "offline session", "default", "3"]);
  expect((await rowsOf(tab.card("Largest tenants")))[0]![0]).toBe("default");
  await tab.screenshot("store-full");
  await tab.card("Largest backlogs").getByRole("link").click();
  await expect.poll(() => tab.fact("Inbox")).toMatch(/^3 messages/);

  await tab.go("devices");
  await tab.sees("The registry is off");
  await tab.screenshot("devices-off");
  await tab.go("connectors");
  await tab.sees("There is no connector");
  await tab.screenshot("connectors-empty");

  edge.freeze();
  await tab.sees("The cluster’s status is lost, so this page may be out of date.");
  await tab.go("store");
  await tab.sees("Showing its last answer");
  await tab.screenshot("store-lost");
});

test("a tenant's operator is told of a full store, too", async ({ startCluster, connect }) => {
  const mount = new Mount({
    operators: operatorsFile({ ann: { role: "viewer", tenant: "default" } }),
  });
  const flags = { "max-store-bytes": "4MiB", "operators-file": mount.path("operators") };
  const edge = (await startCluster({ edges: 1, flags })).edges[0]!;
  const tab = await openTab(edge);
  await tab.go("overview", { token: tokenOf("ann") });
  await expect.poll(() => tab.page.locator("p.light.good").innerText()).toBe("1 edge");
  const status = () => command(edge, "status", `--admin-token=${tokenOf("ann")}`);
  expect(await status()).not.toContain("The store");

  await fillStore(edge, await connect(edge));

  await expect.poll(() => tab.page.locator("p.light.bad").innerText()).toBe("Store: full");
  expect(await status()).toContain("The store is full");
});

test("a partition that is stalled, silent, ownerless or damaged is called so", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1, flags: { lease: 5 } });
  const [edge, matcher] = [cluster.edges[0]!, cluster.matchers[0]!];
  const { streams } = await cluster.store.manager();
  const session = await connect(edge, { clientId: idIn(1, "session"), persistent: true });
  await session.subscribe("news");
  const lostRecord = (await streams.info("dunlin_journal_1")).state.last_seq;
  await session.disconnect();
  const tab = await openTab(edge);
  await tab.go("store");

  await streams.update("dunlin_journal_2", { max_msg_size: 1 });
  await connect(edge, { clientId: idIn(2, "clean") });
  await tab.sees(`1 of ${PARTITIONS} partitions is stalled.`);
  expect((await rowsOf(tab.card("Partitions")))[0]!.slice(0, 3)).toEqual([
    "2",
    "stalled",
    expect.stringContaining("exceeds"),
  ]);
  await tab.screenshot("store-stalled");
  expect(await command(edge, "status")).toMatch(
    new RegExp(
      `Serving: ${PARTITIONS - 1} of ${PARTITIONS} partitions.\n\nPARTITION .*\n2 +stalled `,
    ),
  );
  await streams.update("dunlin_journal_2", { max_msg_size: -1 });
  await expect.poll(() => statesOf(tab)).toEqual(all("serving"));

  await matcher.kill();
  await expect.poll(() => statesOf(tab)).toEqual(all("silent"));
  await tab.sees("The figures are not known");
  await tab.screenshot("store-silent");
  await tab.sees("No matcher is running.");
  expect(await statesOf(tab)).toEqual(all("ownerless"));
  await tab.screenshot("store-ownerless");
  await tab.go("connectors");
  await tab.page.getByRole("alert").getByText("No matcher is running.").waitFor();
  await tab.screenshot("connectors-no-matcher");

  await streams.deleteMessage("dunlin_journal_1", lostRecord);
  (await cluster.addMatcher()).expectErrors(/the store is damaged/);
  await tab.go("store");
  await tab.sees("1 damaged partition");
  await expect.poll(() => statesOf(tab)).toEqual(["damaged", ...all("serving").slice(1)]);
  await tab.sees(/dunlin_journal_1 lacks record/);
  await tab.screenshot("store-damaged");
});
