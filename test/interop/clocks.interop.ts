// What operators are told when the processes' clocks differ, which libfaketime brings about.
import { expect } from "vitest";
import { of, startTrace } from "../explain/trace.ts";
import { call } from "../operations/admin.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { test } from "../support/fixtures.ts";

const HOUR_MS = 3_600_000;
/** A session ends by the time of day, so these must outlast the differences. */
const FOR_A_DAY = { persistent: true, properties: { sessionExpiryInterval: 86_400 } };

/** The dynamic linker fills in `$LIB`. */
const shifted = (offset: string) => ({
  env: {
    LD_PRELOAD: "/usr/$LIB/faketime/libfaketimeMT.so.1",
    FAKETIME: offset,
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
  },
});

test("with clocks hours apart, a trace has one time line and the last disconnect is the last", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1, matchers: 1 });
  const [right] = cluster.edges as [Dunlin];
  const [ahead, behind] = await Promise.all([
    cluster.addEdge(shifted("+2h")),
    cluster.addEdge(shifted("-3h")),
  ]);
  const hoursOff = async (edge: Dunlin) =>
    Math.round(((await call(edge, "status", {})).atMs - Date.now()) / HOUR_MS);
  expect(await Promise.all([ahead, behind].map(hoursOff))).toEqual([2, -3]);

  await (await connect(behind, { clientId: "live" })).subscribe("plant/#");
  await (await connect(right, { clientId: "kept", persistent: true })).subscribe("plant/#");
  const trace = await startTrace(right, { filter: "plant/#" });
  const sinceMs = Date.now();
  await (await connect(ahead)).publish("plant/7", "");
  const isOver = () =>
    trace.named("deliver").length === 2 && trace.spans().every(({ state }) => !state);
  await trace.readUntil(isOver);
  expect(new Set(trace.spans().map((span) => of(span, "mqtt.process"))).size).toBeGreaterThan(2);
  // Each offset is known to within a round trip, and a whole test is far longer than that.
  const marginMs = Date.now() - sinceMs;
  for (const { name, startMs, endMs } of trace.spans()) {
    expect(startMs, name).toBeGreaterThan(sinceMs - marginMs);
    expect(endMs, name).toBeLessThan(Date.now() + marginMs);
  }

  // The matcher's clock is three hours past this message's expiry, and must not remove it.
  const sleeper = await connect(behind, { clientId: "sleeper", ...FOR_A_DAY });
  await sleeper.subscribe("later");
  await sleeper.disconnect();
  const publisher = await connect(behind);
  for (const messageExpiryInterval of [1, 600])
    await publisher.publish("later", "", { properties: { messageExpiryInterval } });
  await expect
    .poll(() => call(right, "showClient", { clientId: "sleeper" }))
    .toMatchObject({ inbox: { messages: 1 }, drops: [{ reason: "expired", count: 1 }] });

  const lastOf = async (clientId: string) => {
    const { state, lastDisconnect } = await call(right, "showClient", { clientId });
    return [state, lastDisconnect?.reason];
  };
  for (const [persistent, state] of [
    [true, "offline"],
    [false, "gone"],
  ] as const) {
    const options = { clientId: `roamer-${state}`, ...(persistent && FOR_A_DAY) };
    await (await connect(ahead, options)).disconnect();
    (await connect(behind, options)).drop();
    await expect.poll(() => lastOf(options.clientId)).toEqual([state, "connection_lost"]);
  }
});
