import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, expect, inject } from "vitest";
import { ANY_PORTS, BUNDLE } from "../cli/command.ts";
import { Child } from "../support/child.ts";
import { test } from "../support/fixtures.ts";
import { numbered, texts } from "../support/messages.ts";
import { natsUrl, startNats, type Nats } from "../support/nats.ts";
import type { Endpoint } from "../support/transport.ts";
import { until } from "../support/until.ts";
import { startCollector, type ReceivedSpan } from "./collector.ts";

const SECRET = "not-for-the-collector";
const PARENT_ID = "00f067aa0ba902b7";

const collector = await startCollector();
const children: Child[] = [];
let nats: Nats;
/** The first speaks protobuf and the second JSON. The third hides names, and samples everything. */
let e1: Endpoint, e2: Endpoint, e3: Endpoint;

async function launch(role: string, otel: object, ...flags: string[]): Promise<Endpoint> {
  const args = [
    BUNDLE,
    role,
    `--nats-url=${natsUrl(nats)}`,
    `--admin-token=${SECRET}`,
    ...ANY_PORTS,
    ...flags,
  ];
  const env = {
    PATH: process.env.PATH,
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_BSP_SCHEDULE_DELAY: "20",
    OTEL_TRACES_SAMPLER_ARG: "0",
    ...otel,
  };
  const child = new Child(role, process.execPath, args, env);
  children.push(child);
  return { port: Number((await child.logged({ msg: "ready" })).fields.port) };
}

beforeAll(async () => {
  nats = await startNats(inject("natsSource"));
  [e1, e2, e3] = await Promise.all([
    launch("edge", {}, "--trace-deliveries-max=3"),
    launch("edge", { OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" }),
    launch(
      "edge",
      { OTEL_TRACES_SAMPLER: "always_on" },
      "--trace-hide-names",
      "--trace-rate-max=100000",
    ),
    launch("matcher", {}),
  ]);
});

afterAll(async () => {
  const errors = children.flatMap((child) => child.linesLike({ level: "error" }));
  await Promise.all(children.map((child) => child.kill()));
  collector.close();
  await nats.close();
  expect(errors).toEqual([]);
});

function newTrace(flags = "01") {
  const traceId = randomBytes(16).toString("hex");
  const properties = { userProperties: { traceparent: `00-${traceId}-${PARENT_ID}-${flags}` } };
  const spans = () => collector.spans.filter((span) => span.traceId === traceId);
  /** Each span as its path from the publisher's own span. One that is cut off starts with "?". */
  const paths = () => {
    const pathOf = (span: ReceivedSpan | undefined): string => {
      if (span === undefined) return "?";
      if (span.parentSpanId === PARENT_ID) return span.name;
      const clientId = span.attributes["messaging.client.id"];
      const parent = spans().find(({ spanId }) => spanId === span.parentSpanId);
      return `${pathOf(parent)} > ${span.name}${clientId ? ` ${clientId}` : ""}`;
    };
    return spans().map(pathOf).sort();
  };
  return { properties, spans, paths };
}

test("one message is one tree across processes, in protobuf and JSON", async ({ connect, ns }) => {
  const topic = `${ns}/a`;
  // It leaves first. If its route changed during the lookup, the lookup would rightly be repeated.
  const away = await connect(e2, { clientId: "away", persistent: true });
  await away.subscribe(topic);
  await away.disconnect();
  const far = await connect(e2, { clientId: "far", manualAcks: true });
  await far.subscribe(`${ns}/+`);
  await (
    await connect(e1, { clientId: "small", properties: { maximumPacketSize: 100 } })
  ).subscribe(topic);
  await (await connect(e1, { clientId: "worker" })).subscribe(`$share/crew/${topic}`);

  const { properties, spans, paths } = newTrace();
  await (await connect(e1)).publish(topic, SECRET.repeat(9), { retain: true, properties });
  const received = await far.receive();
  expect(received.properties?.userProperties).toEqual(properties.userProperties);
  const early = [
    "publish",
    "publish > deliver small",
    "publish > forward",
    "publish > lookup",
    "publish > lookup > match",
    "publish > retain",
    "publish > store",
    "publish > store > dispatch worker",
    "publish > store > dispatch worker > deliver worker",
    "publish > store away",
  ];
  await expect.poll(paths).toEqual(early);

  far.acknowledge(received);
  await connect(e2, { clientId: "away", persistent: true });
  await expect
    .poll(paths)
    .toEqual(
      [...early, "publish > forward > deliver far", "publish > store away > deliver away"].sort(),
    );
  const to = (clientId: string) =>
    spans().find(({ attributes }) => attributes["messaging.client.id"] === clientId)!;
  expect(to("far")).toMatchObject({
    format: "json",
    isError: false,
    attributes: {
      "messaging.system": "mqtt",
      "messaging.destination.subscription.name": `${ns}/+`,
    },
  });
  expect(to("far").durationMs).toBeGreaterThan(0);
  expect(to("small")).toMatchObject({
    format: "protobuf",
    isError: true,
    attributes: { "error.type": "too_large" },
  });
  expect(
    collector.requests.filter(({ path, body }) => path !== "/v1/traces" || body.includes(SECRET)),
  ).toEqual([]);
});

test("past the cap one span stands for the rest, and an unsampled parent is followed", async ({
  connect,
  ns,
}) => {
  await Promise.all(numbered(5).map(async () => (await connect(e1)).subscribe(ns)));
  const publisher = await connect(e1);
  const [unsampled, sampled] = [newTrace("00"), newTrace()];
  for (const { properties } of [unsampled, sampled])
    await publisher.publish(ns, "", { properties });
  const deliveries = () =>
    sampled
      .spans()
      .map(({ name }) => name)
      .filter((name) => name.startsWith("deliver"))
      .sort();
  await expect.poll(deliveries).toEqual(["deliver", "deliver", "deliver", "deliver remaining"]);
  expect(unsampled.spans()).toEqual([]);
});

test("MQTT 3.1.1 is sampled by the ratio, and names can be hidden", async ({ connect, ns }) => {
  const client = await connect(e3, { clientId: ns, version: 4, persistent: true });
  await client.subscribe(ns);
  const before = collector.spans.length;
  await client.publish(ns, "");
  const roots = () =>
    collector.spans.slice(before).filter(({ parentSpanId }) => parentSpanId === "");
  await expect.poll(roots).toMatchObject([{ name: "publish" }]);
  const { traceId } = roots()[0]!;
  await expect
    .poll(() => collector.spans.some((each) => each.traceId === traceId && each.name === "deliver"))
    .toBe(true);
  expect(collector.requests.filter(({ body }) => body.includes(ns))).toEqual([]);
});

test("a collector that hangs or is gone costs no message, and spans do not pile up", async ({
  connect,
  ns,
}) => {
  const [publisher, subscriber] = [await connect(e3), await connect(e3)];
  await subscriber.subscribe(ns);
  const flows = async (count: number) => {
    await publisher.publishAll(ns, numbered(count));
    expect(texts(await subscriber.receiveMany(count))).toEqual(numbered(count));
  };
  const before = collector.spans.length;
  collector.stall();
  await flows(3000); // three spans each

  collector.resume();
  // Spans leave in order, so once a later one has come, so has all that was kept.
  const last = newTrace();
  await until("a later span", async () => {
    await publisher.publish(`${ns}/last`, "", { properties: last.properties });
    return last.paths().includes("publish");
  });
  const kept = collector.spans.slice(before).length - last.spans().length;
  expect(kept).toBeGreaterThan(2048);
  expect(kept).toBeLessThan(4096);

  collector.close();
  await flows(500);
});
