import { afterAll, expect } from "vitest";
import { stringify } from "yaml";
import { Mount } from "../access/mount.ts";
import { startEndpoint } from "../cluster/connector-rig.ts";
import { call } from "../operations/admin.ts";
import { by, operatorsFile, tokenOf } from "../operations/operators.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { usingBrowser } from "./browser.ts";

const grants = {
  vic: { role: "viewer" },
  otto: { role: "operator" },
  ada: { role: "admin" },
  ann: { role: "operator", tenant: "default" },
  tess: { role: "admin", tenant: "default" },
} as const;
const endpoint = await startEndpoint();
afterAll(endpoint.close);
endpoint.answers.set("own-hook", () => 422);
const mount = new Mount({
  operators: operatorsFile({ ...grants, leaver: { role: "viewer" } }),
  connectors: stringify({
    ...endpoint.hook("own-hook", ["alarm"]),
    ...endpoint.hook("other-hook", ["alarm"], { tenant: "globex" }),
  }),
});
const test = sharingCluster({
  edges: 1,
  connectors: 1,
  flags: {
    "operators-file": mount.path("operators"),
    "connectors-file": mount.path("connectors"),
    "device-registry": "true",
    "allow-anonymous": "true",
  },
});
const openTab = usingBrowser();

test("a viewer is told what is hidden, and signed out when withdrawn", async ({ e1, connect }) => {
  const will = { topic: "will", payload: Buffer.from("SECRET") };
  const pump = await connect(e1, { clientId: "pump", will });
  const tab = await openTab(e1);
  await tab.go("clients", { client: "pump", token: tokenOf("leaver") });
  await tab.sees("leaver: viewer");
  await tab.sees("the payload and the properties are hidden");

  await tab.go("live", { filter: "#" });
  await tab.isLive();
  await pump.publish("state", "SECRET");
  await tab.sees("Hidden from viewers");
  await tab.screenshot("viewer");

  mount.swap({ operators: operatorsFile(grants) });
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

const GUARDED = [
  "Kick",
  "Clear",
  "Publish",
  "Retry all",
  "Discard all",
  "Disable",
  "Enable",
  "Delete",
  "Ban",
  "Remove",
];
const OF_OPERATORS = ["Kick", "Clear", "Publish", "Disable", "Enable", "Ban", "Remove"];
const OF_CLUSTER = ["Retry all", "Discard all"];
const NOT_ADMIN = /This needs the role admin, and \w+ has the role (viewer|operator)\./;
const HELD = /This concerns the whole cluster, and \w+ is held to the tenant default\./;

const offers = [
  ["vic", [], { audit: NOT_ADMIN }],
  ["otto", [...OF_OPERATORS, ...OF_CLUSTER], { audit: NOT_ADMIN }],
  ["ada", GUARDED, {}],
  ["ann", OF_OPERATORS, { store: HELD, audit: NOT_ADMIN }],
  ["tess", [...OF_OPERATORS, "Delete"], { store: HELD }],
] as const;

for (const [name, buttons, closedPages] of offers) {
  test(`${name} is offered only the pages and buttons of the role`, async ({ e1, connect }) => {
    const ada = by("ada", e1);
    const devices = [{ name: "on" }, { name: "off", isEnabled: false }];
    await call(ada, "importDevices", { devices, existing: "skip" });
    await call(ada, "addBan", { kind: "user", value: "own-rogue", tenant: "default" });
    await call(ada, "addBan", { kind: "user", value: "other-rogue", tenant: "globex" });
    await (await connect(e1, { clientId: "meter" })).publish("alarm", "hot", { retain: true });
    const tab = await openTab(e1);
    await tab.go("overview", { token: tokenOf(name) });
    await tab.sees(`${name}: ${grants[name].role}`);

    const offered = new Set<string>();
    const seen: string[] = [];
    const places = [
      ["clients", { client: "meter" }, "Keep-alive"],
      ["topics", { topic: "alarm" }, "QoS"],
      ["live", {}, "Nothing is being watched"],
      ["devices", { device: "on" }, "enabled"],
      ["devices", { device: "off" }, "disabled"],
      ["bans", {}, "own-rogue"],
      ["connectors", { connector: "own-hook" }, "Publisher"],
    ] as const;
    for (const [page, params, lastToLoad] of places) {
      await tab.go(page, params);
      const within = page === "devices" ? tab.card(params.device) : tab.page;
      await within.getByText(lastToLoad, { exact: true }).first().waitFor();
      if (page === "connectors") await tab.link("own-hook").waitFor();
      for (const text of await tab.page.getByRole("button").allInnerTexts()) offered.add(text);
      seen.push(...((await tab.page.locator("main").innerText()).match(/other-\w+/g) ?? []));
    }
    expect(new Set(GUARDED.filter((text) => offered.has(text)))).toEqual(new Set(buttons));
    expect(seen).toEqual("tenant" in grants[name] ? [] : ["other-rogue", "other-hook"]);

    const guardedPages = [
      ["store", "Store", "Partitions"],
      ["audit", "Audit log", "own-rogue"],
    ];
    for (const [page, title, content] of guardedPages) {
      const reason = closedPages[page];
      await tab.go(page);
      await tab.sees(reason ?? content);
      expect(await tab.link(title).count(), title).toBe(reason ? 0 : 1);
    }
    await tab.screenshot(`role-${name}`);
  });
}
