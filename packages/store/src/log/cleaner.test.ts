import { expect, test } from "vitest";
import { messageOf, subscriptionOf } from "../owner/edge.testing.ts";
import { startRig, type Rig } from "../owner/rig.testing.ts";
import { MANIFEST_KEY } from "./record.ts";

const KIB = 1024;
const options = { qos: 1, flag: false, subscriptionIds: [] } as const;

async function expectRest(rig: Rig) {
  rig.room.isPressed = () => true;
  const press = () => rig.result(rig.partition.cleaner.tidy());
  await rig.clock.advance(10_000);
  await press();
  const { lastRevision } = rig.log;
  for (let count = 0; count < 5; count++) {
    await rig.clock.advance(10_000);
    await press();
  }
  expect(rig.log.lastRevision).toBe(lastRevision);
}

test("beside a sleeper, the log stays within three times what is live, and copies less than passes", async () => {
  const rig = await startRig();
  const { edge, log } = rig;
  const [sleeper, busy] = [await rig.addSession("sleeper"), await rig.addSession("busy")];
  edge.attach(busy);
  const texts: string[] = [];

  for (let round = 0; round < 200; round++) {
    texts.push(`${round}`.padEnd(2 * KIB));
    edge.append(texts.at(-1)!, [sleeper]);
    await rig.answer(edge.append("x".repeat(20 * KIB), [busy]));
    edge.finish(busy, round);
    await rig.clock.advance(6000);
    expect(log.bytes).toBeLessThan(3 * texts.length * 2 * KIB + 40 * KIB);
  }

  expect(rig.partition.cleaner.copiedBytes).toBeLessThan(200 * 20 * KIB);
  await expectRest(rig);
  await rig.replaceOwner();
  expect(await rig.read(sleeper)).toEqual(texts);
});

test("a broadcast is copied forward once, and goes with its last recipient", async () => {
  const rig = await startRig();
  const inboxes = [];
  for (const key of "abcde") inboxes.push(await rig.addSession(key));
  rig.edge.append("x".repeat(100 * KIB), inboxes);
  await rig.answer(rig.edge.append("x".repeat(300 * KIB), [inboxes[0]!]));
  rig.edge.finish(inboxes[0]!, 1);

  await rig.clock.advance(10_000);
  expect(rig.log.bytes / KIB).toBeCloseTo(102, -1);

  for (const inbox of inboxes) rig.edge.finish(inbox, 0);
  await rig.clock.advance(10_000);
  expect(rig.log.bytes).toBeLessThan(5 * KIB);
});

test.for([
  ["many tiny messages", false],
  ["many QoS 2 origins", true],
] as const)("it comes to rest, even when pressed, with %s", async ([, hasOrigins]) => {
  const rig = await startRig();
  const inbox = await rig.addSession("lamp");
  const [message, numbers] = [messageOf(""), Array.from({ length: 20_000 }, (_, at) => at)];

  await rig.answer(
    rig.edge.send((to) => {
      for (const number of numbers) {
        to.append(message, 0, hasOrigins ? { series: "s", number, floor: 0 } : undefined, 0, [
          { inbox, options },
        ]);
        if (hasOrigins) to.finish(inbox, number);
      }
    }),
  );

  await expectRest(rig);
});

test("it comes to rest with unannounced routes, which no estimate counts", async () => {
  const rig = await startRig();
  const inbox = await rig.addSession("lamp");

  for (let count = 0; count < 1000; count++) {
    const text = `filter/${count}`;
    for (const record of [subscriptionOf(text), null])
      rig.edge.command({ name: "saveSubscription", inbox, text, record });
  }

  await expectRest(rig);
});

test("a growing backlog gets snapshots, so that a load reads little of it, and is not copied", async () => {
  const rig = await startRig();
  const inbox = await rig.addSession("lamp");

  for (let count = 0; count < 40; count++)
    await rig.answer(rig.edge.append("x".repeat(512 * KIB), [inbox]));
  await rig.clock.advance(10_000);

  expect(rig.log.entries.filter(({ key }) => key === MANIFEST_KEY)).toHaveLength(1);
  expect(rig.partition.cleaner.copiedBytes).toBe(0);
  await rig.replaceOwner();
  expect(rig.partition.journal.tailBytes).toBeLessThan(5 * KIB * KIB);
  expect(rig.partition.state.table.count).toBe(40);
});

test("cleaning adds under a third to what sensors write as they come and go", async () => {
  const rig = await startRig();
  const keys = Array.from({ length: 200 }, (_, at) => `sensor-${at}`);
  for (const key of keys) await rig.addSession(key);
  const { journal, state } = rig.partition;
  const before = journal.producedBytes;
  let ownBytes = 0;

  for (let at = 0; at < 2000; at++) {
    const key = keys[at % keys.length]!;
    const { revision, record } = state.sessions.get(key)!;
    const sent = rig.edge.command({ name: "saveSession", key, revision, record });
    await rig.answer(sent);
    ownBytes ||= journal.producedBytes - before;
    await rig.clock.advance(200);
  }

  expect(rig.log.bytes).toBeLessThan(1500 * ownBytes);
  expect((journal.producedBytes - before) / 2000).toBeLessThan((ownBytes * 4) / 3);
});
