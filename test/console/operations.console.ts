// The pages for connectors, devices, bans and the audit log, as an admin uses them.
import { afterAll, expect } from "vitest";
import { stringify } from "yaml";
import { Mount } from "../access/mount.ts";
import { startEndpoint } from "../cluster/connector-rig.ts";
import { by, operatorsFile, tokenOf } from "../operations/operators.ts";
import { call, refused } from "../operations/admin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { hasFocus, rowsOf, type Tab, usingBrowser } from "./browser.ts";

const MARKUP = "<img src=x onerror=alert(1)>";

const endpoint = await startEndpoint();
afterAll(endpoint.close);
const mount = new Mount({
  operators: operatorsFile({ root: { role: "admin" }, otto: { role: "operator" } }),
  connectors: stringify(endpoint.hook("alerts", ["alarm/#"])),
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

async function openAsRoot(edge: { adminPort: number }, page: string) {
  const tab = await openTab(edge);
  await tab.go(page, { token: tokenOf("root") });
  return tab;
}

const column = async (tab: Tab, card: string, at: number) =>
  (await rowsOf(tab.card(card))).map((row) => row[at]);

test("the pages say when they are empty", async ({ e1 }) => {
  const tab = await openAsRoot(e1, "overview");
  const states = [
    ["audit", { operator: "nobody" }, "No record matches"],
    ["devices", { tenant: "unused" }, "No device is registered"],
    ["devices", { search: "nothing", device: "nobody" }, "No such device is in this tenant"],
    ["bans", {}, "There is no ban"],
    ["connectors", { connector: "nothing" }, "There is no such connector"],
    ["connectors", { connector: "alerts" }, "Nothing is set aside"],
  ] as const;
  for (const [index, [page, params, text]] of states.entries()) {
    await tab.go(page, params);
    await tab.sees(text);
    await tab.screenshot(`${page}-empty-${index}`);
  }
});

test("what a connector sets aside is retried or discarded, and its outages are shown", async ({
  cluster,
  e1,
  connect,
}) => {
  const pump = await connect(e1, { clientId: "pump" });
  endpoint.answers.set("alerts", () => 422);
  for (const name of ["one", "two", "three", "four"]) await pump.publish(`alarm/${name}`, MARKUP);
  const tab = await openAsRoot(e1, "connectors");
  await tab.link("alerts").click();
  await expect
    .poll(() => column(tab, "Set aside", 2))
    .toEqual(Array(4).fill(expect.stringContaining("422")));
  endpoint.answers.delete("alerts");

  await tab.tabTo(tab.link("alarm/one"));
  await tab.page.keyboard.press("ArrowDown");
  await tab.page.keyboard.press("Enter");
  await tab.card("alarm/two").getByText(MARKUP).waitFor();
  await tab.screenshot("connectors-message");
  await tab.tabTo(tab.button("Retry"));
  await tab.page.keyboard.press("Enter");
  await tab.sees("Moved 1 message to the backlog.");
  expect(await endpoint.received("alerts", 1)).toMatchObject([{ topic: "alarm/two" }]);

  await tab.link("alarm/one").click();
  await tab.confirm("Discard");
  await expect.poll(() => hasFocus(tab.page.getByText("Discarded 1 message."))).toBe(true);
  await expect.poll(() => column(tab, "Set aside", 0)).toEqual(["alarm/three", "alarm/four"]);

  endpoint.answers.set("alerts", ([first]) => (first!.topic === "alarm/three" ? 422 : 503));
  await tab.button("Retry all").click();
  await tab.sees("Its far side is failing");
  await expect
    .poll(async () => (await rowsOf(tab.card("Connectors")))[0])
    .toEqual([
      ...["alerts", "down", "webhook", "default"],
      expect.stringMatching(/^1 message,/),
      expect.stringMatching(/ago|now/),
      "1",
      expect.stringContaining("503"),
    ]);
  await tab.screenshot("connectors-down");

  await cluster.connectors[0]!.stop();
  await tab.sees("No process runs it");
  await tab.screenshot("connectors-stopped");
  await tab.confirm("Discard all");
  await tab.sees("Nothing is set aside");
  expect(endpoint.of("alerts")).toHaveLength(1);
});

test("a device is found, disabled, enabled and deleted", async ({ e1, connect, open }) => {
  const root = by("root", e1);
  const devices = numbered(50).map((number) => ({ name: `meter-${number}` }));
  await call(root, "importDevices", { devices });
  const device = { name: "pump-7", attributes: { site: MARKUP }, generatesPassword: true };
  const login = { username: "pump-7", password: (await call(root, "addDevice", device)).password };
  const pump = await connect(e1, login);
  const tab = await openAsRoot(e1, "devices");
  await tab.button("Next").click();
  await expect
    .poll(() => rowsOf(tab.card("Devices")))
    .toEqual([["pump-7", "enabled", "–", "1 password", "–"]]);

  await tab.field("Search").fill("meter-49 ");
  await tab.page.keyboard.press("Enter");
  await expect.poll(() => column(tab, "Devices", 0)).toEqual(["meter-49"]);
  await tab.field("Search").fill("PUMP");
  await tab.page.keyboard.press("Enter");
  await tab.link("pump-7").click();
  await tab.sees(`site = ${MARKUP}`);

  await tab.confirm("Disable");
  await pump.ended();
  await expect.poll(() => rowsOf(tab.card("Devices"))).toEqual([["pump-7", "disabled"]]);
  expect(await (await open(e1, login)).tryConnect()).toBe(0x87);
  await tab.screenshot("devices-disabled");
  await tab.button("Enable").click();
  await tab.sees("Enabled the device.");
  const again = await connect(e1, login);

  await tab.confirm("Delete");
  await again.ended();
  await tab.sees("No such device is in this tenant");
  await tab.sees("No device matches");
});

test("a ban is added and removed, and a bad one is refused with the reason", async ({
  e1,
  connect,
  open,
}) => {
  const rogue = await connect(e1, { clientId: MARKUP });
  const tab = await openAsRoot(e1, "bans");
  await tab.field("Who").fill(MARKUP);
  await tab.field("For").selectOption("1 hour");
  await tab.field("Reason").fill("a flood");
  await tab.page.keyboard.press("Enter");
  await rogue.ended();
  expect(await (await open(e1, { clientId: MARKUP })).tryConnect()).toBe(0x8a);
  await expect
    .poll(async () => (await rowsOf(tab.card("Bans in force")))[0]?.slice(0, 6))
    .toEqual([
      MARKUP,
      "Client id",
      "every tenant",
      "a flood",
      expect.any(String),
      expect.stringMatching(/^in (59|60) min$/),
    ]);

  await tab.field("Kind").selectOption("Address");
  await tab.button("Ban").click();
  await tab.sees("The address must be an IP address");
  await tab.screenshot("bans-refused");
  await tab.field("Who").fill("203.0.113.0/24");
  await tab.field("In the tenant").fill("acme");
  await tab.button("Ban").click();
  await expect
    .poll(async () => (await column(tab, "Bans in force", 2)).sort())
    .toEqual(["acme", "every tenant"]);

  await tab.tabTo(tab.button("Remove").first());
  await tab.page.keyboard.press("ArrowDown");
  expect(await hasFocus(tab.button("Remove").last())).toBe(true);
  for (const who of ["203.0.113.0/24", MARKUP]) {
    await tab.page.getByRole("row", { name: who }).getByRole("button", { name: "Remove" }).click();
    await tab.screenshot("bans-remove");
    await tab.page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
    await tab.sees(`Removed the ban of ${who}.`);
  }
  await tab.sees("There is no ban");
  expect(await tab.page.getByText("Banned").count()).toBe(0);
  await connect(e1, { clientId: MARKUP });
});

test("the audit log has the newest first, in pages, and is filtered", async ({ e1 }) => {
  const otto = by("otto", e1);
  const ban = { kind: "user", tenant: "globex", seconds: 0.001 } as const;
  const values = numbered(52);
  for (const value of values) await call(otto, "addBan", { ...ban, value });
  await refused(otto, "deleteDevice", { name: MARKUP });
  const tab = await openAsRoot(e1, "audit");
  await expect
    .poll(async () =>
      (await rowsOf(tab.card("Records"))).find((row) => row[1] === "otto")?.slice(4),
    )
    .toEqual(["refusal", "deleteDevice", "forbidden", expect.any(String)]);
  await tab.screenshot("audit");

  const shown = async () =>
    (await column(tab, "Records", 7)).map((text) => /value="(\d+)"/.exec(text!)?.[1]);
  await tab.field("Operator").fill("otto");
  await tab.field("Kind").selectOption("Changes");
  await tab.field("Since").selectOption("1 hour ago");
  await tab.button("Filter").click();
  await expect.poll(shown).toEqual(values.slice(2).reverse());
  await tab.button("Next").click();
  await expect.poll(shown).toEqual(values.slice(0, 2).reverse());

  await tab.page.reload();
  expect(await tab.field("Kind").inputValue()).toBe("change");
  await tab.field("In the tenant").fill("initech");
  await tab.page.keyboard.press("Enter");
  await tab.sees("No record matches");
});
