import { describe, expect } from "vitest";
import { as } from "../access/helpers.ts";
import { call, openStream, startCommand } from "../operations/admin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { idIn, PARTITIONS } from "../support/partitions.ts";
import { until } from "../support/until.ts";
import { usersWith } from "./policies.ts";
import { of, startTrace } from "./trace.ts";

const { flags } = await usersWith({ free: [], blind: [{ action: "Receive", resource: "*" }] });
const free = as("free");
const SMALL = { maximumPacketSize: 100 };
const LARGE = "x".repeat(200);

describe("with rules, and a cap of five deliveries", () => {
  const limits = { "trace-deliveries-max": 5, "max-inbox-bytes": "1KiB" };
  const test = sharingCluster({ flags: { ...flags, ...limits } });

  test("each recipient is under its own edge, with its state", async ({ e1, e2, connect, ns }) => {
    const join = async (clientId: string, options: object = {}) => {
      const client = await connect(e2, { ...free, clientId, ...options });
      await client.subscribe(`${ns}/+`);
      return client;
    };
    const stalled = { manualAcks: true, properties: { receiveMaximum: 1 } };
    await join("queued", stalled);
    await join("behind", { ...stalled, persistent: true });
    const publisher = await connect(e1, free);
    await publisher.publish(`${ns}/first`, "");
    const slow = await join("slow", { manualAcks: true, persistent: true });
    await join("denied", as("blind"));
    await join("kept-out", { ...as("blind"), persistent: true });
    await (await join("away", { persistent: true })).disconnect();
    await expect
      .poll(async () => (await call(e1, "showClient", { clientId: "away" })).state)
      .toBe("offline");
    const { edge: id } = (await call(e1, "showClient", { clientId: "slow" })).connection!;
    const far = (await call(e1, "status", {})).edges.find((edge) => edge.id === id)!.name;

    const trace = await startTrace(e1, { filter: `${ns}/traced` });
    await publisher.publish(`${ns}/traced`, "");
    await trace.readUntil(
      () =>
        Object.keys(trace.recipients()).length === 6 && trace.recipients().slow[0] === "deliver",
    );
    expect(trace.recipients()).toEqual({
      queued: ["deliver", "waiting", far],
      behind: ["store", "done", far],
      slow: ["deliver", "sent", far],
      denied: ["deliver", "not_authorized", far],
      "kept-out": ["store", "not_authorized", far],
      away: ["store", "done", undefined],
    });
    slow.acknowledge(await slow.receive());
    await trace.readUntil(() => trace.recipients().slow[1] === "done");
  });

  test.for(["clean", "persistent"])(
    "a drop past the cap is named, among 200 %s subscribers",
    async (kind, { e1, e2, connect, ns }) => {
      const join = async (clientId: string, properties = {}) => {
        const options = { ...free, clientId, persistent: kind === "persistent", properties };
        await (await connect(e2, options)).subscribe(ns);
      };
      await Promise.all(numbered(199).map((at) => join(`${ns}-${at}`)));
      await join(idIn(PARTITIONS - 1, "late"), SMALL);
      const trace = await startTrace(e1, { filter: ns });
      await (await connect(e1, free)).publish(ns, LARGE);
      await trace.readUntil(
        () => trace.named("deliver").length >= 6 && trace.named("deliver remaining").length > 0,
      );

      const [remaining] = trace.named("deliver remaining");
      expect(of(remaining!, "mqtt.count")).toBe(195);
      expect(trace.spans().filter(({ error }) => error)).toMatchObject([
        {
          error: "too_large",
          parentSpanId: remaining!.spanId,
          attributes: { "messaging.client.id": expect.stringMatching(/^late/) },
        },
      ]);
    },
  );

  test("a full inbox past the cap is named", async ({ e1, connect, ns }) => {
    const full = idIn(PARTITIONS - 1, "full");
    for (const clientId of [...numbered(8).map((at) => idIn(0, `${ns}-${at}-`)), full]) {
      const client = await connect(e1, { ...free, clientId, persistent: true });
      await client.subscribe([ns, clientId]);
      await client.disconnect();
    }
    await expect
      .poll(async () => (await call(e1, "showClient", { clientId: full })).state)
      .toBe("offline");
    const publisher = await connect(e1, free);
    await publisher.publish(full, "x".repeat(1024));
    const trace = await startTrace(e1, { filter: ns });
    await publisher.publish(ns, "");
    await trace.readUntil(() => full in trace.recipients());
    expect(trace.recipients()[full]).toEqual(["store", "inbox_full", undefined]);
  });

  test("subscribers that may not read a message are all accounted for", async ({
    e1,
    connect,
    ns,
  }) => {
    await Promise.all(numbered(20).map(async () => (await connect(e1, as("blind"))).subscribe(ns)));
    const trace = await startTrace(e1, { filter: ns });
    await (await connect(e1, free)).publish(ns, "");
    await trace.readUntil(() => trace.named("publish").length > 0);
    const denied = trace.spans().filter(({ error }) => error === "not_authorized");
    expect(denied.reduce((sum, span) => sum + Number(of(span, "mqtt.count") ?? 1), 0)).toBe(20);
  });

  test("a member that hands a message back has not dropped it", async ({ e1, connect, ns }) => {
    await (
      await connect(e1, { ...free, properties: SMALL, persistent: true })
    ).subscribe(`$share/crew/${ns}`);
    const trace = await startTrace(e1, { filter: ns });
    await (await connect(e1, free)).publish(ns, LARGE);
    await trace.readUntil(() => trace.named("deliver").length > 0);
    expect(trace.named("deliver")).toMatchObject([
      { error: "too_large", attributes: { "messaging.mqtt.requeued": true } },
    ]);
  });

  test("past the rate, the messages traced and left out add up", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const trace = await startTrace(e2, { filter: ns });
    await (await connect(e1, free)).publishAll(ns, numbered(500));
    await trace.readUntil(() => trace.named("publish").length + trace.skippedCount >= 500);
    expect(trace.named("publish").length + trace.skippedCount).toBe(500);
    expect(trace.skippedCount).toBeGreaterThan(0);
  });

  test("a watch is no subscriber, on the publisher's edge or another", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const watches = [
      await openStream(e1, "watch", { filter: ns }),
      await openStream(e2, "watch", { filter: ns }),
    ];
    const trace = await startTrace(e1, { filter: ns });
    expect(await (await connect(e1, free)).publish(ns, "alone")).toBe(0x10);
    for (const watch of watches)
      expect(await watch.next()).toMatchObject({ message: { payload: "alone" } });
    await trace.readUntil(() => trace.named("publish").some(({ state }) => !state));
    expect(trace.named("deliver")).toEqual([]);
    const messages = [{ topic: ns, payload: "" }];
    expect(await call(e2, "publish", { messages })).toEqual({ outcomes: ["no_subscribers"] });
    expect((await call(e2, "explain", { topic: ns })).recipientCount).toBe(0);
  });

  test("a message that waits for a frozen edge is shown meanwhile", async ({
    e1,
    e2,
    connect,
    ns,
    defer,
  }) => {
    await (await connect(e2, free)).subscribe(ns);
    const publisher = await connect(e1, { ...free, clientId: "sensor" });
    const job = startCommand(
      e1,
      "trace",
      "--topic",
      ns,
      "--count=1",
      `--admin-token=${e1.ownToken}`,
    );
    await until("tracing to begin", () => job.stderr.includes("Tracing"));
    e2.freeze();
    defer(() => e2.thaw());
    const published = publisher.publish(ns, "");
    await job.printed(/publish \S+ from sensor .* … waiting/);
    e2.thaw();
    await published;
    expect(await job.ended()).toBe(0);
  });
});
