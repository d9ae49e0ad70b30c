import { describe, expect } from "vitest";
import { sharingCluster } from "../support/fixtures.ts";
import { END, numbered, texts, topics } from "../support/messages.ts";
import { as, passwordFile } from "./helpers.ts";
import { Mount } from "./mount.ts";

const acl = (forB: string) => `user admin\ntopic #\nuser b\ntopic b/#\ntopic +/b/#\n${forB}`;
const ARN = "arn:aws:iot:eu-west-1:123456789012";
const THING = "${iot:Connection.Thing.ThingName}";
const policy = (filter: string) =>
  JSON.stringify({
    Version: "2012-10-17",
    Statement: [
      { Effect: "Allow", Action: "iot:Connect", Resource: `${ARN}:client/${THING}` },
      { Effect: "Allow", Action: "iot:Subscribe", Resource: `${ARN}:topicfilter/${filter}` },
      {
        Effect: "Allow",
        Action: ["iot:Publish", "iot:Receive"],
        Resource: `${ARN}:topic/things/*`,
      },
      { Effect: "Deny", Action: "iot:Receive", Resource: `${ARN}:topic/things/secret` },
    ],
  });

const passwords = new Mount({ passwords: await passwordFile("admin", "b", "thing-1") });
const rules = new Mount({ acl: acl("") });
const policies = new Mount({
  "thing.json": policy("things/*"),
  "attachments.yaml": "thing: thing-*",
});
const test = sharingCluster({
  flags: {
    "password-file": passwords.path("passwords"),
    "acl-file": rules.path("acl"),
    "policy-dir": policies.folder,
    "session-owner": "client-id",
  },
});

describe("what B may not read never reaches it", () => {
  test("live or replayed", async ({ connect, e1, e2, ns }) => {
    const [admin, b] = [await connect(e1, as("admin")), await connect(e2, as("b"))];
    for (const level of "abc") await admin.publish(`${ns}/${level}/1`, level, { retain: true });

    expect(await b.subscribe(`${ns}/#`)).toEqual([1]);
    expect((await b.receive()).topic).toBe(`${ns}/b/1`);
    for (const qos of [0, 1, 2] as const) await admin.publish(`${ns}/a/1`, "secret", { qos });
    await admin.publish(`${ns}/b/1`, END);

    expect(await b.receiveUntil(END)).toEqual([]);
  });

  test("on resuming, even another user's session", async ({ connect, e1, e2, ns }) => {
    const session = { clientId: ns, persistent: true };
    const first = await connect(e1, { ...as("admin"), ...session });
    await first.subscribe(`${ns}/#`);
    await first.disconnect();
    const admin = await connect(e1, as("admin"));
    await admin.publish(`${ns}/a/1`, "secret");

    const b = await connect(e2, { ...as("b"), ...session });
    await b.subscribe(`${ns}/#`);
    await admin.publish(`${ns}/b/1`, END);

    expect(await b.receiveUntil(END)).toEqual([]);
  });

  test("through a group, whose copy goes to a member that may", async ({ connect, e1, e2, ns }) => {
    const [admin, b] = [await connect(e1, as("admin")), await connect(e2, as("b"))];
    for (const member of [b, admin]) await member.subscribe(`$share/g/${ns}/#`);

    await admin.publishAll(`${ns}/a/1`, numbered(10));
    expect(texts(await admin.receiveMany(10))).toEqual(numbered(10));
    await admin.publishAll(`${ns}/b/1`, [END, END]);

    expect(await b.receiveUntil(END)).toEqual([]);
  });

  test("nor does # give anyone $ topics", async ({ connect, e1, ns }) => {
    const admin = await connect(e1, as("admin"));
    await admin.subscribe(["$aws/events/#", ns]);
    await (await connect(e1, as("admin"))).publish(ns, END);

    expect(await admin.receiveUntil(END)).toEqual([]);
    expect(await admin.publish("$custom", "")).toBe(0x87);
  });
});

test("what B may not publish is refused, and reaches nobody", async ({ connect, e1, e2, ns }) => {
  const admin = await connect(e2, as("admin"));
  await admin.subscribe(`${ns}/#`);
  const [b, old] = [await connect(e1, as("b")), await connect(e1, { ...as("b"), version: 4 })];
  const topic = `${ns}/a`;

  await old.publish(topic, "");
  await old.ping();
  await b.publish(topic, "", { qos: 0 });
  expect([await b.publish(topic, ""), await b.publish(topic, "", { qos: 2 })]).toEqual([
    0x87, 0x87,
  ]);
  await b.publish(`${ns}/b`, END);

  expect(await admin.receiveUntil(END)).toEqual([]);
});

test("new rules apply to connected clients and their wills; bad ones do not", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  await rules.reload({ acl: acl(`topic ${ns}/old`) }, "acl-file", [e1, e2]);
  const will = { topic: `${ns}/old`, payload: "will" };
  const [admin, b] = [await connect(e1, as("admin")), await connect(e2, { ...as("b"), will })];
  await b.subscribe(`${ns}/#`);
  const readable = async () => {
    for (const level of ["old", "new"]) await admin.publish(`${ns}/${level}`, "");
    await admin.publish(`${ns}/b`, END);
    return topics(await b.receiveUntil(END));
  };
  expect(await readable()).toEqual([`${ns}/old`]);

  await rules.reload({ acl: acl(`topic ${ns}/new`) }, "acl-file", [e1, e2]);
  expect(await readable()).toEqual([`${ns}/new`]);
  expect(await b.publish(`${ns}/old`, "")).toBe(0x87);

  for (const edge of [e1, e2]) edge.expectErrors(/could not reload/);
  rules.swap({ acl: acl("topic raed #") });
  for (const edge of [e1, e2]) await edge.logged(/acl:6: .*raed.* must be one of/);
  expect(await readable()).toEqual([`${ns}/new`]);

  await admin.subscribe(`${ns}/#`);
  // A takeover is acknowledged only once any will has been routed.
  await (await connect(e2, { ...as("b"), clientId: b.clientId })).publish(`${ns}/b`, END);
  expect(await admin.receiveUntil(END)).toEqual([]);
});

test("an AWS policy decides each action, and reloads", async ({ connect, open, e1, e2 }) => {
  expect(await (await open(e1, { ...as("thing-1"), clientId: "thing-2" })).tryConnect()).toBe(0x87);
  const thing = await connect(e1, { ...as("thing-1"), clientId: "thing-1" });
  expect(await thing.subscribe(["things/#", "#", "$share/g/things/#"])).toEqual([1, 0x87, 0x87]);
  expect(await thing.publish("things/a", "", { retain: true })).toBe(0x87);
  await thing.publish("things/secret", "");
  await thing.publish("things/a", END);
  expect(await thing.receiveUntil(END)).toEqual([]);

  await policies.reload({ "thing.json": policy("things/b") }, "policy-dir", [e1, e2]);
  expect(await thing.subscribe(["things/b", "things/c"])).toEqual([1, 0x87]);
  await thing.publish("things/a", "");
  await thing.publish("things/b", END);
  expect(await thing.receiveUntil(END)).toEqual([]);
});
