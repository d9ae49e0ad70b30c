import { expect } from "vitest";
import { as, passwordFile } from "../access/helpers.ts";
import { Mount } from "../access/mount.ts";
import { call } from "../operations/admin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { untilDropped } from "./drops.ts";

const acl = (forDevice: string) =>
  `user admin\ntopic #\ntopic $SYS/#\nuser device\ntopic +/ok\ntopic deny +/secret\n${forDevice}\n`;
const allow = (Action: string, Resource: string) => ({
  Effect: "Allow",
  Action,
  Resource: `arn:aws:iot:eu-west-1:123456789012:${Resource}`,
});
const policy = (...filters: string[]) =>
  JSON.stringify({
    Version: "2012-10-17",
    Statement: [
      allow("iot:Connect", "client/*"),
      allow("iot:Receive", "topic/*"),
      ...filters.map((filter) => allow("iot:Subscribe", `topicfilter/${filter}`)),
    ],
  });

const passwords = new Mount({ passwords: await passwordFile("admin", "device", "thing") });
const rules = new Mount({ acl: acl("topic +/data") });
const policies = new Mount({ "thing.json": policy("*"), "attachments.yaml": "thing: thing\n" });
const laggingPolicies = new Mount({
  "thing.json": policy("*"),
  "attachments.yaml": "thing: thing\n",
});
const test = sharingCluster({
  flags: {
    "password-file": passwords.path("passwords"),
    "acl-file": rules.path("acl"),
    "policy-dir": policies.folder,
  },
});

test.for([1, 2] as const)(
  "a 3.1.1 client's forbidden publish at QoS %i is acknowledged, dropped and reported",
  async (qos, { connect, cluster, e1, e2, ns }) => {
    const admin = await connect(e2, as("admin"));
    await admin.subscribe(`${ns}/#`);
    const device = await connect(e1, {
      ...as("device"),
      clientId: ns,
      version: 4,
      persistent: true,
    });

    const topicOf = (index: number) => `${ns}/${index === 0 ? "secret" : "ok"}`;
    await device.publishAll(topicOf, numbered(9), { qos });

    expect(texts(await admin.receiveMany(8))).toEqual(numbered(8, 1));
    await untilDropped(cluster, { clientId: ns, reason: "not_authorized" }, 1);
    const denial = { msg: "access denied", clientId: ns, user: "device", topic: topicOf(0) };
    await e1.logged(denial);
    expect(e1.linesLike(denial)[0]!.fields.rule).toMatch(/acl:6: topic deny \+\/secret/);
  },
);

test("a forbidden will is void under an ACL file, and refused under a policy", async ({
  connect,
  open,
  e1,
  ns,
}) => {
  const admin = await connect(e1, as("admin"));
  await admin.subscribe([`${ns}/#`, `$SYS/${ns}`]);

  for (const topic of [`${ns}/secret`, `$SYS/${ns}`]) {
    const will = { topic, payload: "will" };
    await connect(e1, { ...as("device"), clientId: ns, will });
    await e1.logged({ msg: "a will is void", clientId: ns, user: "device", topic });
    expect(await (await open(e1, { ...as("thing"), will })).tryConnect()).toBe(0x87);
  }

  // A takeover is acknowledged only once any will has been routed.
  await (await connect(e1, { ...as("device"), clientId: ns })).publish(`${ns}/ok`, END);
  expect(await admin.receiveUntil(END)).toEqual([]);
});

test("a bridge's state topic is subject only to the rules", async ({ connect, e1, e2, ns }) => {
  const topic = `$SYS/broker/connection/host.${ns}/state`;
  const admin = await connect(e2, as("admin"));
  await admin.subscribe(topic);
  const will = { topic, payload: "0", qos: 1, retain: true } as const;
  const bridge = await connect(e1, { ...as("admin"), version: 4, will });

  await bridge.publish(topic, "1", { retain: true });
  expect(await (await connect(e1, as("device"))).publish(topic, "2")).toBe(0x87);
  expect(await admin.publish("$SYS/broker/uptime", "3")).toBe(0x87);
  bridge.drop();

  expect(texts(await admin.receiveMany(2))).toEqual(["1", "0"]);
});

