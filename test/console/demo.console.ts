import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  ANY_PORTS,
  BUNDLE,
  isRunning,
  pidsIn,
  refusal,
  runJob,
  scratchFolder,
} from "../cli/command.ts";
import { call } from "../operations/admin.ts";
import { rowsOf, usingBrowser } from "./browser.ts";

const openTab = usingBrowser();

function launchDemo(...variables: string[]) {
  const folder = scratchFolder();
  const args = [`TMPDIR=${folder}`, ...variables, process.execPath, BUNDLE, "demo", ...ANY_PORTS];
  const job = runJob("env", args);
  const leftovers = () => [...pidsIn(job.stdout).filter(isRunning), ...readdirSync(folder)];
  return { job, leftovers };
}

async function startDemo(...variables: string[]) {
  const demo = launchDemo(...variables);
  const [, adminPort] = await demo.job.printed(/"console":"http:\/\/127\.0\.0\.1:(\d+)\/"/);
  expect(demo.leftovers()).toContainEqual(expect.stringMatching(/^dunlin-demo-/));
  return { ...demo, adminPort: Number(adminPort) };
}

test("the demo has something on every page, and Ctrl-C leaves nothing behind", async () => {
  const demo = await startDemo();
  const tab = await openTab(demo);
  await tab.go("connectors", { connector: "tickets" });
  await expect
    .poll(async () => (await rowsOf(tab.card("Connectors"))).map((row) => row.slice(0, 2)))
    .toEqual([
      ["historian", "connected"],
      ["tickets", "down"],
    ]);
  expect(await rowsOf(tab.card("Set aside"))).toHaveLength(3);
  await tab.screenshot("demo-connectors");

  await tab.go("groups");
  await tab.sees("3 edges, 2 matchers");
  await expect.poll(() => tab.fact("Members")).toBe("3 online");
  await expect.poll(() => tab.fact("Stored backlog")).toMatch(/\d+ message/);

  await tab.go("store");
  await expect
    .poll(async () => (await rowsOf(tab.card("Largest backlogs")))[0]?.slice(0, 4))
    .toEqual(["old-laptop", "offline session", "default", "2,000"]);
  await tab.sees("connector, set aside");
  await tab.screenshot("demo-store");
  await tab.go("devices", { device: "turbine-9" });
  await expect.poll(() => tab.fact("State")).toBe("disabled");
  await tab.button("Next").waitFor();
  await tab.screenshot("demo-devices");
  await tab.go("bans");
  await tab.sees("203.0.113.0/24");
  await tab.screenshot("demo-bans");
  await tab.go("audit");
  await Promise.all(["ada", "otto", "wallboard", "forbidden"].map((text) => tab.sees(text)));
  await tab.screenshot("demo-audit");

  await tab.go("topics", { topic: "farm/south/turbine-7/status" });
  const status = () => tab.page.locator(".payload").innerText();
  await expect.poll(status).toBe("offline");
  await expect.poll(status).toBe("online");

  await tab.go("fan-out", { filter: "farm/+/+/alarm" });
  await tab.page
    .getByRole("button", { name: /1 dropped/ })
    .first()
    .click();
  await tab.sees("Dropped: too large");
  await tab.screenshot("demo");

  const refusals = (await call(demo, "recentRefusals", {})).items.map(({ clientId }) => clientId);
  expect(refusals.sort()).toEqual(["scanner", "service-tablet", "turbine-9"]);
  // It needs no token, so it must not answer another site's page.
  const statusWith = async (headers: Record<string, string>) => {
    const [response] = await once(get(`${tab.origin}/api/v1/status`, { headers }), "response");
    return response.resume().statusCode;
  };
  expect(await statusWith({ origin: tab.origin })).toBe(200);
  expect(await statusWith({ origin: "http://other.test" })).toBe(401);
  expect(await statusWith({ host: "rebound.test" })).toBe(401);
  expect(await statusWith({ "sec-fetch-site": "cross-site" })).toBe(403);

  demo.job.signalGroup("SIGINT");
  expect(await demo.job.ended()).toBe(0);
  expect(demo.job.stderr).toBe("");
  expect(demo.job.stdout).not.toContain('"level":"error"');
  expect(pidsIn(demo.job.stdout).length).toBeGreaterThanOrEqual(5);
  expect(demo.leftovers()).toEqual([]);
});

test("the demo ignores a real broker's variables, and goes with its terminal", async () => {
  const real = join(scratchFolder(), "real");
  const demo = await startDemo(`DUNLIN_DATA_DIR=${real}`, `DUNLIN_CONFIG=${real}.yaml`);
  demo.job.signalGroup("SIGHUP");
  await demo.job.ended();
  await expect.poll(demo.leftovers).toEqual([]);
  expect(existsSync(real)).toBe(false);
});

test("Ctrl-C while the demo is starting leaves nothing behind", async () => {
  const { job, leftovers } = launchDemo();
  await job.printed(/"msg":"listening"/);
  job.signalGroup("SIGINT");
  expect(await job.ended(), job.stderr).toBe(0);
  expect(leftovers()).toEqual([]);
});

test("the demo refuses a setting that it would not use", async () => {
  expect(await refusal("demo", "--data-dir", scratchFolder())).toContain("not take --data-dir");
});
