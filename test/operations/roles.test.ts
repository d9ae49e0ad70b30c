import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { afterAll, expect } from "vitest";
import { stringify } from "yaml";
import { z } from "zod";
import { hashPassword } from "@dunlin/access";
import { endpoints, ROLES, type Endpoint, type EndpointName } from "@dunlin/admin";
import { Mount } from "../access/mount.ts";
import { refusal } from "../cli/command.ts";
import { startEndpoint } from "../cluster/connector-rig.ts";
import type { Client } from "../support/client.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster, type Connect } from "../support/fixtures.ts";
import { until } from "../support/until.ts";
import { adminHeaders, adminUrl, call, command, openStream, refused, send } from "./admin.ts";
import { by, operatorsFile, tokenOf, type Grant } from "./operators.ts";
import { CASES } from "./role-cases.ts";

const GRANTS: Record<string, Grant> = {
  viewer: { role: "viewer" },
  reader: { role: "viewer", payloads: true },
  operator: { role: "operator" },
  admin: { role: "admin" },
  "acme-viewer": { role: "viewer", tenant: "acme" },
  "acme-reader": { role: "viewer", tenant: "acme", payloads: true },
  "acme-operator": { role: "operator", tenant: "acme" },
  "acme-admin": { role: "admin", tenant: "acme" },
};
const TENANTS = ["acme", "globex"];
const TABLE = Object.entries<Endpoint>(endpoints) as [EndpointName, Endpoint][];

/** Correlation data is shown in base64. */
const SECRET = new RegExp(`SECRET|${btoa("SECRET")}`);
const CONTENT = {
  responseTopic: "SECRET",
  correlationData: Buffer.from("SECRET"),
  userProperties: { name: "SECRET" },
};

const far = await startEndpoint();
afterAll(far.close);
for (const name of ["acme-hook", "globex-hook", "every-hook"]) far.answers.set(name, () => 422);
const hash = await hashPassword(Buffer.from("password"), 1);
const mount = new Mount({
  operators: operatorsFile(GRANTS),
  token: tokenOf("root"),
  passwords: TENANTS.map((name) => `${name}:${hash}\n`).join(""),
  tenants: "acme: { users: [acme] }\nglobex: { users: [globex] }\n",
  connectors: stringify({
    ...far.hook("acme-hook", ["+/state"], { tenant: "acme" }),
    ...far.hook("globex-hook", ["+/state"], { tenant: "globex" }),
    ...far.hook("every-hook", ["+/state"], { tenant: "*" }),
  }),
});
const test = sharingCluster({
  connectors: 1,
  flags: {
    "device-registry": "true",
    "operators-file": mount.path("operators"),
    "admin-token-file": mount.path("token"),
    "password-file": mount.path("passwords"),
    "tenants-file": mount.path("tenants"),
    "connectors-file": mount.path("connectors"),
  },
});

/** Gives each tenant one of all that the API can show, under names that begin with the tenant's. */
async function populate(edge: Dunlin, connect: Connect): Promise<Client[]> {
  const pumps = TENANTS.map(async (tenant) => {
    const login = { username: tenant, password: "password" };
    await (
      await connect(edge, { ...login, clientId: `${tenant}-away`, persistent: true })
    ).disconnect();
    const will = { topic: `${tenant}/will`, payload: Buffer.from("SECRET"), properties: CONTENT };
    const pump = await connect(edge, { ...login, clientId: `${tenant}-pump`, will });
    await pump.subscribe(`$share/${tenant}/jobs`);
    await pump.publish(`${tenant}/state`, "SECRET", { retain: true, properties: CONTENT });
    const devices = [{ name: `${tenant}-meter` }];
    await call(by("root", edge), "importDevices", { tenant, devices, existing: "skip" });
    await call(by("root", edge), "addBan", { tenant, kind: "client", value: `${tenant}-thief` });
    const list = () => call(by("root", edge), "listSetAside", { connector: `${tenant}-hook` });
    await until("a message set aside", async () => (await list()).items.length > 0);
    return pump;
  });
  await connect(edge, { username: "globex", password: "password", clientId: "elsewhere" });
  return Promise.all(pumps);
}

const inTenant = (name: EndpointName, tenant: string) => {
  const [, reach, request] = CASES[name];
  return reach === "tenant" ? { ...request, tenant } : request;
};

