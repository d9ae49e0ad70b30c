import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { ANY_TLS_PORTS } from "../access/helpers.ts";
import { Mount } from "../access/mount.ts";
import { createAuthority } from "../access/pki.ts";
import { adminUrl, command, scrape } from "../operations/admin.ts";
import { test } from "../support/fixtures.ts";

// Some metrics exist only with a certificate, a connector, a registry or a limit on the store.
const mount = new Mount({
  ...(await (await createAuthority("ours")).issue("broker")),
  connectors: "hook: { type: webhook, url: 'http://127.0.0.1:1/', out: [never] }",
});
const flags = {
  ...ANY_TLS_PORTS,
  "tls-cert": mount.path("cert"),
  "tls-key": mount.path("key"),
  "connectors-file": mount.path("connectors"),
  "max-store-bytes": "1GiB",
};

test("promtool accepts each role's metrics, and the docs list them all", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1, connectors: 1, flags });
  await command(cluster.edges[0]!, "bans", "add", "--client", "unwanted");
  const client = await connect(cluster.edges[0]!, { properties: { maximumPacketSize: 100 } });
  await client.subscribe("a");
  await client.publish("a", "x".repeat(200));
  await client.disconnect();
  await expect.poll(() => scrape(cluster.matchers[0]!)).toHaveProperty("dunlin_inbox_bytes");
  await expect.poll(() => cluster.edges[0]!.text("/metrics")).toContain("dunlin_connector_up");

  const served = [];
  for (const process of cluster.processes) {
    const input = await (await fetch(adminUrl(process, "/metrics"))).text();
    const checked = spawnSync("promtool", ["check", "metrics"], { input, encoding: "utf8" });
    expect(checked.status, checked.error?.message ?? checked.stderr).toBe(0);
    served.push(...[...input.matchAll(/^# TYPE (\S+)/gm)].map(([, name]) => name));
  }
  const docs = readFileSync(new URL("../../docs/metrics.md", import.meta.url), "utf8");
  const listed = [...docs.matchAll(/^\| `(dunlin_\w+)/gm)].map(([, name]) => name);
  expect(new Set(listed)).toEqual(new Set(served));
});
