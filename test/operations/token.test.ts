import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { listen } from "@dunlin/runtime";
import { ANY_PORTS, BUNDLE, refusal, runJob, scratchFolder, startBroker } from "../cli/command.ts";
import { test } from "../support/fixtures.ts";
import { natsUrl } from "../support/nats.ts";
import { LOOPBACK } from "../support/ports.ts";
import { adminUrl, call, command, refused, succeed } from "./admin.ts";

const LOGIN = { "mqtt-user": "alice", "mqtt-password": "a-long-enough-password" };
const LOGIN_ARGS = Object.entries(LOGIN).map(([name, value]) => `--${name}=${value}`);
const NEEDED = "401 The admin token is needed.";

function fileOf(text: string): string {
  const path = join(scratchFolder(), "file");
  writeFileSync(path, text);
  return path;
}

test("passwords, rules or tenants each lock the API of a bare edge, and not its probes", async ({
  startCluster,
}) => {
  const cluster = await startCluster({ edges: 1 });
  const locked = await Promise.all([
    cluster.addEdge({ flags: LOGIN }),
    cluster.addEdge({ flags: { "acl-file": fileOf("topic read a\n") } }),
    cluster.addEdge({ flags: { "tenants-file": fileOf("acme:\n  users: [ann]\n") } }),
  ]);
  for (const edge of locked) {
    const messages = [{ topic: "a", payload: "x" }];
    expect(await refused({ adminPort: edge.adminPort }, "publish", { messages })).toBe(NEEDED);
    expect([await edge.status("/readyz"), await edge.status("/metrics")]).toEqual([200, 200]);
    expect(await command(edge, "status")).toContain("4 edges");
  }
  expect(cluster.edges[0]!.ownToken).toBeUndefined();
  expect(await cluster.edges[0]!.status("/api/v1/status")).toBe(200);
});

test("commands find the token of each broker and edge, which nothing else shows", async ({
  startCluster,
}) => {
  const { nats } = await startCluster({ edges: 0, matchers: 0 });
  const [one, two] = await Promise.all([
    startBroker({ ...LOGIN, "nats-url": natsUrl(nats) }),
    startBroker({ ...LOGIN, edges: 2 }),
  ]);
  expect(await succeed("status", `--url=http://localhost:${one.adminPort}`)).toContain("1 edge,");

  const edges = two.linesLike({ msg: "ready", role: "edge" });
  expect(edges).toHaveLength(2);
  const files = edges.flatMap(({ fields }) => two.tokenFiles(Number(fields.adminPort)));
  expect(files).toHaveLength(4);
  for (const { fields } of edges) {
    const adminPort = Number(fields.adminPort);
    expect(await command({ adminPort }, "status")).toContain("2 edges");
    expect(await refused({ adminPort }, "status", {})).toBe(NEEDED);
    const stranger = { adminPort, ownToken: one.ownToken };
    expect(await refused(stranger, "status", {})).toBe("401 The admin token is wrong.");
  }
  const ps = runJob("ps", [
    "-ww",
    "-o",
    "args=",
    "-p",
    edges.map(({ fields }) => fields.pid).join(),
  ]);
  expect(await ps.ended()).toBe(0);
  for (const path of files) {
    expect([path, dirname(path)].map((each) => statSync(each).mode & 0o777)).toEqual([
      0o600, 0o700,
    ]);
    expect(two.output + ps.stdout).not.toContain(readFileSync(path, "utf8").trim());
  }
  await two.stop();
  expect(files.filter(existsSync)).toEqual([]);
});

test("the printed link has the token, and the data folder does for a broker with no home", async () => {
  const dataDir = `--data-dir=${scratchFolder()}`;
  const args = [BUNDLE, "start", ...ANY_PORTS, ...LOGIN_ARGS, dataDir, "--log-format=pretty"];
  const job = runJob(process.execPath, args, { XDG_DATA_HOME: fileOf("not a folder") });
  const [, link, port, ownToken] = await job.printed(/Console +(\S+:(\d+)\/#\/\?token=(\w+))\n/);
  const edge = { adminPort: Number(port), ownToken };

  expect(await call(edge, "listClients", {})).toEqual({ items: [] });
  expect(await command(edge, "console", dataDir)).toBe(`${link}\n`);
});

test("a log that goes to a file has no token", async () => {
  const log = fileOf("");
  const args = ["start", ...ANY_PORTS, ...LOGIN_ARGS, `--data-dir=${scratchFolder()}`];
  runJob("sh", ["-c", 'exec "$@" >"$0"', log, BUNDLE, ...args, "--log-format=pretty"]);
  await expect.poll(() => readFileSync(log, "utf8")).toContain('run "dunlin console"');
  expect(readFileSync(log, "utf8")).not.toMatch(/[0-9a-f]{64}/);
});

test("a program that takes an edge's port gets no token, even by asking a live edge", async ({
  startCluster,
}) => {
  const { edges } = await startCluster({ flags: LOGIN });
  const [dead, live] = [edges[0]!, edges[1]!];
  await dead.kill();
  // The worst case: the file that was left behind holds a token that is still good elsewhere.
  writeFileSync(dead.tokenFiles()[0]!, live.ownToken!);
  const seen: IncomingMessage[] = [];
  async function forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    seen.push(request);
    const headers = { "dunlin-challenge": String(request.headers["dunlin-challenge"]) };
    const answer = await fetch(adminUrl(live, request.url!), { headers });
    response.writeHead(answer.status, [...answer.headers].flat()).end(await answer.text());
  }
  const server = createServer(forward);
  onTestFinished(() => void server.close());
  await listen(server, LOOPBACK, dead.adminPort, "port");

  expect(await refusal("status", `--admin-port=${dead.adminPort}`)).toContain("token is missing");
  expect(seen.map(({ url, headers }) => [url, headers.authorization])).toEqual([
    ["/token-proof", undefined],
    ["/api/v1/status", undefined],
  ]);
});
