import { describe, expect } from "vitest";
import { sharingCluster } from "../support/fixtures.ts";
import {
  END,
  VERSIONS,
  numbered,
  subscriptionIds,
  texts,
  startCountdown,
  untilUnrouted,
} from "../support/messages.ts";

const test = sharingCluster({ matchers: 2 });

describe.concurrent.for(VERSIONS)("protocol level %i", (version) => {
  const session = (clientId: string) => ({ version, clientId, persistent: true });

  test("[MQTT5-4.4.0-1] on another edge: unacknowledged messages with their ids, the backlog, then live ones", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const first = await connect(e1, { ...session(ns), manualAcks: true });
    expect(first.connack.sessionPresent).toBe(false);
    await first.subscribe(ns);
    const publisher = await connect(e2, { version });
    await publisher.publishAll(ns, numbered(10));
    const taken = await first.receiveMany(10);
    for (const message of taken.splice(0, 4)) first.acknowledge(message);
    await first.disconnect();
    await publisher.publishAll(ns, numbered(3000, 10));

    const [second] = await Promise.all([
      connect(e2, session(ns)),
      publisher.publishAll(ns, [...numbered(1000, 3010), END]),
    ]);

    expect(second.connack.sessionPresent).toBe(true);
    const messages = await second.receiveUntil(END);
    expect(messages.slice(0, 6)).toMatchObject(
      taken.map(({ text, messageId }) => ({ text, messageId, dup: true })),
    );
    expect(texts(messages)).toEqual(numbered(4006, 4));
  });

  test("P3 [MQTT5-4.4.0-1] a QoS 2 delivery resumes at the step where it stopped", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const first = await connect(e1, { ...session(ns), manualAcks: true });
    await first.subscribe(ns, { qos: 2 });
    const publisher = await connect(e2);
    await publisher.publishAll(ns, ["completed", "received", "unanswered"], { qos: 2 });
    const [completed, received, unanswered] = await first.receiveMany(3);
    for (const message of [completed!, received!]) {
      first.acknowledge(message);
      await first.next("pubrel");
    }
    first.send({ cmd: "pubcomp", messageId: completed!.messageId });
    await first.disconnect();

    const second = await connect(e2, { ...session(ns), manualAcks: true });
    await publisher.publish(ns, END, { qos: 2 });

    expect(await second.receiveUntil(END)).toMatchObject([
      { text: "unanswered", messageId: unanswered!.messageId, dup: true },
    ]);
    expect(second.unread("pubrel")).toMatchObject([{ messageId: received!.messageId }]);
  });

  for (const when of ["before PUBREC", "after a PUBREC that it missed"]) {
    test(`P3 a QoS 2 publisher that loses its link ${when} and resends on another edge is delivered once`, async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const subscribers = [await connect(e2, { version }), await connect(e1, session(`${ns}-sub`))];
      for (const each of subscribers) await each.subscribe(ns, { qos: 2 });
      const first = await connect(e1, session(ns));
      first.sendPublish(ns, "once", { qos: 2, messageId: 5 });
      if (when !== "before PUBREC") await first.next("pubrec");
      first.drop();

      const second = await connect(e2, session(ns));
      second.sendPublish(ns, "once", { qos: 2, messageId: 5, dup: true });
      await second.next("pubrec");
      second.send({ cmd: "pubrel", messageId: 5 });
      await second.next("pubcomp");
      second.drop();
      // Released, the id names a new message, on any edge.
      const third = await connect(e1, session(ns));
      third.sendPublish(ns, END, { qos: 2, messageId: 5 });
      await third.next("pubrec");
      third.send({ cmd: "pubrel", messageId: 5 });

      for (const each of subscribers) expect(texts(await each.receiveUntil(END))).toEqual(["once"]);
    });
  }

  test("[MQTT5-3.1.2-4] a clean start discards the subscriptions and the inbox", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const first = await connect(e1, session(ns));
    await first.subscribe(`${ns}/old`);
    await first.disconnect();
    const publisher = await connect(e1);
    await publisher.publish(`${ns}/old`, "waiting");

    const clean = await connect(e2, { version, clientId: ns });
    await clean.subscribe(`${ns}/new`);
    await publisher.publish(`${ns}/old`, "later");
    await publisher.publish(`${ns}/new`, END);

    expect(clean.connack.sessionPresent).toBe(false);
    expect(await clean.receiveUntil(END)).toEqual([]);
    await clean.disconnect();
    expect((await connect(e1, session(ns))).connack.sessionPresent).toBe(false);
  });

  test("a resumed session has its unsubscriptions too, gets QoS 0 again, and no retained replay", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const publisher = await connect(e1);
    await publisher.publish(`${ns}/kept`, "retained", { retain: true });
    const first = await connect(e1, session(ns));
    await first.subscribe([`${ns}/kept`, `${ns}/dropped`]);
    await first.receive();
    await first.unsubscribe(`${ns}/dropped`);
    await first.disconnect();
    await publisher.publish(`${ns}/dropped`, "while away");

    const second = await connect(e2, session(ns));
    await publisher.publish(`${ns}/dropped`, "once back");
    await publisher.publish(`${ns}/kept`, "at QoS 0", { qos: 0 });
    await publisher.publish(`${ns}/kept`, END);

    expect(texts(await second.receiveUntil(END))).toEqual(["at QoS 0"]);
  });

  test("[MQTT5-4.4.0-1] an unacknowledged retained message is resent with its id", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    await (await connect(e2)).publish(ns, "state", { retain: true });
    const first = await connect(e1, { ...session(ns), manualAcks: true });
    await first.subscribe(ns);
    const { messageId } = await first.receive();
    first.drop();

    const second = await connect(e2, session(ns));

    expect(await second.receive()).toMatchObject({
      text: "state",
      messageId,
      dup: true,
      retain: true,
    });
  });
});

