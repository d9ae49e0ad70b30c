import { expect } from "vitest";
import { as, passwordFile } from "../access/helpers.ts";
import { Mount } from "../access/mount.ts";
import { call } from "../operations/admin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { untilDropped } from "./drops.ts";

const files = new Mount({ passwords: await passwordFile("ann", "bob") });
const flags = { "password-file": files.path("passwords"), "allow-anonymous": "true" };
const test = sharingCluster({ flags });

test.for([
  { who: "bob", clean: false, version: 5, code: 0x87 },
  { who: "bob", clean: true, version: 4, code: 5 },
  { who: undefined, clean: true, version: 5, code: 0x87 },
] as const)(
  "P12 $who (clean: $clean) neither takes, reads nor ends ann's session",
  async ({ who, clean, version, code }, { connect, open, e1, e2, ns }) => {
    const own = { ...as("ann"), clientId: ns, persistent: true };
    const intruder = { ...(who && as(who)), clientId: ns, clean, version };
    const publisher = await connect(e1);
    const ann = await connect(e1, own);
    await ann.subscribe(ns);

    expect(await (await open(e2, intruder)).tryConnect()).toBe(code);
    await ann.ping();
    await ann.disconnect();
    await publisher.publish(ns, "private");
    const refused = await open(e2, intruder);
    expect(await refused.tryConnect()).toBe(code);

    expect(JSON.stringify(refused.connack)).not.toContain("ann");
    await e2.logged({ clientId: ns, owner: "ann", ...(who && { user: who }) });
    expect((await (await connect(e2, own)).receive()).text).toBe("private");
  },
);

test("P12 a clean session is its user's until the moment that it ends", async ({
  connect,
  open,
  e1,
  e2,
  ns: clientId,
}) => {
  const ann = await connect(e1, { ...as("ann"), clientId });
  expect(await (await open(e2, { ...as("bob"), clientId })).tryConnect()).toBe(0x87);
  await ann.disconnect();
  for (const user of ["bob", "ann", "bob", "ann"]) {
    await (await connect(e2, { ...as(user), clientId })).disconnect();
  }
});

test("P12 a user adopts an anonymous session, and an operator frees an id", async ({
  connect,
  open,
  e1,
  e2,
  ns: clientId,
}) => {
  const session = { clientId, persistent: true };
  await connect(e1, session);
  expect((await connect(e2, { ...as("ann"), ...session })).connack.sessionPresent).toBe(true);
  expect(await (await open(e1, session)).tryConnect()).toBe(0x87);

  await call(e1, "deleteSession", { clientId });
  expect((await connect(e1, { ...as("bob"), ...session })).connack.sessionPresent).toBe(false);
});

test("session-owner client-id serves a fleet whose user names change", async ({
  connect,
  cluster,
  e1,
  ns,
}) => {
  const session = { clientId: ns, persistent: true };
  await connect(e1, { ...as("ann"), ...session });
  const edge = await cluster.addEdge({ flags: { "session-owner": "client-id" } });
  expect((await connect(edge, { ...as("bob"), ...session })).connack.sessionPresent).toBe(true);
});

test.for(["session_expired", "clean_start", "session_deleted"] as const)(
  "P9 what a session had not acknowledged is counted as %s",
  async (reason, { connect, cluster, e1, e2, ns }) => {
    const publisher = await connect(e1);
    const device = await connect(e2, { clientId: ns, persistent: true, manualAcks: true });
    await device.subscribe(ns);
    await publisher.publishAll(ns, numbered(7));
    for (const message of (await device.receiveMany(7)).slice(0, 2)) device.acknowledge(message);
    const sessionExpiryInterval = reason === "session_expired" ? 1 : 3600;
    await device.disconnect({ properties: { sessionExpiryInterval } });

    if (reason === "clean_start") await connect(e1, { clientId: ns });
    if (reason === "session_deleted") await call(e1, "deleteSession", { clientId: ns });

    await untilDropped(cluster, { clientId: ns, reason }, 5);
  },
);

test("P9 a group's backlog is counted when its last member goes", async ({
  connect,
  cluster,
  e1,
  e2,
  ns,
}) => {
  const member = await connect(e2, { clientId: ns, persistent: true });
  await member.subscribe(`$share/${ns}/${ns}`);
  await member.disconnect();
  await (await connect(e1)).publishAll(ns, numbered(4));

  await call(e1, "deleteSession", { clientId: ns });

  await untilDropped(cluster, { shareName: ns, reason: "group_has_no_members" }, 4);
});

test("a tenant with no client is forgotten, and the edge's totals keep its share", async ({
  connect,
  startCluster,
}) => {
  const tenants = { "tenants-file": tenantsFile.path("tenants") };
  const [edge] = (await startCluster({ edges: 1, flags: { ...flags, ...tenants } })).edges;
  const names = async () => (await call(edge!, "listTenants", {})).items.map(({ name }) => name);
  const [ann, bob] = [await connect(edge!, as("ann")), await connect(edge!, as("bob"))];
  await ann.subscribe("a");
  await bob.publish("a", "");
  await bob.disconnect();
  expect(await names()).toEqual(["anns", "bobs"]);

  await expect.poll(names).toEqual(["anns"]);

  await ann.publish("a", END);
  expect(texts(await ann.receiveUntil(END))).toEqual([]);
  expect((await call(edge!, "status", {})).edges[0]!.figures.messagesReceived).toBe(2);
});

const tenantsFile = new Mount({ tenants: "anns:\n  users: [ann]\nbobs:\n  users: [bob]\n" });
