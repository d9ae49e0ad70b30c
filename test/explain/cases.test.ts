// The questions that operators ask when something has gone wrong.
import { hostname } from "node:os";
import { describe, expect } from "vitest";
import type { Input } from "@dunlin/admin";
import { as } from "../access/helpers.ts";
import { call, command, refused } from "../operations/admin.ts";
import type { Client } from "../support/client.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster, test as alone } from "../support/fixtures.ts";
import { numbered, padded } from "../support/messages.ts";
import { policyWith, usersWith } from "./policies.ts";

const { flags, policies } = await usersWith({
  free: [],
  fenced: [{ action: "Subscribe", resource: "*/secret/*" }],
  mute: [{ action: "Publish", resource: "*" }],
  fickle: [],
});
const free = as("free");

const verdict = async (edge: Dunlin, question: Input<"explain">) =>
  (await call(edge, "explain", question)).client!;

async function leave(client: Client, edge: Dunlin): Promise<void> {
  await client.disconnect();
  const show = () => call(edge, "showClient", { clientId: client.clientId });
  await expect.poll(async () => (await show()).state).toBe("offline");
}

describe("on a cluster with rules and small limits", () => {
  const limits = {
    "max-inbox-bytes": "4KiB",
    "max-queued-bytes": "4KiB",
    "max-subscriptions": 3,
    "max-topic-levels": 8,
  };
  const test = sharingCluster({ flags: { ...flags, ...limits } });

  test("QoS 0 is not kept for an offline session", async ({ e1, e2, connect, ns }) => {
    const client = await connect(e1, { ...free, clientId: ns, persistent: true });
    await client.subscribe(ns);
    await leave(client, e1);
    expect(await verdict(e2, { topic: ns, clientId: ns, qos: 0 })).toMatchObject({
      outcome: "offline",
      summary: "It is offline, and a QoS 0 message is not kept.",
    });
    expect(await verdict(e2, { topic: ns, clientId: ns })).toMatchObject({ outcome: "queued" });
  });

  test("a message waits in the group's inbox for an offline member, until that is full", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const worker = await connect(e1, { ...free, clientId: ns, persistent: true });
    await worker.subscribe(`$share/crew/${ns}`);
    await leave(worker, e1);
    const question = { topic: ns, clientId: ns };
    expect(await call(e2, "explain", question)).toMatchObject({
      client: {
        outcome: "queued",
        shareName: "crew",
        summary: expect.stringContaining("group's inbox"),
      },
      recipients: [{ clientId: ns, outcome: "queued" }],
      groups: [{ outcome: "queued" }],
    });
    expect(await command(e2, "explain", ns, `--admin-token=${e2.ownToken}`)).toContain(
      "waits in the group's inbox",
    );

    await (await connect(e2, free)).publish(ns, "x".repeat(4096));
    const full = { outcome: "dropped", reason: "inbox_full" };
    await expect
      .poll(() => call(e2, "explain", question))
      .toMatchObject({ client: full, groups: [full] });
  });

  test("a message over a client's Maximum Packet Size is dropped, to the byte", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const client = await connect(e1, {
      ...free,
      clientId: ns,
      properties: { maximumPacketSize: 100 },
    });
    await client.subscribe(ns);
    // The fixed header, the topic, the packet id, and the length of no properties.
    const payloadBytes = 100 - (2 + 2 + ns.length + 2 + 1);
    const question = { topic: ns, clientId: ns };
    expect((await verdict(e2, { ...question, payloadBytes })).outcome).toBe("delivered");
    const tooLarge = await verdict(e2, { ...question, payloadBytes: payloadBytes + 1 });
    expect(tooLarge).toMatchObject({
      outcome: "dropped",
      reason: "too_large",
      edgeName: expect.stringContaining(hostname()),
    });
    for (const bytes of [payloadBytes + 1, payloadBytes])
      await client.publish(ns, "x".repeat(bytes));
    expect((await client.receive()).text).toHaveLength(payloadBytes);
    expect(await refused(e2, "explain", { topic: ns, payloadBytes: 2 ** 28 })).toMatch(/^413 /);
  });

  test("a refused SUBSCRIBE is named with its rule, also once the client has left", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const client = await connect(e1, { ...as("fenced"), clientId: ns, persistent: true });
    expect(await client.subscribe([`${ns}/secret/+`, `${ns}/secrets/a`])).toEqual([0x87, 1]);
    const question = { topic: `${ns}/secret/a`, clientId: ns };
    const refusal = {
      outcome: "subscribe_refused",
      filter: `${ns}/secret/+`,
      rule: expect.stringContaining("fenced"),
    };
    expect(await verdict(e2, question)).toMatchObject(refusal);
    await leave(client, e1);
    expect(await verdict(e2, question)).toMatchObject(refusal);
    expect((await verdict(e2, { ...question, topic: `${ns}/other` })).outcome).toBe(
      "not_subscribed",
    );
  });

  test("so is one that a limit has refused, and forgotten refusals are owned up to", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const client = await connect(e1, { ...as("fenced"), clientId: ns });
    expect(await client.subscribe(numbered(4).map((at) => `${ns}/${at}`))).toEqual([1, 1, 1, 0x97]);
    const question = { topic: `${ns}/3`, clientId: ns };
    expect(await verdict(e2, question)).toMatchObject({
      outcome: "subscribe_refused",
      rule: expect.stringContaining("max-subscriptions"),
    });
    await client.subscribe(numbered(8).map((at) => `${ns}/secret/${at}`));
    expect((await verdict(e2, question)).summary).toContain("only its last 8 refusals");
    expect(await refused(e2, "explain", { topic: "1/2/3/4/5/6/7/8/9" })).toMatch(/^400 .*levels/);
  });

  test("a subscription that the rules have since forbidden is denied, by that rule", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    await (await connect(e1, { ...as("fickle"), clientId: ns })).subscribe(`${ns}/+`);
    const changed = policyWith([{ action: "Subscribe", resource: `${ns}/*` }]);
    await policies.reload({ "fickle.json": changed }, "policy-dir", [e1, e2]);
    expect(await verdict(e2, { topic: `${ns}/a`, clientId: ns })).toMatchObject({
      outcome: "denied",
      rule: expect.stringContaining("fickle"),
    });
  });

  test("of several filters, the one that is a letter off is named", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const filters = [`${ns}/plant/7/speed`, `${ns}/plnt/+/temp`, `${ns}/plant/7/level`];
    await (await connect(e1, { ...free, clientId: ns })).subscribe(filters);
    const { nearest } = await verdict(e2, { topic: `${ns}/plant/7/temp`, clientId: ns });
    expect(nearest).toEqual({
      filter: filters[1],
      level: 2,
      filterLevel: "plnt",
      topicLevel: "plant",
    });
  });

  test("nobody gets what its publisher may not publish", async ({ e1, e2, connect, ns }) => {
    await (await connect(e1, free)).subscribe(ns);
    await connect(e1, { ...as("mute"), clientId: ns });
    expect(await call(e2, "explain", { topic: ns, from: ns })).toMatchObject({
      refusal: { reason: "not_authorized", rule: expect.stringContaining("mute") },
      recipients: [{ outcome: "refused" }],
    });
  });

  test("a client that is behind gets it late, or past its queue's limit not at all", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const options = { ...free, clientId: ns, manualAcks: true, properties: { receiveMaximum: 1 } };
    await (await connect(e1, options)).subscribe(ns);
    await (await connect(e2, free)).publishAll(ns, padded(numbered(3), 1000));
    const question = { topic: ns, clientId: ns, qos: 0 };
    expect(await verdict(e2, question)).toMatchObject({
      outcome: "delivered",
      summary: expect.stringContaining("behind"),
    });
    expect(await verdict(e2, { ...question, payloadBytes: 3000 })).toMatchObject({
      outcome: "dropped",
      reason: "queue_full",
    });
  });

  test("P8: QoS 2 passes over a persistent member for which it is too large", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const join = async (properties: object) => {
      const member = await connect(e1, { ...free, persistent: true, properties });
      await member.subscribe(`$share/crew/${ns}`, { qos: 2 });
      return member;
    };
    await join({ maximumPacketSize: 100 });
    const large = await join({});
    const { groups } = await call(e2, "explain", { topic: ns, qos: 2, payloadBytes: 200 });
    expect(groups).toMatchObject([{ outcome: "delivered" }]);
    await (await connect(e2, free)).publishAll(ns, padded(numbered(4), 200), { qos: 2 });
    expect((await large.receiveMany(4)).map(({ text }) => text.trim())).toEqual(numbered(4));
  });
});

