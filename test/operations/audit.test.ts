import { expect } from "vitest";
import type { Input } from "@dunlin/admin";
import { Mount } from "../access/mount.ts";
import type { Cluster } from "../support/cluster.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { until } from "../support/until.ts";
import { call, command, refused } from "./admin.ts";
import { by, operatorsFile, tokenOf } from "./operators.ts";

const STREAM = "dunlin_audit";
const mount = new Mount({
  operators: operatorsFile({
    ann: { role: "admin" },
    vic: { role: "viewer" },
    amy: { role: "operator", tenant: "a.b" },
    bob: { role: "operator", tenant: "b" },
  }),
});
// With so small a store, the log has its least size.
const flags = {
  "operators-file": mount.path("operators"),
  "max-store-bytes": "8MiB",
  "log-level": "warn",
};
const test = sharingCluster({ flags });

const records = async (edge: Dunlin, request: Input<"listAudit"> = {}) =>
  (await call(by("ann", edge), "listAudit", { limit: 1000, ...request })).items;
const change = (edge: Dunlin, countMax: number) => call(by("ann", edge), "rebalance", { countMax });
const info = async ({ store }: Cluster) => (await store.manager()).streams.info(STREAM);

test("until something is recorded, there is no stream", async ({ cluster, e1 }) => {
  await call(by("vic", e1), "status", {});
  await expect(info(cluster)).rejects.toThrow("stream not found");
});

test("who did what is recorded, with no payload or token, and text stays text", async ({
  e1,
  e2,
  connect,
}) => {
  const sinceMs = Date.now();
  const clientId = 'pump\u202e" by="vic';
  const topic = "plant/state";
  await connect(e2, { clientId });
  const messages = [{ topic, payload: "SECRET", retain: true }];
  await call(by("ann", e1), "publish", { messages, isDryRun: true });
  await call(by("ann", e1), "publish", { messages });
  await call(by("vic", e1), "getRetained", { topic });
  await call(by("ann", e1), "getRetained", { topic });
  await refused(by("vic", e1), "kickClient", { clientId: "a\n\u001b[2J" });
  await refused(by("mallory", e1), "status", {});
  await call(by("ann", e1), "kickClient", { clientId });

  const found = await records(e1, { sinceMs });
  const common = { atMs: expect.any(Number), address: "127.0.0.1", count: 1 };
  const ann = { ...common, operator: "ann", tenant: "default", outcome: "done" };
  expect(
    found.toSorted((a, b) => a.action!.localeCompare(b.action!) || a.kind.localeCompare(b.kind)),
  ).toEqual([
    { ...ann, kind: "read", action: "getRetained", details: { topic } },
    { ...ann, kind: "change", action: "kickClient", details: { clientId } },
    {
      ...common,
      kind: "refusal",
      operator: "vic",
      action: "kickClient",
      outcome: "forbidden",
      details: { clientId: "a\n\u001b[2J" },
    },
    {
      ...ann,
      kind: "publish",
      action: "publish",
      details: { messages: 1, "messages.topic": [topic] },
    },
    { ...common, kind: "refusal", action: "status", outcome: "unauthenticated", details: {} },
  ]);
  const table = await command(e2, "audit", "--since=1h", `--admin-token=${tokenOf("ann")}`);
  expect(table).toMatch(
    /ann +127.0.0.1 +default +change +kickClient +done +clientId="pump\\u202e\\" by=\\"vic"\n/,
  );
  expect(table).toContain('clientId="a\\n\\u001b[2J"');
  const lines = e1.linesLike({ msg: "audit" }).map(({ fields }) => fields.audit);
  expect(lines).toEqual(expect.arrayContaining(found));
  expect(e1.output + table).not.toMatch(/SECRET|the-long-token|\u202e/);
});

