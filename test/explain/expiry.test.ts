// Wherever a message waits, it is not counted once it has expired.
import { expect } from "vitest";
import { call } from "../operations/admin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered, padded } from "../support/messages.ts";
import { startTrace } from "./trace.ts";

const test = sharingCluster();
const SHORT = { properties: { messageExpiryInterval: 2 } };

test("behind a connected client that does not acknowledge, or among a group's passed over", async ({
  e1,
  e2,
  connect,
  ns,
}) => {
  const stuck = { manualAcks: true, properties: { receiveMaximum: 1 } };
  await (await connect(e1, { ...stuck, clientId: "kept", persistent: true })).subscribe(ns);
  await (await connect(e1, { ...stuck, clientId: "clean" })).subscribe(ns);
  const small = await connect(e1, { persistent: true, properties: { maximumPacketSize: 100 } });
  await small.subscribe(`$share/crew/${ns}`);
  const publisher = await connect(e2);
  await publisher.publish(ns, "takes the window");
  await publisher.publishAll(ns, padded(numbered(50), 200), SHORT);

  const expired = [{ reason: "expired", count: 50 }];
  const show = (clientId: string) => () => call(e2, "showClient", { clientId });
  await expect.poll(show("kept")).toMatchObject({ inbox: { messages: 1 }, drops: expired });
  await expect
    .poll(show("clean"))
    .toMatchObject({ connection: { queuedBytes: 0 }, drops: expired });
  await expect
    .poll(() => call(e2, "listGroups", {}))
    .toMatchObject({ items: [{ backlog: { messages: 0 }, drops: expired }] });
});

test("a trace shows a message expire in an offline session's inbox", async ({
  e1,
  e2,
  connect,
  ns,
}) => {
  const sleeper = await connect(e1, { clientId: "sleeper", persistent: true });
  await sleeper.subscribe(ns);
  await sleeper.disconnect();
  const trace = await startTrace(e2, { filter: ns });
  await (await connect(e1)).publish(ns, "", SHORT);
  await trace.readUntil(() => trace.recipients().sleeper?.[1] === "expired");
  expect(trace.named("deliver")).toMatchObject([{ parentSpanId: trace.named("store")[0]!.spanId }]);
});
