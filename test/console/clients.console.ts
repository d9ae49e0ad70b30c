import { expect } from "vitest";
import { Mount } from "../access/mount.ts";
import type { ClientOptions } from "../support/client.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { until } from "../support/until.ts";
import { rowsOf, usingBrowser } from "./browser.ts";

const token = "a-long-enough-admin-token";
const alice = { username: "alice", password: "a-long-enough-password" };
const mount = new Mount({ tenants: "acme:\n  users: [alice]\n" });
const test = sharingCluster({
  flags: {
    "admin-token": token,
    "mqtt-user": alice.username,
    "mqtt-password": alice.password,
    "tenants-file": mount.path("tenants"),
    "max-inbox-bytes": "64KiB",
  },
});
const openTab = usingBrowser();

const as = (clientId: string, options?: ClientOptions) => ({ clientId, ...alice, ...options });

async function openAt(edge: { adminPort: number }, page: string, params = {}) {
  const tab = await openTab(edge);
  await tab.go(page, { token, tenant: "acme", ...params });
  return tab;
}

test("a search finds offline clients too, and ignores spaces around it", async ({
  e1,
  e2,
  connect,
  ns,
}) => {
  await connect(e2, as(`${ns}-awake`));
  await (await connect(e2, as(`${ns}-asleep`, { persistent: true }))).disconnect();
  await (await connect(e2, as("unrelated", { persistent: true }))).disconnect();
  const tab = await openAt(e1, "clients");

  await tab.field("Search").fill(` ${ns}-a `);

  const ids = async (list: string) => (await rowsOf(tab.card(list))).map(([id]) => id);
  await expect.poll(() => ids("Offline")).toEqual([`${ns}-asleep`]);
  await expect.poll(() => ids("Connected")).toEqual([`${ns}-awake`]);
  await tab.screenshot("search");
});

test("the kick dialog names the tenant, and stays while its client reconnects", async ({
  e1,
  e2,
  connect,
  ns,
}) => {
  const first = await connect(e1, as(ns, { persistent: true }));
  const tab = await openAt(e1, "clients", { client: ns });
  expect(await tab.fact("Tenant")).toBe("acme");
  await tab.button("Kick").click();
  const dialog = tab.page.getByRole("dialog");
  expect(await dialog.getByRole("heading").innerText()).toBe(`Kick ${ns} in the tenant acme?`);

  first.drop();
  await expect.poll(() => tab.fact("State")).toBe("offline");
  await dialog.getByRole("button", { name: "Kick" }).click();
  await dialog.getByText("No such client is connected.").waitFor();
  await tab.screenshot("kick-while-away");
  const second = await connect(e2, as(ns, { persistent: true }));
  await expect.poll(() => tab.fact("State")).toBe("connected");

  await dialog.getByRole("button", { name: "Kick" }).click();
  expect(await second.ended()).toBe(0x98);
  await dialog.waitFor({ state: "hidden" });
});

test("messages that have expired leave an inbox's count", async ({ e1, connect, ns }) => {
  const sleeper = await connect(e1, as(ns, { persistent: true }));
  await sleeper.subscribe(ns);
  await sleeper.disconnect();
  const publisher = await connect(e1, alice);
  await publisher.publish(ns, "lasts");
  await publisher.publish(ns, "fades", { properties: { messageExpiryInterval: 1 } });

  const tab = await openAt(e1, "clients", { client: ns, search: ns });

  await expect.poll(() => tab.fact("Inbox")).toMatch(/^1 message,/);
  await tab.card(ns).getByText("expired").waitFor();
  await expect.poll(async () => (await rowsOf(tab.card("Offline")))[0]?.[1]).toMatch(/^1 message,/);
});

test("each client has counters, and the top list ranks by any of them", async ({
  e1,
  e2,
  connect,
}) => {
  const small = await connect(e1, as("small", { properties: { maximumPacketSize: 100 } }));
  await small.subscribe("top");
  await (await connect(e1, as("chatty"))).publishAll("top", numbered(20));
  await (await connect(e2, as("chatty"))).publishAll("top", numbered(10));
  await (await connect(e2, as("heavy"))).publishAll("top", ["x".repeat(50_000), "y".repeat(500)]);
  await small.receiveMany(30);
  const tab = await openAt(e1, "clients");
  await tab.link("Top").click();
  const first = expect.poll(async () => (await rowsOf(tab.card("Clients")))[0]);
  const size = expect.stringMatching(/B$/);

  await first.toEqual(["chatty", "connected", "30", size, "0", "0", "1"]);
  await tab.screenshot("top");
  const order = tab.page.getByRole("combobox", { name: "Ranked by" });
  await order.selectOption("Bytes in");
  await first.toEqual(["heavy", "connected", "2", "49 KiB", "0", "0", "0"]);
  await order.selectOption("Drops");
  await first.toEqual(["small", "connected", "0", size, "30", "2", "0"]);

  await tab.link("small").click();
  expect(await tab.fact("Delivered")).toBe("30 messages");
  expect(await tab.fact("Dropped")).toBe("2 messages");
  await tab.screenshot("counters");
});

test("refused connects are listed with their reasons, and a search finds them", async ({
  e1,
  e2,
  open,
  ns,
}) => {
  for (const clientId of [ns, ns, "another"])
    expect(await (await open(e2, as(clientId, { password: "wrong" }))).tryConnect()).toBe(0x86);
  const tab = await openAt(e1, "clients");
  await tab.link("Refused").click();
  await tab.sees("another");
  await tab.screenshot("refused");

  await tab.field("Search").fill(ns);

  await expect.poll(() => rowsOf(tab.card("Refused"))).toHaveLength(1);
  const [[id, user, address, , reason, times]] = await rowsOf(tab.card("Refused"));
  expect([id, user, address, times]).toEqual([ns, "alice", "127.0.0.1", "2"]);
  expect(reason).toMatch(/password/);
});

test("a group shows its offline members, and what its full inbox dropped", async ({
  e1,
  e2,
  connect,
  ns,
}) => {
  for (const clientId of ["worker-1", "worker-2"]) {
    const worker = await connect(e2, as(clientId, { persistent: true }));
    await worker.subscribe(`$share/${ns}/${ns}`);
    await worker.disconnect();
  }
  const publisher = await connect(e1, alice);
  let droppedCount = 0;
  await until("three drops", async () => {
    if ((await publisher.publish(ns, "x".repeat(10_000))) === 0x97) droppedCount++;
    return droppedCount === 3;
  });
  const tab = await openAt(e1, "groups");

  await expect.poll(() => tab.fact("Members")).toBe("0 online, 2 offline");
  await expect
    .poll(async () => (await rowsOf(tab.card(ns))).map((cells) => cells.slice(0, 2)))
    .toEqual([
      ["inbox full", "3"],
      ["worker-1", expect.stringMatching(/^offline/)],
      ["worker-2", expect.stringMatching(/^offline/)],
    ]);
  await tab.screenshot("group-offline");
});
