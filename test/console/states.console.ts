import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { scratchFolder } from "../cli/command.ts";
import { command } from "../operations/admin.ts";
import { test } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { freePort } from "../support/ports.ts";
import { rowsOf, usingBrowser } from "./browser.ts";

const openTab = usingBrowser();

test("each page says when it is empty, and why it is refused", async ({ startCluster }) => {
  const tab = await openTab((await startCluster({ edges: 1 })).edges[0]!);
  const states = [
    ["clients", {}, "No client is connected"],
    ["clients", { show: "offline" }, "No session is offline"],
    ["clients", { show: "top" }, "There is nothing to rank"],
    ["clients", { show: "refused" }, "No connect has been refused"],
    ["clients", { search: "nobody" }, "No offline session matches"],
    ["clients", { client: "nobody" }, "No such client"],
    ["topics", {}, "Nothing is retained"],
    ["topics", { filter: "a/#" }, "No retained topic matches"],
    ["topics", { filter: "a/#/b" }, /filter.*#/],
    ["live", {}, "Nothing is being watched"],
    ["live", { filter: "a#" }, /filter.*#/],
    ["groups", {}, "There is no share group"],
    ["fan-out", { filter: "#" }, "Waiting for a message"],
    ["fan-out", { filter: "$share/g/a" }, "without $share"],
    ["nowhere", {}, "There is no such page"],
  ] as const;
  for (const [index, [page, params, text]] of states.entries()) {
    await tab.go(page, params);
    await tab.sees(text);
    await tab.screenshot(`empty-${index}-${page}`);
  }
});

test("an outage is shown, and the page recovers by itself", async ({ startCluster, connect }) => {
  const cluster = await startCluster({ edges: 0, flags: { lease: 60 } });
  const flags = { "admin-port": await freePort() };
  const [edge, matcher] = [await cluster.addEdge({ flags }), cluster.matchers[0]!];
  const tab = await openTab(edge);
  await tab.go("overview");
  matcher.freeze();
  await tab.sees(/^The matcher .* is not answering/);
  await tab.screenshot("silent");
  await tab.link("Retained topics").click();
  await tab.sees("Loading…");
  await tab.screenshot("loading");
  matcher.thaw();
  await tab.sees("Nothing is retained");

  await tab.go("live", { filter: "#" });
  await tab.isLive();
  await edge.stop();
  await tab.sees("Messages are being missed");
  await tab.sees("No status");
  await tab.screenshot("outage");
  const next = await cluster.addEdge({ flags });
  await tab.isLive();
  await tab.sees("1 edge, 1 matcher");
  await (await connect(next)).publish("back/again", "yes");
  await tab.sees("back/again");
});

test("a stream that falls silent is not called live", async ({ startCluster }) => {
  const edge = (await startCluster({ edges: 1, flags: { lease: 60 } })).edges[0]!;
  const tab = await openTab(edge);
  await tab.page.clock.install();
  await tab.go("live", { filter: "#" });
  await tab.isLive();

  edge.freeze();
  await expect
    .poll(async () => {
      await tab.page.clock.fastForward(40_000);
      return tab.card("Messages").innerText();
    })
    .toContain("Messages are being missed");

  edge.thaw();
  await tab.isLive();
});

test("a page whose rows have gone does not call the list empty", async ({
  startCluster,
  connect,
}) => {
  const edge = (await startCluster({ edges: 1 })).edges[0]!;
  await Promise.all(numbered(50).map((clientId) => connect(edge, { clientId })));
  const last = await connect(edge, { clientId: "last" });
  const tab = await openTab(edge);
  await tab.go("clients");
  await tab.button("Next").click();
  await tab.link("last").waitFor();

  await last.disconnect();

  await tab.sees("Nothing is left on this page");
});

test("the printed link signs in, and leaves no token in the address", async ({ startCluster }) => {
  const flags = { "mqtt-user": "alice", "mqtt-password": "a-long-enough-password" };
  const edge = (await startCluster({ edges: 1, flags })).edges[0]!;
  const link = (await command(edge, "console")).trim();
  const tab = await openTab(edge);

  await tab.page.goto(link);
  await tab.button("Sign out").click();
  await tab.sees("dunlin console");
  // Only the fragment differs now, so the browser does not load the page again by itself.
  await tab.page.goto(link);
  await tab.link("Clients").waitFor();

  expect([tab.page.url(), ...tab.requests].join()).not.toContain(edge.ownToken);
});

test("the token is asked for, and a tenant chosen", async ({ startCluster, connect }) => {
  const token = "a-long-enough-admin-token";
  const [username, password] = ["alice", "a-long-enough-password"];
  const tenants = join(scratchFolder(), "tenants.yaml");
  writeFileSync(tenants, `acme:\n  users: [${username}]\n`);
  const flags = { "mqtt-user": username, "mqtt-password": password, "tenants-file": tenants };
  const cluster = await startCluster({ edges: 1, flags: { ...flags, "admin-token": token } });
  await connect(cluster.edges[0]!, { clientId: "acme-1", username, password });
  const tab = await openTab(cluster.edges[0]!);
  await tab.go("clients");

  await tab.field("Admin token").fill("wrong");
  await tab.page.keyboard.press("Enter");
  await tab.sees("The admin token is wrong.");
  await tab.screenshot("sign-in");
  await tab.field("Admin token").fill(`${token} `);
  await tab.page.keyboard.press("Enter");
  await tab.sees("No client is connected");

  await tab.page.getByRole("combobox", { name: "Tenant" }).selectOption("acme");
  await tab.link("Share groups").click();
  await tab.page.reload();
  await tab.link("Clients").click();
  await expect.poll(async () => (await rowsOf(tab.card("Clients")))[0]?.[0]).toBe("acme-1");
  await tab.screenshot("tenant");
  expect([tab.page.url(), ...tab.requests].join()).not.toContain(token);

  await tab.button("Sign out").click();
  await tab.field("Admin token").waitFor();
});
