import { expect } from "vitest";
import { Mount } from "../access/mount.ts";
import { test } from "../support/fixtures.ts";
import { rowsOf, usingBrowser } from "./browser.ts";

const mount = new Mount({ tenants: "acme:\n  users: [alice]\n" });
const openTab = usingBrowser();

test("after a restart, a tenant whose clients are all offline is still offered", async ({
  startCluster,
  connect,
}) => {
  const [username, password] = ["alice", "a-long-enough-password"];
  const token = "a-long-enough-admin-token";
  const flags = { "mqtt-user": username, "mqtt-password": password, "admin-token": token };
  const cluster = await startCluster({ edges: 0, flags });
  const first = await cluster.addEdge({ flags: { "tenants-file": mount.path("tenants") } });
  const login = { clientId: "sleeper", username, password, persistent: true };
  await (await connect(first, login)).disconnect();
  await first.stop();
  await cluster.matchers[0]!.stop();

  // With no tenants file, only the store can know of the tenant.
  const [, edge] = await Promise.all([cluster.addMatcher(), cluster.addEdge()]);
  const tab = await openTab(edge);
  await tab.go("clients", { show: "offline", token });
  await tab.page.getByRole("combobox", { name: "Tenant" }).selectOption("acme");
  await tab.link("Offline").click();

  await expect.poll(async () => (await rowsOf(tab.card("Clients")))[0]?.[0]).toBe("sleeper");
});
