import { describe, expect } from "vitest";
import { keys } from "@dunlin/wire";
import { sharingCluster } from "../support/fixtures.ts";
import {
  END,
  VERSIONS,
  numbered,
  receiveBetween,
  sortedTexts,
  subscriptionIds,
  texts,
} from "../support/messages.ts";
import { until } from "../support/until.ts";

const test = sharingCluster({ edges: 3, matchers: 2 });

describe.for(VERSIONS)("protocol level %i", (version) => {
  for (const qos of [0, 1, 2] as const) {
    test(`P8 QoS ${qos} goes round robin across edges; an outsider and another group get their own copies`, async ({
      cluster,
      connect,
      e1,
      e2,
      ns,
    }) => {
      const members = await Promise.all(cluster.edges.map((edge) => connect(edge, { version })));
      for (const member of members) await member.subscribe(`$share/workers/${ns}/+`, { qos });
      const [outsider, auditor] = [await connect(e2, { version }), await connect(e2, { version })];
      await outsider.subscribe(`${ns}/+`, { qos });
      await auditor.subscribe(`$share/auditors/${ns}/+`, { qos });

      await (await connect(e1, { version })).publishAll(`${ns}/job`, numbered(90), { qos });

      const shares = await receiveBetween(members, 90);
      expect(sortedTexts(shares.flat())).toEqual(numbered(90));
      for (const share of shares) {
        const first = Number(share[0]?.text);
        expect(texts(share)).toEqual(numbered(30).map((turn) => String(first + 3 * Number(turn))));
        expect(share[0]).toMatchObject({ topic: `${ns}/job`, qos });
      }
      expect(texts(await outsider.receiveMany(90))).toEqual(numbered(90));
      expect(texts(await auditor.receiveMany(90))).toEqual(numbered(90));
    });
  }

  test("P8 an offline persistent member is skipped", async ({ cluster, connect, e1, ns }) => {
    const members = await Promise.all(
      cluster.edges.map((edge) => connect(edge, { version, persistent: true })),
    );
    for (const member of members) await member.subscribe(`$share/g/${ns}`);
    await members.shift()!.disconnect();

    await (await connect(e1)).publishAll(ns, numbered(300));

    expect(sortedTexts((await receiveBetween(members, 300)).flat())).toEqual(numbered(300));
  });

  for (const persistent of [false, true]) {
    test(`P8 what a departing ${persistent ? "persistent" : "clean"} member had not acknowledged is dealt again`, async ({
      connect,
      e1,
      e2,
      e3,
      ns,
    }) => {
      const taker = await connect(e2, { version, persistent, manualAcks: true });
      await taker.subscribe(`$share/g/${ns}`);
      const publisher = await connect(e1);
      await publisher.publishAll(ns, ["done", ...numbered(10)]);
      taker.acknowledge((await taker.receiveMany(11))[0]!);
      const other = await connect(e3, { version });
      await other.subscribe(`$share/g/${ns}`);

      await taker.disconnect();

      expect(texts(await other.receiveMany(10))).toEqual(numbered(10));
      await publisher.publish(ns, END);
      expect(await other.receiveUntil(END)).toEqual([]);
    });
  }

  for (const who of ["a member that returns", "a new member"]) {
    test(`P8 the backlog of a group whose members are all offline goes to ${who}`, async ({
      connect,
      e1,
      e2,
      e3,
      ns,
    }) => {
      for (const [index, edge] of [e1, e2].entries()) {
        const member = await connect(edge, {
          version,
          clientId: `${ns}-${index}`,
          persistent: true,
        });
        await member.subscribe(`$share/g/${ns}`);
        await member.disconnect();
      }
      const publisher = await connect(e1);
      await publisher.publishAll(ns, [...numbered(100), END]);

      const returns = who === "a member that returns";
      const member = await connect(e3, {
        version,
        ...(returns && { clientId: `${ns}-1`, persistent: true }),
      });
      if (!returns) await member.subscribe(`$share/g/${ns}`);

      expect(texts(await member.receiveUntil(END))).toEqual(numbered(100));
    });
  }

  test("P3 [MQTT5-4.8.2-4] a QoS 2 delivery under way stays with its member", async ({
    connect,
    e1,
    e2,
    e3,
    ns,
  }) => {
    const options = { version, clientId: ns, persistent: true, manualAcks: true };
    const [taker, other, publisher] = [
      await connect(e2, options),
      await connect(e3),
      await connect(e1),
    ];
    await taker.subscribe(`$share/g/${ns}`, { qos: 2 });
    await publisher.publish(ns, "once", { qos: 2 });
    const { messageId } = await taker.receive();
    await publisher.publish(ns, END, { qos: 1 });
    await taker.receive();
    await other.subscribe(`$share/g/${ns}`, { qos: 2 });

    taker.drop();

    // The later QoS 1 message is dealt again, so the earlier one would have been by now.
    expect(await other.receiveUntil(END)).toEqual([]);
    const returned = await connect(e1, options);
    expect(await returned.receive()).toMatchObject({ text: "once", messageId, dup: true, qos: 2 });
  });

  test("P8 a member that unsubscribes gets no more", async ({ connect, e1, e2, e3, ns }) => {
    const [leaver, stayer] = [await connect(e2, { version }), await connect(e3, { version })];
    for (const member of [leaver, stayer]) await member.subscribe(`$share/g/${ns}`);

    await leaver.unsubscribe(`$share/g/${ns}`);
    await (await connect(e1)).publishAll(ns, numbered(20));

    expect(sortedTexts(await stayer.receiveMany(20))).toEqual(numbered(20));
    expect(leaver.messages).toEqual([]);
  });
});

