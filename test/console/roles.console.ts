import { expect } from "vitest";
import { Mount } from "../access/mount.ts";
import { operatorsFile, tokenOf } from "../operations/operators.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { usingBrowser } from "./browser.ts";

const ann = { role: "operator", tenant: "default" } as const;
const mount = new Mount({ operators: operatorsFile({ vic: { role: "viewer" }, ann }) });
const test = sharingCluster({ edges: 1, flags: { "operators-file": mount.path("operators") } });
const openTab = usingBrowser();

test("a viewer is told what is hidden or refused, and signed out when withdrawn", async ({
  e1,
  connect,
}) => {
  const will = { topic: "will", payload: Buffer.from("SECRET") };
  const pump = await connect(e1, { clientId: "pump", will });
  const tab = await openTab(e1);
  await tab.go("clients", { client: "pump", token: tokenOf("vic") });
  await tab.sees("vic: viewer");
  await tab.sees("the payload and the properties are hidden");
  await tab.button("Kick").click();
  await tab.page.getByRole("dialog").getByRole("button", { name: "Kick" }).click();
  await tab.sees("This needs the role operator, and vic has the role viewer.");
  await tab.page.keyboard.press("Escape");

  await tab.go("live", { filter: "#" });
  await tab.isLive();
  await pump.publish("state", "SECRET");
  await tab.sees("Hidden from viewers");
  await tab.screenshot("viewer");

  mount.swap({ operators: operatorsFile({ ann }) });
  await tab.sees("The admin token is wrong.");
});

test("a tenant's operator has an overview of that tenant, and no way to another", async ({
  e1,
  connect,
}) => {
  await (await connect(e1)).publish("state", "on", { retain: true });
  const tab = await openTab(e1);
  await tab.go("overview", { token: tokenOf("ann") });
  await tab.sees("The tenant default, on every edge.");
  await expect.poll(() => tab.fact("Connections")).toBe("1");
  expect(await tab.card("Matchers").count()).toBe(0);
  await tab.screenshot("tenant");

  await tab.go("topics", { topic: "state" });
  await tab.sees(/^on$/);
  await tab.go("clients", { tenant: "globex" });
  await tab.sees("ann is held to the tenant default.");
});