alone.for([
  ["drop-oldest", { outcome: "queued" }, 1],
  ["end-session", { outcome: "dropped", reason: "session_ended" }, undefined],
] as const)(
  "what is said of an inbox at its limit holds under %s",
  async ([overflow, said, keptCount], { startCluster, connect }) => {
    const limits = { "max-inbox-bytes": "4KiB", "inbox-overflow": overflow };
    const [edge] = (await startCluster({ edges: 1, flags: limits })).edges as [Dunlin];
    const sleeper = await connect(edge, { clientId: "sleeper", persistent: true });
    await sleeper.subscribe("a");
    await leave(sleeper, edge);
    const publisher = await connect(edge);
    const question = { topic: "a", clientId: "sleeper", payloadBytes: 3000 };
    expect((await verdict(edge, question)).outcome).toBe("queued");
    await publisher.publish("a", "x".repeat(3000));
    expect(await verdict(edge, question)).toMatchObject(said);
    await publisher.publish("a", "y".repeat(3000));
    const show = () => call(edge, "showClient", { clientId: "sleeper" });
    await expect.poll(async () => (await show()).inbox?.messages).toBe(keptCount);
  },
);

alone(
  "a message that a full inbox refuses is not also too large for those that it never reaches",
  async ({ startCluster, connect }) => {
    // In one partition, since a full inbox refuses a message for all the inboxes of its own.
    const limits = { "max-inbox-bytes": "4KiB", "inbox-overflow": "refuse", "store-partitions": 1 };
    const [edge] = (await startCluster({ edges: 1, flags: limits })).edges as [Dunlin];
    const sleeper = await connect(edge, { clientId: "sleeper", persistent: true });
    await sleeper.subscribe(["a", "filler"]);
    await leave(sleeper, edge);
    const small = { persistent: true, properties: { maximumPacketSize: 100 } };
    await (await connect(edge, { ...small, clientId: "subscriber" })).subscribe("a");
    await (await connect(edge, { ...small, clientId: "member" })).subscribe("$share/crew/a");
    const fates = async () => {
      const { recipients } = await call(edge, "explain", { topic: "a", payloadBytes: 200 });
      return recipients.map(({ clientId, outcome, reason }) => [clientId, outcome, reason]).sort();
    };
    expect(await fates()).toEqual([
      ["member", "dropped", "too_large"],
      ["sleeper", "queued", undefined],
      ["subscriber", "dropped", "too_large"],
    ]);

    await (await connect(edge)).publish("filler", "x".repeat(4096));

    expect(await fates()).toEqual([
      ["member", "refused", undefined],
      ["sleeper", "refused", undefined],
      ["subscriber", "refused", undefined],
    ]);
  },
);
