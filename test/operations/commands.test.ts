import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { scratchFolder } from "../cli/command.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { until } from "../support/until.ts";
import { adminUrl, command, startCommand } from "./admin.ts";

const token = "a-token-for-tests";
const test = sharingCluster({ flags: { "admin-token": token } });
const WITH_TOKEN = `--admin-token=${token}`;

function fileOf(contents: string | Buffer): string {
  const path = join(scratchFolder(), "retained.jsonl");
  writeFileSync(path, contents);
  return path;
}

async function failure(...[edge, ...args]: Parameters<typeof startCommand>): Promise<string> {
  const job = startCommand(edge, ...args);
  expect(await job.ended()).toBe(2);
  return job.stderr;
}

test("rebalance disconnects only what is over an edge's share", async ({ e1, e2, connect }) => {
  const clients = await Promise.all(numbered(10).map(() => connect(e1)));
  const { edges } = JSON.parse(await command(e2, "rebalance", "--json", WITH_TOKEN));
  expect(edges).toMatchObject([
    { connections: 10, excess: 4, disconnected: 4 },
    { connections: 0, disconnected: 0 },
  ]);
  await until("four to close", () => clients.filter(({ closed }) => closed).length === 4);
  const codes = await Promise.all(
    clients.filter(({ closed }) => closed).map((each) => each.ended()),
  );
  expect(codes).toEqual([0x9c, 0x9c, 0x9c, 0x9c]);
});

test("the API needs its token, and probes and metrics do not", async ({ cluster, e1 }) => {
  expect(await failure(e1, "status", "--admin-token=wrong")).toMatch(/token is missing or wrong/);
  expect((await fetch(adminUrl(e1, "/api/v1/status"))).status).toBe(401);
  expect([await e1.status("/readyz"), await e1.status("/metrics")]).toEqual([200, 200]);
  expect(await command(e1, "status", WITH_TOKEN)).toMatch(/^Dunlin \S+: 2 edges, 1 matcher/);
  expect(await failure(cluster.matchers[0]!, "status")).toMatch(/is not the admin port of an edge/);
});

test("trace prints a message's fan-out as a tree", async ({ e1, e2, connect, ns }) => {
  await (await connect(e2, { clientId: "far" })).subscribe(`${ns}/#`);
  await (
    await connect(e1, { clientId: "small", properties: { maximumPacketSize: 100 } })
  ).subscribe(`${ns}/+`);
  const job = startCommand(e2, "trace", "--topic", `${ns}/+`, WITH_TOKEN);
  await until("tracing to begin", () => job.stderr.includes("Tracing"));
  await (await connect(e1, { clientId: "sensor" })).publish(`${ns}/a`, "secret".repeat(50));
  await job.printed(RegExp(`ms  publish ${ns}/a from sensor \\(QoS 1, 300 B, edge \\S+\\)`));
  await job.printed(/─ deliver to small .* ✗ too_large/);
  await job.printed(RegExp(`deliver to far \\(filter ${ns}/#, QoS 1, edge \\S+\\)`));
  expect(job.stdout).not.toContain("secret");
});

test("a client's text cannot drive the terminal", async ({ e1, connect, ns }) => {
  const clientId = `${ns}\u202e`;
  const will = { topic: ns, payload: Buffer.from("a\nState  forged") };
  await (await connect(e1, { clientId, will })).subscribe(`${ns}/\u2028`);
  const outputs = await Promise.all(
    [
      ["clients"],
      ["clients", "--json", `--search=${ns}`],
      ["clients", "show", clientId],
      ["explain", `${ns}/x`, "--client", clientId],
    ].map((args) => command(e1, ...args, WITH_TOKEN)),
  );
  for (const output of outputs) {
    expect(output).toContain(`${ns}\\u202e`);
    expect(output).toMatch(/^[ -~\n]+$/);
  }
  expect(JSON.parse(outputs[1]!).clientId).toBe(clientId);
  expect(outputs[2]).toContain("a\\u000aState  forged");
});

test("an export, as an editor saves it, imports to the same messages", async ({
  e1,
  e2,
  connect,
  ns,
}) => {
  const publisher = await connect(e1);
  const properties = {
    contentType: "a/b",
    correlationData: Buffer.from([1, 2]),
    responseTopic: "back",
    userProperties: { k: ["1", "2"] },
  };
  await publisher.publish("$own/binary", Buffer.from([0, 255, 10]), { retain: true, properties });
  await publisher.publish("text", "\ufeffé\n", { retain: true, qos: 2 });
  await publisher.publishAll((at) => `many/${at}`, numbered(1100), { retain: true });

  const exported = await command(e2, "retained", "export", WITH_TOKEN);
  expect(JSON.parse(exported.split("\n")[0]!)).toMatchObject({
    topic: "$own/binary",
    payload: "AP8K",
    properties: {
      correlationData: "AQI=",
      userProperties: [
        ["k", "1"],
        ["k", "2"],
      ],
    },
  });
  const expired = JSON.stringify({ topic: "old", payload: "x", expiresAtMs: 1 });
  const saved = fileOf(`\ufeff${exported}\n${expired}`.replaceAll("\n", "\r\n"));
  const inOther = [`--tenant=${ns}`, WITH_TOKEN];
  expect(await command(e1, "retained", "import", saved, ...inOther)).toBe(
    "Imported 1102 retained messages, and left out 1 that had expired.\n",
  );
  const parse = (lines: string) => lines.split("\n").map((line) => line && JSON.parse(line));
  expect(parse(await command(e1, "retained", "export", ...inOther))).toEqual(parse(exported));
  expect(await command(e1, "retained", "get", "text", ...inOther)).toBe("\ufeffé\n");
});

test("a bad file imports nothing, and its fault is named", async ({ e1, ns }) => {
  const inOther = [`--tenant=${ns}`, WITH_TOKEN];
  const good = numbered(1001)
    .map((topic) => `${JSON.stringify({ topic, payload: "x" })}\n`)
    .join("");
  const files = [
    `${good}{"topic":"a"`,
    `${good}{"topic":"a/#","payload":"x"}`,
    Buffer.from(`\ufeff${good}`, "utf16le"),
  ];
  expect(
    await Promise.all(
      files.map((each) => failure(e1, "retained", "import", fileOf(each), ...inOther)),
    ),
  ).toEqual([
    expect.stringContaining("line 1002: each line must be one JSON object"),
    expect.stringContaining('"a/#" is refused: the topic contains a wildcard'),
    expect.stringContaining("is not UTF-8"),
  ]);
  expect(await command(e1, "retained", "list", ...inOther)).toBe("No retained messages.\n");
});
