// A real disk fills: a small tmpfs, which takes root to mount.
import { spawnSync } from "node:child_process";
import { appendFileSync, mkdtempSync, rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished } from "vitest";
import { launch } from "../cli/command.ts";
import { call } from "../operations/admin.ts";
import { Client } from "../support/client.ts";
import type { Dunlin, Flags } from "../support/dunlin.ts";
import { test, type Connect } from "../support/fixtures.ts";
import { natsBinary } from "../support/nats-source.ts";
import { natsUrl, startNats } from "../support/nats.ts";

const [SERVER_UNAVAILABLE, QUOTA_EXCEEDED] = [0x88, 0x97];
const SLEEPER = { clientId: "sleeper", persistent: true };
const PAYLOAD_BYTES = 20_000;

/** Undefined if we may not mount one. */
function mountDisk() {
  const folder = mkdtempSync(join(tmpdir(), "dunlin-disk-"));
  const { status } = spawnSync("mount", ["-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]);
  onTestFinished(() => {
    spawnSync("umount", ["--lazy", folder]);
    rmSync(folder, { recursive: true });
  });
  if (status !== 0) return undefined;
  const filler = join(folder, "filler");
  return {
    folder,
    fill() {
      try {
        appendFileSync(filler, Buffer.alloc((statfsSync(folder).bavail + 1) * 4096));
      } catch (error) {
        expect(error).toMatchObject({ code: "ENOSPC" });
      }
    },
    free: () => rmSync(filler),
  };
}

async function metric(broker: Dunlin, name: string): Promise<number> {
  return Number(new RegExp(`^dunlin_${name} (.*)$`, "m").exec(await broker.text("/metrics"))?.[1]);
}

/** Publishes for the sleeper, and remembers what was acknowledged. */
class Sender {
  readonly acknowledged: string[] = [];
  private count = 0;

  async send(publisher: Client, bytes = PAYLOAD_BYTES): Promise<boolean> {
    const name = `${++this.count}`;
    const reason = await publisher.publish("stored", name.padEnd(bytes));
    if (reason === 0) this.acknowledged.push(name);
    else expect(reason).toBe(QUOTA_EXCEEDED);
    return reason === 0;
  }

  /** All of it and nothing else, in order. */
  async expectDelivered(sleeper: Client): Promise<void> {
    const received = await sleeper.receiveMany(this.acknowledged.length);
    expect(received.map(({ text }) => text.trim())).toEqual(this.acknowledged.splice(0));
    await sleeper.ping();
  }
}

async function leaveBacklog(broker: Dunlin, connect: Connect) {
  const sleeper = await connect(broker, SLEEPER);
  await sleeper.subscribe("stored");
  await sleeper.disconnect();
  const [publisher, sender] = [await connect(broker), new Sender()];
  for (let count = 0; count < 50; count++) expect(await sender.send(publisher)).toBe(true);
  return { publisher, sender };
}

async function expectLiveService(broker: Dunlin, connect: Connect): Promise<void> {
  const [subscriber, publisher] = [await connect(broker), await connect(broker)];
  expect(await subscriber.subscribe("live")).toEqual([1]);
  expect(await publisher.publish("live", "still here")).toBe(0);
  expect((await subscriber.receive()).text).toBe("still here");
  await Promise.all([subscriber.disconnect(), publisher.disconnect()]);
}

/** An operator can act on a full disk. Gives a check that the act is recorded once there is room. */
async function changeSomething(broker: Dunlin): Promise<() => Promise<void>> {
  await call(broker, "rebalance", { countMax: 0 });
  await broker.logged({ msg: "audit" });
  const list = () => call(broker, "listAudit", {}).catch(() => undefined);
  return () => expect.poll(list).toMatchObject({ items: [{ action: "rebalance" }] });
}

async function expectHealed(broker: Dunlin, sender: Sender, publisher: Client): Promise<void> {
  await broker.until("room", () => sender.send(publisher));
  await broker.until("no problems", async () => (await broker.text("/readyz")) === "ready\n");
  expect(await metric(broker, "disk_full")).toBe(0);
}

describe.for(["2.10.27", "2.15"])("on nats-server %s", (version) => {
  async function startEmbedded(folder: string, flags: Flags = {}): Promise<Dunlin> {
    const binary = await natsBinary(version);
    const broker = launch("start", {
      "data-dir": join(folder, "data"),
      "nats-server": binary,
      ...flags,
    });
    await broker.logged({ msg: "Dunlin is running" });
    return broker.ready();
  }

  test("an embedded store outlasts a writer that takes every free byte", async ({
    connect,
    skip,
  }) => {
    const disk = mountDisk() ?? skip("no tmpfs can be mounted");
    const broker = await startEmbedded(disk.folder);
    const { publisher, sender } = await leaveBacklog(broker, connect);

    const filling = setInterval(disk.fill, 5);
    onTestFinished(() => clearInterval(filling));
    disk.fill();
    await broker.until("a refusal", async () => !(await sender.send(publisher)));

    await broker.logged(/disk is full/);
    await expect.poll(() => broker.text("/healthz"), { timeout: 10_000 }).toMatch(/disk|no space/);
    const expectRecorded = await changeSomething(broker);
    await expectLiveService(broker, connect);

    clearInterval(filling);
    disk.free();
    await expectHealed(broker, sender, publisher);
    await expectRecorded();
    await sender.expectDelivered(await connect(broker, SLEEPER));
    expect(broker.faults()).toEqual([]);
  });

  test("an embedded broker starts on a full disk, and its inboxes can be emptied", async ({
    connect,
    skip,
  }) => {
    const disk = mountDisk() ?? skip("no tmpfs can be mounted");
    const first = await startEmbedded(disk.folder);
    const { sender } = await leaveBacklog(first, connect);
    await first.stop();
    disk.fill();

    const broker = await startEmbedded(disk.folder, { matchers: 2 });

    const publisher = await connect(broker);
    expect(await sender.send(publisher)).toBe(false);
    const sleeper = await connect(broker, SLEEPER);
    await sender.expectDelivered(sleeper);
    disk.free();
    await broker.until("room", () => sender.send(publisher));
    await sender.expectDelivered(sleeper);
    expect(broker.faults()).toEqual([]);
  });

  test("an embedded broker that fills its own disk heals as its inboxes are emptied", async ({
    connect,
    skip,
  }) => {
    const disk = mountDisk() ?? skip("no tmpfs can be mounted");
    const broker = await startEmbedded(disk.folder, { "max-store-bytes": 2 ** 33 });
    const { publisher, sender } = await leaveBacklog(broker, connect);

    while (await sender.send(publisher, 200_000));

    expect(sender.acknowledged.length).toBeGreaterThan(250);
    await broker.logged(/disk is full/);
    let sleeper!: Client;
    await broker.until(
      "its session",
      async () => (await (sleeper = await Client.open(broker, SLEEPER)).tryConnect()) === 0,
    );
    await sender.expectDelivered(sleeper);
    await expectHealed(broker, sender, publisher);
    await sender.expectDelivered(sleeper);
    await sleeper.disconnect();
    expect(broker.faults()).toEqual([]);
  });

  test("an external server's full disk stops only what needs it", async ({ connect, skip }) => {
    const disk = mountDisk() ?? skip("no tmpfs can be mounted");
    const nats = await startNats(
      { binary: await natsBinary(version) },
      { syncAlways: true, jetstream: `store_dir: "${disk.folder}", max_file_store: 1GB` },
    );
    onTestFinished(() => nats.close());
    const broker = await launch("start", { "nats-url": natsUrl(nats) }).ready();
    const { publisher, sender } = await leaveBacklog(broker, connect);
    const watcher = await connect(broker);
    await watcher.subscribe("wills");
    const will = { topic: "wills", payload: Buffer.from("gone") };
    const leaver = await connect(broker, { clientId: "leaver", persistent: true, will });

    disk.fill();
    expect(await sender.send(publisher)).toBe(false);

    expect(await broker.text("/readyz")).toMatch(/^ready\n.*no space left on device/s);
    expect(await metric(broker, "disk_full")).toBe(1);
    await broker.logged(/no room for a journal/);
    expect(await publisher.publish("state", "x", { retain: true })).toBe(QUOTA_EXCEEDED);
    expect(await (await Client.open(broker, SLEEPER)).tryConnect()).toBe(SERVER_UNAVAILABLE);
    await leaver.disconnect();
    const expectRecorded = await changeSomething(broker);
    await expectLiveService(broker, connect);
    await nats.process!.kill();
    await nats.start();
    await expectLiveService(broker, connect);
    const newcomer = await launch("edge", { "nats-url": natsUrl(nats) }).listening();
    await newcomer.until("its reason", async () =>
      /^not ready\n.*roster.*no space/.test(await newcomer.text("/readyz")),
    );

    disk.free();
    // 2.15 stores nothing more until it is restarted, which in the chart its probe sees to.
    if (version === "2.15") await nats.stop().then(() => nats.start());
    await expectHealed(broker, sender, publisher);
    await expectRecorded();
    await sender.expectDelivered(await connect(await newcomer.ready(), SLEEPER));
    // Its DISCONNECT was kept, so coming back finds no will to publish.
    const back = await connect(broker, { clientId: "leaver", persistent: true });
    await back.publish("wills", "end");
    expect((await watcher.receive()).text).toBe("end");
    expect(broker.faults()).toEqual([]);
  });
});