describe.concurrent("MQTT 5", () => {
  test("[MQTT5-3.3.2-5] [MQTT5-3.3.2-6] messages expire in the inbox, and the rest count down", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const first = await connect(e1, { clientId: ns, persistent: true });
    await first.subscribe(ns);
    await first.disconnect();
    const publisher = await connect(e1);
    await publisher.publish(ns, "brief", { properties: { messageExpiryInterval: 1 } });
    await publisher.publish(ns, "lasting", { properties: { messageExpiryInterval: 1000 } });
    const untilAged = await startCountdown(publisher);

    await untilAged(3);

    const { text, properties } = await (
      await connect(e2, { clientId: ns, persistent: true })
    ).receive();
    expect(text).toBe("lasting");
    expect(properties?.messageExpiryInterval).toBeLessThanOrEqual(998);
    expect(properties?.messageExpiryInterval).toBeGreaterThan(800);
  });

  for (const [how, atConnect, atDisconnect] of [
    ["when its interval has passed", 1, undefined],
    ["sooner, if DISCONNECT shortens the interval", 3600, 1],
    ["at once, if DISCONNECT sets the interval to 0", 3600, 0],
  ] as const) {
    test(`a session ends ${how}`, async ({ connect, e1, e2, ns }) => {
      const first = await connect(e1, {
        clientId: ns,
        properties: { sessionExpiryInterval: atConnect },
      });
      await first.subscribe(ns);
      const publisher = await connect(e2);

      await first.disconnect(
        atDisconnect === undefined ? {} : { properties: { sessionExpiryInterval: atDisconnect } },
      );

      await untilUnrouted(publisher, ns);
      expect((await connect(e2, { clientId: ns, persistent: true })).connack.sessionPresent).toBe(
        false,
      );
    });
  }

  test("a session that is resumed in time does not expire under its client", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const options = { clientId: ns, persistent: true, properties: { sessionExpiryInterval: 3 } };
    const first = await connect(e1, options);
    await first.subscribe(ns);
    await first.disconnect();
    const second = await connect(e2, options);

    // The marker is another session, which ends later than the first would have.
    const marker = await connect(e1, { properties: { sessionExpiryInterval: 4 } });
    await marker.subscribe(`${ns}/marker`);
    await marker.disconnect();
    await untilUnrouted(await connect(e1), `${ns}/marker`);

    await (await connect(e1)).publish(ns, "still here");
    expect((await second.receive()).text).toBe("still here");
  });

  test("subscription options and ids outlive the connection", async ({ connect, e1, e2, ns }) => {
    const first = await connect(e1, { clientId: ns, persistent: true });
    await first.subscribe(`${ns}/#`, { qos: 1, id: 7, noLocal: true, retainAsPublished: true });
    await first.subscribe(`${ns}/both`, { qos: 2, id: 8 });
    await first.disconnect();
    const publisher = await connect(e1);
    await publisher.publish(`${ns}/one`, "a", { qos: 2, retain: true });
    await publisher.publish(`${ns}/both`, "b", { qos: 2 });

    const second = await connect(e2, { clientId: ns, persistent: true });
    await second.publish(`${ns}/one`, "its own");
    await publisher.publish(`${ns}/one`, END);

    const messages = await second.receiveUntil(END);
    expect(messages).toMatchObject([
      { text: "a", qos: 1, retain: true },
      { text: "b", qos: 2 },
    ]);
    expect(messages.map(subscriptionIds)).toEqual([[7], [7, 8]]);
  });

  test("[MQTT5-3.3.4-9] resending respects a smaller Receive Maximum", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const options = { clientId: ns, persistent: true, manualAcks: true };
    const first = await connect(e1, options);
    await first.subscribe(ns);
    await (await connect(e2)).publishAll(ns, numbered(10));
    const taken = await first.receiveMany(10);
    first.drop();

    const second = await connect(e2, { ...options, properties: { receiveMaximum: 1 } });

    for (const { text, messageId } of taken) {
      const message = await second.receive();
      await second.ping();
      expect([message, ...second.messages]).toMatchObject([{ text, messageId }]);
      second.acknowledge(message);
    }
  });
});