test("each endpoint's declaration fits its schemas, and has a case", () => {
  expect(Object.keys(CASES).sort()).toEqual(Object.keys(endpoints).sort());
  for (const [name, { method, scope, audit, request, response }] of TABLE) {
    const kind = audit === "refusals" ? undefined : audit.kind;
    const showsMessages = JSON.stringify(z.toJSONSchema(response)).includes('"payload"');
    expect(kind === "payloads", `${name} shows messages`).toBe(showsMessages);
    if (method !== "GET") expect(kind, name).toBeDefined();
    if (scope === "tenant") expect(request.shape, name).toHaveProperty("tenant");
    for (const field of audit === "refusals" ? [] : (audit.secrets ?? []))
      expect(request.shape, name).toHaveProperty(field);
    for (const field of audit === "refusals" ? [] : audit.fields) {
      expect(request.shape, name).toHaveProperty(field.split(".")[0]!);
      expect(field, name).not.toMatch(/^password|hash|payload|token|secret/i);
    }
  }
});

test("every endpoint, against every role and a foreign tenant", async ({ e1, e2, connect }) => {
  const [acme, globex] = await populate(e2, connect);

  /** The status, and the answer's text or that of a stream's first event. */
  async function ask(who: string, name: EndpointName, request: object) {
    const controller = new AbortController();
    // The edge may not have seen the streams of the case before close yet.
    const response = await until("room for a stream", async () => {
      const answer = await send(by(who, e1), name, request, controller.signal);
      return answer.status !== 429 && answer;
    });
    const { status } = response;
    if (!response.ok || !("isStream" in endpoints[name]))
      return { status, text: await response.text() };
    await globex!.publish("globex/live", "SECRET", { properties: CONTENT });
    await acme!.publish("acme/live", "SECRET", { properties: CONTENT });
    let text = "";
    for await (const chunk of response.body!.pipeThrough(new TextDecoderStream()))
      if (/acme\/live.*\n/.test((text += chunk))) break;
    controller.abort();
    return { status, text };
  }

  async function check(name: EndpointName, { audit }: Endpoint, who: string, grant: Grant) {
    const [least, reach, request] = CASES[name];
    const { role, tenant, payloads = role !== "viewer" } = grant;
    const what = `${name} by ${who}`;
    // A tenant's operator need not name the tenant.
    const { status, text } = await ask(who, name, tenant ? request : inTenant(name, "acme"));
    const isAllowed =
      ROLES.indexOf(role) >= ROLES.indexOf(least) && !(tenant && reach === "cluster");
    const changes = audit !== "refusals" && audit.kind === "change";
    // Past the checks of role and tenant, a change may find nothing to do.
    const isMoot = changes && /^404|^400 .*already/.test(`${status} ${text}`);
    expect(isMoot ? 200 : status, `${what}: ${text}`).toBe(isAllowed ? 200 : 403);
    const showsMessages = isAllowed && audit !== "refusals" && audit.kind === "payloads";
    expect(SECRET.test(text), `${what}: ${text}`).toBe(showsMessages && payloads);
    if (showsMessages) expect(text.includes('"isHidden":true'), what).toBe(!payloads);
    // Of its own refusals below, the audit log rightly tells a tenant what was asked for.
    if (tenant && name !== "listAudit") expect(text, what).not.toContain("globex");
    if (tenant && reach === "tenant")
      expect((await ask(who, name, inTenant(name, "globex"))).status, what).toBe(403);
  }

  for (const [name, endpoint] of TABLE) {
    expect((await ask("stranger", name, inTenant(name, "acme"))).status, name).toBe(401);
    const everybody = Object.entries<Grant>({ ...GRANTS, root: { role: "admin" } });
    await Promise.all(everybody.map(([who, grant]) => check(name, endpoint, who, grant)));
  }

  const { items } = await call(by("root", e1), "listAudit", { limit: 1000 });
  expect(JSON.stringify(items)).not.toMatch(SECRET);
  const actionsOf = (operator?: string) =>
    new Set(items.filter((each) => each.operator === operator).map(({ action }) => action));
  expect(actionsOf(undefined)).toEqual(new Set(Object.keys(endpoints)));
  const audited = TABLE.filter(([, { audit }]) => audit !== "refusals").map(([name]) => name);
  expect(actionsOf("admin")).toEqual(new Set(audited));
  const added = items.find(
    ({ action, operator }) => action === "addDevice" && operator === "admin",
  );
  expect(added!.details).toMatchObject({ name: "acme-meter", password: "(given)" });
});