test.for([
  { persistent: false, isOnline: true },
  { persistent: true, isOnline: true },
  { persistent: true, isOnline: false },
])(
  "a withdrawn right to read withholds and counts, until it is given back (%o)",
  async ({ persistent, isOnline }, { connect, cluster, e1, e2, ns }) => {
    const own = { ...as("device"), clientId: ns, persistent };
    const admin = await connect(e1, as("admin"));
    let device = await connect(e2, own);
    await device.subscribe(`${ns}/data`);
    if (!isOnline) await device.disconnect();

    await rules.reload({ acl: acl("topic other") }, "acl-file", [e1, e2]);
    await admin.publishAll(`${ns}/data`, numbered(3));
    const drops = async () => (await call(e1, "showClient", { clientId: ns })).drops;
    await expect.poll(drops).toMatchObject([{ reason: "not_authorized", count: 3 }]);
    const denial = { clientId: ns, user: "device", action: "receive", topic: `${ns}/data` };
    await expect
      .poll(() => cluster.edges.flatMap((edge) => edge.linesLike(denial)))
      .toHaveLength(1);

    await rules.reload({ acl: acl("topic +/data") }, "acl-file", [e1, e2]);
    await admin.publish(`${ns}/data`, END);
    if (!isOnline) device = await connect(e2, own);
    expect(await device.receiveUntil(END)).toEqual([]);
  },
);

test("a withdrawn right to subscribe keeps the subscription, across a reconnect too", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const own = { ...as("thing"), clientId: ns, persistent: true };
  const admin = await connect(e1, as("admin"));
  await (await connect(e2, own)).subscribe([`${ns}/a`, `${ns}/b`, `$share/g/${ns}/c`]);

  await policies.reload({ "thing.json": policy(`${ns}/b`) }, "policy-dir", [e1, e2]);
  const thing = await connect(e1, own);
  await admin.publish(`${ns}/a`, "withheld");
  await admin.publish(`${ns}/c`, "waits for a member");
  await admin.publish(`${ns}/b`, END);
  expect(await thing.receiveUntil(END)).toEqual([]);
  await e1.logged({ msg: "access denied", clientId: ns, action: "subscribe", topic: `${ns}/a` });

  await policies.reload({ "thing.json": policy("*") }, "policy-dir", [e1, e2]);
  expect((await thing.receive()).text).toBe("waits for a member");
  await admin.publish(`${ns}/a`, END);
  expect(await thing.receiveUntil(END)).toEqual([]);
});

test("a group's message waits for a member whose edge is the last to read the rules", async ({
  connect,
  cluster,
  e1,
  ns,
}) => {
  const lagging = await cluster.addEdge({ flags: { "policy-dir": laggingPolicies.folder } });
  const own = { ...as("thing"), clientId: ns, persistent: true };
  const admin = await connect(e1, as("admin"));
  await admin.subscribe(`$share/g/${ns}/c`); // so e1 dispatches
  const thing = await connect(lagging, own);
  await thing.subscribe([`$share/g/${ns}/c`, `${ns}/end`]);
  await admin.unsubscribe(`$share/g/${ns}/c`);

  await laggingPolicies.reload({ "thing.json": policy(`${ns}/end`) }, "policy-dir", [lagging]);
  await admin.publish(`${ns}/c`, "given back");
  await admin.publish(`${ns}/end`, END);
  expect(await thing.receiveUntil(END)).toEqual([]);
  await laggingPolicies.reload({ "thing.json": policy("*") }, "policy-dir", [lagging]);

  expect((await thing.receive()).text).toBe("given back");
});

test("one edit that shuts out a fleet ends its connections at drain-rate", async ({
  connect,
  cluster,
}) => {
  const edge = await cluster.addEdge({ flags: { "drain-rate": 1 } });
  const fleet = await Promise.all(numbered(60).map(() => connect(edge, as("device"))));
  const endedCount = () => fleet.filter(({ closed }) => closed).length;

  await passwords.reload({ passwords: await passwordFile("admin", "thing") }, "password-file", [
    edge,
  ]);
  await expect.poll(endedCount).toBeGreaterThanOrEqual(2);

  expect(endedCount()).toBeLessThan(30);
});