test("a client gets a copy for each of its groups and one for itself, each with its own id and QoS", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const client = await connect(e2);
  await client.subscribe(ns, { qos: 2, id: 1 });
  await client.subscribe(`$share/a/${ns}`, { qos: 1, id: 2 });
  await client.subscribe(`$share/a/${ns}/#`, { qos: 0, id: 3 });

  await (await connect(e1)).publish(ns, "x", { qos: 2 });

  const copies = (await client.receiveMany(3)).map(
    (each) => `id ${subscriptionIds(each)} at ${each.qos}`,
  );
  expect(copies.sort()).toEqual(["id 1 at 2", "id 2 at 1", "id 3 at 0"]);
});

test("P8 a group's cursor reaches its bucket, follows the rotation, and goes with the group", async ({
  cluster,
  connect,
  e1,
  e2,
  ns,
}) => {
  const { store } = cluster;
  const members = [await connect(e1), await connect(e2)];
  for (const member of members) await member.subscribe(`$share/g/${ns}`);

  for (const payload of numbered(2)) {
    await members[0]!.publish(ns, payload);
    const turn = (await receiveBetween(members, 1)).findIndex((share) => share.length > 0);
    const cursor = keys.session("default", members[turn]!.clientId);
    const { data } = await store.untilWritten("groups", cursor);
    expect(JSON.parse(String(data))).toMatchObject({ shareName: "g", filter: ns, cursor });
  }

  for (const member of members) await member.disconnect();
  await until("its key to go", async () =>
    (await store.records("groups")).every(({ data }) => !data.includes(ns)),
  );
});

test("P8 3,000 devices that each publish once give three members 1,000 each", async ({
  cluster,
  connect,
  ns,
}) => {
  const members = await Promise.all(cluster.edges.map((edge) => connect(edge)));
  for (const member of members) await member.subscribe(`$share/g/${ns}/+`);
  const shares: string[][] = [[], [], []];

  // In waves too small to fill a member's window, since a member with no room loses its turn.
  for (let from = 0; from < 3000; from += 100) {
    await Promise.all(
      numbered(100, from).map(async (device) => {
        const client = await connect(cluster.edges[Number(device) % 3]!, { version: 4 });
        await client.publish(`${ns}/${device}`, device);
        await client.disconnect();
      }),
    );
    (await receiveBetween(members, 100)).forEach((share, index) =>
      shares[index]!.push(...texts(share)),
    );
  }

  expect(shares.map((share) => share.length)).toEqual([1000, 1000, 1000]);
  expect(new Set(shares.flat()).size).toBe(3000);
});

test("P8 members with no room are skipped, and flow resumes past the wrap of packet ids", async ({
  connect,
  e1,
  e2,
  e3,
  ns,
}) => {
  const slow = await connect(e2, { manualAcks: true, properties: { receiveMaximum: 5 } });
  const busy = await connect(e3, { manualAcks: true, properties: { receiveMaximum: 200 } });
  for (const member of [slow, busy]) await member.subscribe(`$share/g/${ns}`);
  const publisher = await connect(e1);
  const total = 67_000;

  const consume = async () => {
    const stuck = await slow.receiveMany(5);
    const [held, ...late] = await busy.receiveMany(200);
    for (const message of late) busy.acknowledge(message);
    const seen = new Set(texts([...stuck, held!, ...late]));
    let reuses = 0;
    for (let left = total - seen.size; left > 0; left--) {
      const message = await busy.receive();
      if (message.messageId === held!.messageId) reuses++;
      seen.add(message.text);
      busy.acknowledge(message);
    }
    expect({ seen: seen.size, reuses }).toEqual({ seen: total, reuses: 0 });
    return stuck;
  };
  const [stuck] = await Promise.all([consume(), publisher.publishAll(ns, numbered(total))]);

  expect(slow.messages).toEqual([]);
  for (const message of stuck) slow.acknowledge(message);
  await busy.unsubscribe(`$share/g/${ns}`);
  await publisher.publish(ns, END);
  await slow.receiveUntil(END);
});
