// What a client with few rights, or none, must not be able to do to the others.
import { once } from "node:events";
import { expect } from "vitest";
import { WebSocket } from "ws";
import { sharingCluster } from "../support/fixtures.ts";
import { acknowledgeInTurn, END, numbered, padded, texts } from "../support/messages.ts";
import { webSocketUrl } from "../support/transport.ts";
import { as, passwordFile } from "./helpers.ts";
import { Mount } from "./mount.ts";

const acl = (forB = "") => `user admin\ntopic #\nuser b\ntopic +/b\n${forB}`;
const passwords = new Mount({ passwords: await passwordFile("admin", "b") });
const rules = new Mount({ acl: acl() });
const test = sharingCluster({
  flags: {
    "password-file": passwords.path("passwords"),
    "acl-file": rules.path("acl"),
    "max-queued-bytes": "256KiB",
    "session-owner": "client-id",
  },
});

test("nothing is stored for a session or a group that may not read it", async ({
  cluster,
  connect,
  e1,
  e2,
  ns,
}) => {
  const b = await connect(e2, { ...as("b"), persistent: true });
  await b.subscribe([`${ns}/#`, `$share/g/${ns}/#`]);
  await b.disconnect();
  const admin = await connect(e1, as("admin"));
  const isStored = async (text: string) =>
    (await cluster.store.journalRecords()).some(({ data }) => data.includes(text));

  await admin.publish(`${ns}/a`, "secret");
  expect(await isStored("secret")).toBe(false);
  await admin.publish(`${ns}/b`, "readable");
  expect(await isStored("readable")).toBe(true);
  expect(await cluster.store.holdings()).toMatchObject({ messages: 2 });
});

test("a session that another user resumes is stored for by that user's rights", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const session = { clientId: ns, persistent: true };
  await (await connect(e2, { ...as("b"), ...session })).subscribe(`${ns}/#`);
  const publisher = await connect(e1, as("admin"));
  await publisher.publish(`${ns}/a`, "before");

  const admin = await connect(e2, { ...as("admin"), ...session });
  await publisher.publish(`${ns}/a`, "after");

  expect((await admin.receive()).text).toBe("after");
});

test("P8 a member that may not read leaves a group's backlog whole", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const [filter, session] = [
    `$share/g/${ns}/#`,
    { ...as("admin"), clientId: ns, persistent: true },
  ];
  const worker = await connect(e1, session);
  await worker.subscribe(filter);
  await worker.disconnect();
  const [admin, b] = [await connect(e1, as("admin")), await connect(e2, as("b"))];
  await admin.publishAll(`${ns}/a`, numbered(5000));
  await b.subscribe(filter);
  // A live message waits until the dispatcher has got as far in the backlog as it can.
  await admin.publish(`${ns}/b`, END, { qos: 0 });
  expect(await b.receiveUntil(END)).toEqual([]);

  expect(texts(await (await connect(e2, session)).receiveMany(5000))).toEqual(numbered(5000));
});

test("P8 P9 a group's messages outwait a stuck member, and its publishers are not refused", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const stuck = await connect(e2, {
    ...as("b"),
    manualAcks: true,
    properties: { receiveMaximum: 1 },
  });
  await stuck.subscribe(`$share/g/${ns}/b`);
  const admin = await connect(e1, as("admin"));

  for (const payload of padded(numbered(40), 16_000))
    expect(await admin.publish(`${ns}/b`, payload)).toBeLessThan(0x80);

  expect(await acknowledgeInTurn(stuck, 40)).toEqual(numbered(40));
});

test("P3 a QoS 2 resend is not refused by rules that changed after it was routed", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  await rules.reload({ acl: acl(`topic ${ns}/old`) }, "acl-file", [e1, e2]);
  const b = await connect(e1, { ...as("b"), persistent: true });
  b.sendPublish(`${ns}/old`, "first", { qos: 2, messageId: 7 });
  await b.next("pubrec");
  await rules.reload({ acl: acl() }, "acl-file", [e1, e2]);

  b.sendPublish(`${ns}/old`, "first", { qos: 2, messageId: 7, dup: true });

  expect((await b.next("pubrec")).reasonCode ?? 0).toBe(0);
});

test("a WebSocket is held to the limit before CONNECT, whatever its first frame", async ({
  e1,
  defer,
}) => {
  const webSocket = new WebSocket(webSocketUrl(e1), "mqtt").on("error", () => {});
  defer(() => webSocket.terminate());
  await once(webSocket, "open");

  webSocket.send(Buffer.from([0x10]));
  webSocket.send(Buffer.alloc(1_000_000), { fin: false });

  await e1.logged({ reason: "packet_too_large", cause: "too much came before CONNECT" });
});
