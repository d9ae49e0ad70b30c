import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { ROOT, scratchFolder } from "../cli/command.ts";
import { allPages } from "../operations/admin.ts";
import { test } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { startMosquitto } from "../support/mosquitto.ts";

test("the manual's recipe brings all of Mosquitto's retained topics", async ({
  startCluster,
  connect,
  defer,
}) => {
  const page = readFileSync(join(ROOT, "docs/from-mosquitto.md"), "utf8");
  const recipe = /^## Retained messages$.*?^```conf\n(.*?)^```/ms.exec(page)![1]!;
  const edge = (await startCluster({ edges: 1 })).edges[0]!;
  const persistence = `persistence true\npersistence_location ${scratchFolder()}/\n`;
  const before = await startMosquitto(persistence);
  defer(before.close);
  const publisher = await connect(before);
  const messages = numbered(3002).map((payload, at) => ({
    topic: `site/${payload.padStart(4, "0")}`,
    payload,
    qos: (at % 3) as 0 | 1 | 2,
  }));
  for (const { topic, payload, qos } of messages) {
    await publisher.publish(topic, payload, { qos, retain: true });
  }
  await publisher.ping();
  await before.process.stop();

  const after = await startMosquitto(persistence + recipe.replace(":1883", `:${edge.port}`));
  defer(after.close);

  const arrived = async () => (await allPages(edge, "listRetained", { limit: 1000 })).flat();
  await expect.poll(async () => (await arrived()).length, { interval: 500 }).toBe(3002);
  expect(await arrived()).toMatchObject(messages);
});
