import { describe, expect } from "vitest";
import { SHORT_LEASE } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { numbered, receiveBetween, sortedTexts, texts } from "../support/messages.ts";

// A group's first dispatcher is the edge of its first member.
describe.concurrent("share groups", () => {
  for (const dispatcher of ["dies with it", "survives"]) {
    test(`P8 a killed edge's unacknowledged messages go to another member, if the dispatcher ${dispatcher}`, async ({
      startCluster,
      connect,
    }) => {
      const [e1, e2] = (await startCluster({ flags: SHORT_LEASE })).edges;
      const taker = await connect(e1!, { manualAcks: true });
      const keeper = await connect(e2!, { clientId: "keeper", persistent: true });
      const joiners = dispatcher === "survives" ? [keeper, taker] : [taker, keeper];
      for (const member of joiners) await member.subscribe("$share/g/jobs");
      await keeper.disconnect();
      await (await connect(e2!)).publishAll("jobs", numbered(10));
      await taker.receiveMany(10);
      const returned = await connect(e2!, { clientId: "keeper", persistent: true });

      await e1!.kill();

      expect(sortedTexts(await returned.receiveMany(10))).toEqual(numbered(10));
    });
  }

  test("P8 a group of clean members loses nothing when its dispatcher is killed with one of them", async ({
    startCluster,
    connect,
  }) => {
    const [e1, e2] = (await startCluster({ flags: SHORT_LEASE })).edges;
    const [taker, other] = [await connect(e1!, { manualAcks: true }), await connect(e2!)];
    await taker.subscribe("$share/g/jobs");
    await (await connect(e2!)).publishAll("jobs", numbered(10));
    await taker.receiveMany(10);
    await other.subscribe("$share/g/jobs");

    await e1!.kill();

    expect(texts(await other.receiveMany(10))).toEqual(numbered(10));
  });

  test("P8 the rotation continues where it was when the dispatcher stops", async ({
    startCluster,
    connect,
  }) => {
    const [e1, e2] = (await startCluster()).edges;
    const founder = await connect(e1!);
    const members = await Promise.all(numbered(5).map(() => connect(e2!)));
    for (const member of [founder, ...members]) await member.subscribe("$share/g/jobs");
    const publisher = await connect(e2!);
    const dealTo = async (among: typeof members, count: number) => {
      const turns = [];
      for (const payload of numbered(count)) {
        await publisher.publish("jobs", payload);
        turns.push(among[(await receiveBetween(among, 1)).findIndex((share) => share.length > 0)]!);
      }
      await Promise.all(among.map((member) => member.ping()));
      return turns.filter((member) => member !== founder).map((member) => members.indexOf(member));
    };

    // Half way through the second lap, so that starting again from either end would show.
    const before = await dealTo([founder, ...members], 9);
    await e1!.stop();
    const after = await dealTo(members, 5);

    const turns = [...before, ...after];
    expect(turns).toEqual(turns.map((_, turn) => before[turn % 5]));
  });

  test("P8 a stopping dispatcher hands over what a clean group had waiting", async ({
    startCluster,
    connect,
  }) => {
    const [e1, e2] = (await startCluster()).edges;
    const options = { manualAcks: true, properties: { receiveMaximum: 1 } };
    const [founder, heir] = [await connect(e1!, options), await connect(e2!, options)];
    for (const member of [founder, heir]) await member.subscribe("$share/g/jobs");
    await (await connect(e2!)).publishAll("jobs", numbered(50));

    await e1!.stop();

    const seen = new Set<string>();
    while (seen.size < 50) {
      const message = await heir.receive();
      seen.add(message.text);
      heir.acknowledge(message);
    }
    expect(seen).toEqual(new Set(numbered(50)));
  });

  test("the sticky strategy keeps each publisher with one member, until that member leaves", async ({
    startCluster,
    connect,
  }) => {
    const { edges } = await startCluster({ flags: { "share-strategy": "sticky" } });
    const members = await Promise.all(edges.map((edge) => connect(edge)));
    for (const member of members) await member.subscribe("$share/g/devices/+");
    const publishers = await Promise.all(
      numbered(20).map((id) => connect(edges[Number(id) % 2]!, { clientId: `device${id}` })),
    );
    const publishFive = () =>
      Promise.all(
        publishers.map((each) => each.publishAll(`devices/${each.clientId}`, numbered(5))),
      );

    await publishFive();

    const shares = await receiveBetween(members, 100);
    for (const { clientId } of publishers) {
      const parts = shares.map((share) =>
        texts(share.filter(({ topic }) => topic === `devices/${clientId}`)),
      );
      expect(parts).toContainEqual(numbered(5));
    }
    for (const share of shares) expect(share).not.toEqual([]);

    await members[0]!.disconnect();
    await publishFive();
    await members[1]!.receiveMany(100);
  });
});