test("a tenant's operator is shown that tenant's part alone", async ({ e1, e2, connect }) => {
  await populate(e2, connect);
  const [acme, root] = [by("acme-admin", e1), by("root", e1)];

  const status = await call(acme, "status", {});
  expect(status).toMatchObject({ operator: { name: "acme-admin", tenant: "acme" }, matchers: [] });
  expect(Object.keys(status)).not.toContain("store");
  expect(status.edges.map(({ figures }) => figures.connections).sort()).toEqual([0, 1]);
  expect((await call(acme, "listTenants", {})).items).toEqual([{ name: "acme", connections: 1 }]);

  const question = { tenant: "acme", topic: "a", clientId: "elsewhere" };
  expect((await call(root, "explain", question)).client!.outcome).toBe("other_tenant");
  expect((await call(acme, "explain", question)).client!.outcome).toBe("unknown");

  expect((await call(acme, "listConnectors", {})).items).toMatchObject([{ name: "acme-hook" }]);
  for (const connector of ["globex-hook", "every-hook", "nothing"])
    expect(await refused(acme, "listSetAside", { connector })).toBe(
      "404 There is no such connector.",
    );

  for (const name of ["showDevice", "disableDevice", "updateDevice", "deleteDevice"] as const)
    expect(await refused(acme, name, { name: "globex-meter" }), name).toMatch(/^404 /);
  const takeOver = { devices: [{ name: "globex-meter" }], existing: "replace" as const };
  const { problems } = await call(acme, "importDevices", takeOver);
  expect(problems).toHaveLength(1);
  expect(problems[0]!.problem).not.toMatch(/globex(?!-meter)/);
  const refusals = await call(acme, "listAudit", { kind: "refusal", limit: 1000 });
  expect(refusals.items.at(-1)).toMatchObject({ action: "importDevices", outcome: "bad-request" });

  await call(root, "kickClient", { tenant: "globex", clientId: "globex-pump" });
  await call(root, "kickClient", { tenant: "acme", clientId: "acme-pump" });
  const { items } = await call(acme, "listAudit", { kind: "change", operator: "admin-token" });
  expect(items.at(-1)).toMatchObject({ details: { clientId: "acme-pump" } });
  expect(JSON.stringify(items)).not.toContain("globex");

  const scrape = async (who: string) =>
    (await fetch(adminUrl(e1, "/metrics"), { headers: adminHeaders(by(who, e1)) })).status;
  expect(await Promise.all(["stranger", "acme-admin", "viewer"].map(scrape))).toEqual([
    401, 401, 200,
  ]);
});

test("one tenant's operators cannot take all of an edge's streams", async ({ e2 }) => {
  for (let count = 0; count < 4; count++)
    await openStream(by("acme-viewer", e2), "watch", { filter: "#" });
  expect(await refused(by("acme-admin", e2), "watch", { filter: "#" })).toMatch(/^429 .* for acme/);
  await openStream(by("viewer", e2), "watch", { filter: "#" });
});

test("commands work within a role, and say why not beyond it", async ({ e1, e2, connect }) => {
  await populate(e2, connect);
  const token = `--admin-token=${tokenOf("acme-viewer")}`;
  const fail = (...args: string[]) => refusal(...args, token, `--admin-port=${e1.adminPort}`);
  const [status, list, exported, kick] = await Promise.all([
    command(e1, "status", token),
    command(e1, "retained", "list", token),
    fail("retained", "export"),
    fail("clients", "kick", "acme-pump"),
  ]);
  expect(status).toContain("2 edges, 1 connection in the tenant acme");
  expect(list).toMatch(/acme\/state .* \(hidden\)/);
  expect(exported).toMatch(/may not see payloads/);
  expect(kick).toBe("This needs the role operator, and acme-viewer has the role viewer.");
});

test("a token that is withdrawn or changed ends its streams and requests, and no others", async ({
  e1,
}) => {
  const watch = (who: string) => openStream(by(who, e1), "watch", { filter: "late" });
  const ending = await Promise.all(["operator", "reader", "root"].map(watch));
  const staying = await watch("admin");
  const slow = httpRequest(adminUrl(e1, "/api/v1/publish"), {
    method: "POST",
    headers: { "content-type": "application/json", ...adminHeaders(by("operator", e1)) },
  });
  slow.write('{"messages":');

  const left = Object.fromEntries(Object.entries(GRANTS).filter(([name]) => name !== "operator"));
  const changes = {
    operators: operatorsFile({ ...left, reader: { role: "viewer" } }),
    token: tokenOf("new-root"),
  };
  await mount.reload(changes, "operators-file", [e1]);

  for (const stream of ending) await expect(stream.next()).rejects.toThrow(/terminated/);
  const [answer] = await once(slow.end('[{"topic":"late","payload":"slow"}]}'), "response");
  expect(answer.resume().statusCode).toBe(401);
  expect(await refused(by("operator", e1), "status", {})).toMatch(/^401 /);
  expect(await refused(by("root", e1), "status", {})).toMatch(/^401 /);
  await call(by("new-root", e1), "publish", { messages: [{ topic: "late", payload: "on" }] });
  expect(await staying.next()).toMatchObject({ message: { payload: "on" } });
});
