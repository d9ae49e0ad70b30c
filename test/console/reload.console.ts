import { expect } from "vitest";
import { Mount } from "../access/mount.ts";
import { test } from "../support/fixtures.ts";
import { usingBrowser } from "./browser.ts";

const openTab = usingBrowser();
const mount = new Mount({ tenants: "acme:\n" });
const token = "a-token-for-tests";

test("the overview shows a failed reload until it is mended", async ({ startCluster }) => {
  const flags = { "tenants-file": mount.path("tenants"), "admin-token": token };
  const edge = (await startCluster({ edges: 1, flags })).edges[0]!;
  edge.expectErrors(/could not reload/);
  const tab = await openTab(edge);
  await tab.go("overview");
  await tab.page.locator("input[type=password]").fill(token);
  await tab.page.keyboard.press("Enter");

  mount.swap({ tenants: "acme:\n  max-connections: 0\n" });
  await tab.sees(/failed to reload tenants-file .*must be a whole number/);

  mount.swap({ tenants: "acme:\n" });
  await expect.poll(() => tab.page.getByRole("alert").count(), { timeout: 30_000 }).toBe(0);
});
