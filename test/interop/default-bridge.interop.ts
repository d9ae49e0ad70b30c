import { hostname } from "node:os";
import { expect } from "vitest";
import { Mount } from "../access/mount.ts";
import { test as base } from "../support/fixtures.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { startMosquitto } from "../support/mosquitto.ts";
import { LOOPBACK } from "../support/ports.ts";
import type { Endpoint } from "../support/transport.ts";

/** The client id that Mosquitto makes up for the connection named below. */
const BRIDGE_ID = `${hostname()}.site`;
const STATE = `$SYS/broker/connection/${BRIDGE_ID}/state`;

const rules = new Mount({ acl: "topic site/#\ntopic deny site/secret\n" });

const test = base.extend<{
  /** A Mosquitto whose bridge has only the three lines that it needs. */
  startBridge: (edge: Endpoint) => ReturnType<typeof startMosquitto>;
}>({
  startBridge: ({ defer }, use) =>
    use(async ({ port }) => {
      const bridge = `connection site\naddress ${LOOPBACK}:${port}\ntopic site/# out 1`;
      const mosquitto = await startMosquitto(`log_type all\n${bridge}`);
      defer(mosquitto.close);
      await mosquitto.process.logged(/Received UNSUBACK/);
      return mosquitto;
    }),
});

test("a bridge with default settings carries messages and reports its state", async ({
  startCluster,
  startBridge,
  connect,
}) => {
  const { edges } = await startCluster();
  const ours = await connect(edges[1]!);
  await ours.subscribe(["site/#", STATE]);

  const mosquitto = await startBridge(edges[0]!);
  expect(await ours.receive()).toMatchObject({ topic: STATE, text: "1" });
  await (await connect(mosquitto)).publishAll("site/a", [...numbered(100), END]);
  expect(texts(await ours.receiveUntil(END))).toEqual(numbered(100));

  await mosquitto.process.kill();
  expect(await ours.receive()).toMatchObject({ topic: STATE, text: "0" });
  const late = await connect(edges[0]!);
  await late.subscribe(STATE);
  expect(await late.receive()).toMatchObject({ text: "0", retain: true });
});

test("a bridge goes on past a forbidden topic, and a forbidden state topic", async ({
  startCluster,
  startBridge,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1, flags: { "acl-file": rules.path("acl") } });
  const edge = cluster.edges[0]!;
  const ours = await connect(edge);
  await ours.subscribe("site/ok");
  const mosquitto = await startBridge(edge);

  const topicOf = (index: number) => (index === 0 ? "site/secret" : "site/ok");
  await (await connect(mosquitto)).publishAll(topicOf, numbered(9));

  expect(texts(await ours.receiveMany(8))).toEqual(numbered(8, 1));
  await edge.logged({ msg: "a will is void", clientId: BRIDGE_ID, topic: STATE });
  const denial = await edge.logged({ clientId: BRIDGE_ID, topic: "site/secret" });
  expect(denial.fields.rule).toMatch(/topic deny site\/secret/);
  expect(mosquitto.process.linesLike(/Received CONNACK/)).toHaveLength(1);
});
