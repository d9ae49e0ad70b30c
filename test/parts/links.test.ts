import { Writable } from "node:stream";
import { expect, inject, onTestFinished, test } from "vitest";
import { runMember, type Member } from "@dunlin/cluster";
import { createMessage } from "@dunlin/protocol";
import { natsConnector } from "@dunlin/nats";
import { systemRuntime } from "@dunlin/runtime";
import { createLogger } from "@dunlin/telemetry";
import { natsUrl, startNats, type Nats } from "../support/nats.ts";
import { until } from "../support/until.ts";

const messageOn = (topic: string) =>
  createMessage({ topic, payload: "", qos: 1, retain: false }, 0);

function fail(): never {
  throw new Error("a bug");
}

/** A member whose handler throws on the topic "bad". `joins` has an entry for each id that it had. */
async function startMember(nats: Nats) {
  const joins: Member[] = [];
  const handled: string[] = [];
  const errors: string[] = [];
  const output = new Writable({
    write: (line, _, done) => (errors.push(String(line)), done()),
  });
  const log = createLogger({ level: "error", format: "json", output });
  const connect = natsConnector(
    { natsUrls: [natsUrl(nats)], natsToken: undefined, storeReplicas: 1, storePartitions: 1 },
    3000,
  );
  const options = { ...systemRuntime(log), connect, leaseMs: 3000, release: "test" };
  const service = runMember("edge", options, (member) => {
    joins.push(member);
    member.mesh.takeTraffic({
      onPublish: (_, { topic }) => void (topic === "bad" ? fail() : handled.push(topic)),
    });
    return { isReady: () => true, metrics: () => [], windDownMs: () => 0, async windDown() {} };
  });
  onTestFinished(() => service.stop());
  await service.ready;
  return { joins, handled, errors, first: joins[0]! };
}

async function startPair() {
  const nats = await startNats(inject("natsSource"));
  onTestFinished(() => nats.close());
  const [sender, receiver] = [await startMember(nats), await startMember(nats)];
  const link = await until("a link", () => sender.first.mesh.link(receiver.first.id));
  return { sender, receiver, link };
}

test("P2 a batch whose handler throws is not acknowledged, nor handled twice", async () => {
  const { sender, receiver, link } = await startPair();
  const releases: string[] = [];
  const release = () => void releases.push(link.isClosed ? "peer left" : "acknowledged");

  for (const topic of ["before", "bad", "after"]) link.publish("t", messageOn(topic), { release });

  await until("the receipts", () => releases.length === 3);
  expect(releases).toEqual(Array(3).fill("peer left"));
  const next = await until("a new link", () => sender.first.mesh.link(receiver.joins[1]?.id ?? ""));
  next.publish("t", messageOn("later"), undefined);
  await next.received();
  expect(receiver.handled).toEqual(["before", "later"]);
  expect(receiver.errors).toEqual([expect.stringContaining("a bug")]);
  expect([sender.joins.length, receiver.joins.length]).toEqual([1, 2]);
});

test.for(["a receipt", "an outcome"])(
  "a member rejoins, rather than leave others waiting, when %s throws",
  async (callback) => {
    const { sender, receiver, link } = await startPair();

    if (callback === "a receipt") link.publish("t", messageOn("good"), { release: fail });
    else {
      receiver.first.scope.end(); // so that the outcome comes as the link closes
      link.assign(1, messageOn("good"), fail);
    }

    await until("the sender to rejoin", () => sender.joins.length === 2);
    expect(sender.errors).toEqual([expect.stringContaining("a bug")]);
  },
);

test("a call with bad arguments fails by itself, and never reaches its handler", async () => {
  const { sender, receiver, link } = await startPair();
  const asked: unknown[] = [];
  receiver.first.mesh.serve({ holdsGroup: (group) => asked.push(group) > 0 });
  const call = (group: unknown) =>
    sender.first.mesh.call(receiver.first.id, "holdsGroup", group as string);

  await expect(call(7)).rejects.toThrow(/holdsGroup failed: .*request: .*expected string/);
  expect(await new Promise((resolve) => link.call(7, resolve))).toHaveProperty("failure");

  expect(await call("jobs")).toBe(true);
  expect([asked, receiver.joins.length]).toEqual([["jobs"], 1]);
});
