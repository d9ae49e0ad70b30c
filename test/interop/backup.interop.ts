import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { launch, refusal, ROOT, scratchFolder, startBroker } from "../cli/command.ts";
import { NatsCluster } from "../faults/nats-cluster.ts";
import { succeed } from "../operations/admin.ts";
import { test } from "../support/fixtures.ts";
import { natsBinary } from "../support/nats-source.ts";
import { natsUrl } from "../support/nats.ts";

test("a data folder moves to a replicated NATS and back, with an inbox that was read to its end", async ({
  connect,
  defer,
}) => {
  const [data, backup] = [scratchFolder(), scratchFolder()];
  const session = { clientId: "device", persistent: true };
  const broker = await startBroker({ "data-dir": data });
  const device = await connect(broker, session);
  await device.subscribe("news");
  await device.publish("news", "before");
  await device.receive();
  await device.publish("state", "kept", { retain: true });
  await device.disconnect();
  await broker.stop();
  await succeed("backup", backup, `--data-dir=${data}`);

  const nats = new NatsCluster();
  defer(() => nats.close());
  const binary = await natsBinary("2.15");
  await nats.start(binary, false);
  const urls = [...nats.servers.values()].map(natsUrl).join();
  await succeed("restore", backup, `--nats-url=${urls}`, "--store-partitions=6");
  const moved = await launch("start", { "nats-url": urls }).ready();
  await nats.whole();

  await (await connect(moved)).publish("news", "after");
  const resumed = await connect(moved, session);
  expect((await resumed.receive()).text).toBe("after");
  await resumed.subscribe("state");
  expect((await resumed.receive()).text).toBe("kept");

  const second = scratchFolder();
  await succeed("backup", second, `--nats-url=${urls}`);
  await moved.stop();
  const back = scratchFolder();
  await succeed("restore", second, `--data-dir=${back}`, "--store-partitions=1");
  const returned = await startBroker({ "data-dir": back });
  await (await connect(returned)).publish("news", "last");
  await (await connect(returned, session)).receiveUntil("last");

  const old = scratchFolder();
  cpSync(join(ROOT, "test/fixtures/backup-0.1"), old, { recursive: true });
  const manifest = join(old, "backup.json");
  writeFileSync(
    manifest,
    JSON.stringify({ ...JSON.parse(readFileSync(manifest, "utf8")), natsVersion: "9.1.4" }),
  );
  expect(await refusal("restore", old, `--data-dir=${scratchFolder()}`)).toMatch(
    /needs NATS 9.1 or newer/,
  );
});