test("pages and a time of beginning give each record once", async ({ e1 }) => {
  await change(e1, 999);
  const sinceMs = (await records(e1, { kind: "change" })).at(-1)!.atMs + 1;
  await until("the clock to move", () => Date.now() >= sinceMs);
  for (let at = 0; at < 5; at++) await refused(by("vic", e1), "kickClient", { clientId: `${at}` });
  const seen = [];
  let after: string | undefined;
  do {
    const page = await call(by("ann", e1), "listAudit", { sinceMs, limit: 2, after });
    seen.push(page.items.map(({ details }) => details.clientId));
    after = page.next;
  } while (after !== undefined);
  expect(seen).toEqual([["0", "1"], ["2", "3"], ["4"]]);
});

test("a flood of refusals costs few writes, and is counted when its edge stops", async ({
  cluster,
  e1,
  e2,
}) => {
  const sinceMs = Date.now();
  const before = (await info(cluster)).state.last_seq;
  const flood = async (first: number) => {
    for (let at = first; at < first + 30; at++) {
      await refused(by("vic", e2), "deleteSession", { clientId: `${at}` });
      await refused(by("mallory", e2), "rebalance", {});
    }
  };
  await Promise.all([0, 30, 60, 90].map(flood));
  await e2.stop();

  expect((await info(cluster)).state.last_seq - before).toBeLessThan(20);
  const found = await records(e1, { sinceMs, kind: "refusal" });
  expect(found.reduce((sum, { count }) => sum + count, 0)).toBe(240);
  expect(found.filter(({ operator }) => operator === undefined)).toMatchObject([
    { count: 1 },
    { count: 119 },
  ]);
});

test("refusals that fill their share of the log push out only each other", async ({
  cluster,
  e1,
}) => {
  const changes = await records(e1, { kind: "change" });
  const { config } = await info(cluster);
  expect(config.max_bytes).toBe(256 * 1024);
  // What hours of a flood would write: twice all that the stream holds.
  const batch = Buffer.from(JSON.stringify({ v: 1, records: [] }).padEnd(4096));
  for (const key of ["refusal.operator", "refusal.stranger"])
    for (let at = 0; at < 64; at++) await cluster.store.write(`dunlin.v1.audit.${key}`, batch);
  expect(changes).not.toEqual([]);
  expect(await records(e1, { kind: "change" })).toEqual(changes);
});

test("a tenant's operator who fills the log pushes out only that tenant's records", async ({
  e1,
}) => {
  const ban = (name: string, at: number) =>
    call(by(name, e1), "addBan", { kind: "user", value: "x", reason: `${at}` });
  await ban("bob", 0);
  await refused(by("bob", e1), "rebalance", {});
  await refused(by("vic", e1), "kickClient", { clientId: "kept" });
  const before = await records(e1);

  for (let at = 0; at < 10; at++) await ban("amy", at);
  for (let at = 0; at < 10; at++) {
    await refused(by("amy", e1), "deleteDevice", { name: `${at}` });
    // A listing has what waits stored, so each refusal is a write.
    await records(e1, { kind: "change", limit: 1 });
  }

  expect((await records(e1)).filter(({ operator }) => operator !== "amy")).toEqual(before);
  // An eighth of the least log is seven writes.
  for (const kind of ["change", "refusal"] as const)
    expect(await records(e1, { operator: "amy", kind })).toHaveLength(7);
});

test("a change outlives an edge that is killed, and a stream that is deleted comes back", async ({
  cluster,
  e1,
}) => {
  await (await cluster.store.manager()).streams.delete(STREAM);
  await change(e1, 1);
  await until("a new stream", () =>
    info(cluster).then(
      ({ state }) => state.messages > 0,
      () => false,
    ),
  );
  const edge = await cluster.addEdge();
  await change(edge, 2);
  await edge.kill();
  expect((await records(e1)).map(({ details }) => details.countMax)).toEqual([1, 2]);
});

test("what is recorded while NATS is away is stored when it is back", async ({ cluster, e1 }) => {
  const sinceMs = Date.now();
  await cluster.nats.stop();
  expect(await refused(by("vic", e1), "rebalance", {})).toMatch(/^403 /);
  await cluster.nats.start();
  const list = () => records(e1, { sinceMs }).catch(() => []);
  await expect.poll(list).toMatchObject([{ operator: "vic", action: "rebalance" }]);
});
