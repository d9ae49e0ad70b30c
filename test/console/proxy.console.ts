import { expect, type TestContext } from "vitest";
import { Mount } from "../access/mount.ts";
import { Child, SERVER_ENV } from "../support/child.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { freePort, LOOPBACK } from "../support/ports.ts";
import { PROXY_HOST, rowsOf, type Tab, usingBrowser } from "./browser.ts";

const token = "a-long-enough-admin-token";
const test = sharingCluster({ edges: 1, flags: { "admin-token": token } });
const openTab = usingBrowser();
const mount = new Mount({ config: "" });

/** HAProxy, which serves these admin ports under /dunlin as docs/console.md says, and no other path. */
async function startProxy(adminPorts: number[], onTestFinished: TestContext["onTestFinished"]) {
  const port = await freePort();
  const config = `
    global
      maxconn 100
    listen console
      bind ${LOOPBACK}:${port}
      mode http
      timeout connect 5s
      timeout client 40s
      timeout server 40s
      http-request return status 404 unless { path /dunlin } || { path_beg /dunlin/ }
      http-request replace-path ^/dunlin/?(.*) /\\1
      option httpchk GET /readyz
      option log-health-checks
      default-server check inter 200ms fastinter 100ms rise 1
      timeout check 10s
      ${adminPorts.map((each) => `server edge${each} ${LOOPBACK}:${each}`).join("\n")}\n`;
  mount.swap({ config });
  const haproxy = new Child("haproxy", "haproxy", ["-db", "-f", mount.path("config")], SERVER_ENV);
  onTestFinished(async () => void (await haproxy.kill()));
  await haproxy.logged(/check .* succeeded/);
  return { adminPort: port, host: PROXY_HOST };
}

async function publishAndSee(tab: Tab, topic: string, payload: string): Promise<void> {
  await tab.field("Topic").fill(topic);
  await tab.field("Payload").fill(payload);
  await tab.button("Publish").click();
  await expect.poll(async () => (await rowsOf(tab.card("Messages")))[0]?.[2]).toBe(payload);
}

for (const path of ["/dunlin/", "/dunlin"]) {
  test(`behind HAProxy at ${path}, pages, actions and streams work`, async ({
    e1,
    connect,
    ns,
    onTestFinished,
  }) => {
    const client = await connect(e1, { clientId: ns });
    await client.subscribe(ns);
    const tab = await openTab({ ...(await startProxy([e1.adminPort], onTestFinished)), path });

    await tab.go("live", { token, filter: ns });
    await tab.isLive();
    expect(tab.page.url()).toBe(`${tab.origin}/dunlin/#/live?filter=${ns}`);
    // Before it had the slash, the browser may have looked for the files one level up.
    const upOneLevel = /^Failed to load resource: .* at http:\/\/[^/]+\/(console\.\w+|icon\.svg)$/;
    if (path === "/dunlin") tab.forgive(upOneLevel);
    await publishAndSee(tab, ns, "through");

    await tab.link("Fan-out").click();
    await tab.link("trace every topic").click();
    await tab.isLive();
    await client.publish(ns, "traced");
    await tab.page.locator(".tree").getByText(ns).first().waitFor();

    await tab.link("Clients").click();
    await tab.link(ns).click();
    await tab.confirm("Kick");
    expect(await client.ended()).toBe(0x98);
  });
}

test("behind HAProxy, the console carries on while its edge is replaced", async ({
  cluster,
  ns,
  onTestFinished,
}) => {
  const ports = [await freePort(), await freePort()];
  const edgeAt = (at: number) => cluster.addEdge({ flags: { "admin-port": ports[at % 2]! } });
  const first = await edgeAt(0);
  const tab = await openTab({ ...(await startProxy(ports, onTestFinished)), path: "/dunlin/" });
  await tab.go("live", { token, filter: ns });
  await tab.isLive();
  await publishAndSee(tab, ns, "first");

  // A rollout starts the next edge before it stops the last.
  const second = await edgeAt(1);
  await first.stop();
  await tab.sees(/The stream broke at [\d:]+, so messages may be missing/);
  await publishAndSee(tab, ns, "second");
  await tab.screenshot("replaced");

  await second.stop();
  await tab.sees("No answer came from the admin API, only a 503.");
  await tab.screenshot("no-edge-behind-proxy");
  await edgeAt(2);
  await tab.sees("The stream broke 2 times");
  await publishAndSee(tab, ns, "third");
  const payloads = (await rowsOf(tab.card("Messages"))).map((cells) => cells[2]);
  expect(payloads).toEqual(["third", "second", "first"]);
});
