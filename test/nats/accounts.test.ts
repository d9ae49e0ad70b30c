import { join } from "node:path";
import { expect } from "vitest";
import { scratchFolder } from "../cli/command.ts";
import { succeed } from "../operations/admin.ts";
import type { Client } from "../support/client.ts";
import { test } from "../support/fixtures.ts";
import { natsUrl } from "../support/nats.ts";
import { STREAMS } from "../support/store.ts";
import { until } from "../support/until.ts";
import {
  accountWith,
  expectStored,
  isInContainer,
  launchOn,
  startServer,
  startThreeServers,
  storeSomething,
} from "./servers.ts";

const PAYLOAD = "x".repeat(32 * 1024);
const DEMANDING = "max_bytes_required: true";

async function fill(publisher: Client, topic: string): Promise<void> {
  for (let count = 0; count < 2000; count++) {
    if ((await publisher.publish(topic, PAYLOAD)) === 0x97) return;
  }
  throw new Error("The store never filled");
}

test.for([
  ["demands max_bytes", `${DEMANDING}, max_file: 16MB, max_streams: 5`, ""],
  ["demands and caps max_bytes", `${DEMANDING}, disk_max_stream_bytes: 12MB`, ""],
  ["demands max_bytes of a small server", DEMANDING, "max_file_store: 20MB"],
  ["has little storage", "max_file: 12MB", ""],
] as const)(
  "in an account that %s, full inboxes stop neither sessions nor the clearing of topics",
  async ([, limits, jetstream], { connect }) => {
    const nats = await startServer({ config: accountWith(limits), jetstream });
    const broker = await launchOn(nats).ready();
    await storeSomething(broker, connect);
    const publisher = await connect(broker);
    await publisher.publish("old", "x", { retain: true });

    await fill(publisher, "queued");

    expect(await publisher.publish("old", "", { retain: true })).toBeLessThan(0x80);
    expect(await (await connect(broker, { persistent: true })).subscribe("new")).toEqual([1]);
    await (await launchOn(nats).ready()).stop();
    await (await connect(broker, { clientId: "away" })).disconnect();
    await until(
      "room",
      async () => (await publisher.publish("a", PAYLOAD, { retain: true })) < 0x80,
    );
    expect(broker.faults()).toEqual([]);
  },
);

test("a topic is cleared in a bucket that has no room at all", async ({ connect }) => {
  const nats = await startServer();
  const broker = await launchOn(nats).ready();
  const client = await connect(broker);
  await client.publish("a", "x", { retain: true });
  await nats.store.untilWritten("retained", "x");
  const { streams } = await nats.store.manager();
  const { state } = await streams.info(STREAMS.retained);
  await streams.update(STREAMS.retained, { max_bytes: state.bytes + 1 });

  const properties = { contentType: "longer than what it replaces, headers and all".repeat(2) };
  for (const topic of ["never-set", "a"]) {
    expect(await client.publish(topic, "", { retain: true, properties })).toBeLessThan(0x80);
  }

  await nats.store.untilEmpty("retained");
});

test("a backup is restored into an account that demands max_bytes", async ({ connect }) => {
  const old = await startServer();
  const fresh = await startServer({ config: accountWith(`${DEMANDING}, max_file: 64MB`) });
  const broker = await launchOn(old).ready();
  await storeSomething(broker, connect);
  await broker.stop();
  const folder = join(scratchFolder(), "backup");

  await succeed("backup", folder, `--nats-url=${natsUrl(old)}`);
  await succeed("restore", folder, `--nats-url=${natsUrl(fresh)}`);

  await expectStored(await launchOn(fresh).ready(), connect);
});

test.skipIf(isInContainer)(
  "processes that start together fit three replicas beside another's stream",
  async ({ connect }) => {
    const [nats] = await startThreeServers(accountWith(`${DEMANDING}, max_file: 300MB`));
    await until("a leader", async () => {
      const theirs = { name: "theirs", max_bytes: 50e6, num_replicas: 3 };
      return nats!.store
        .manager()
        .then(({ streams }) => streams.add(theirs))
        .catch(() => undefined);
    });

    const [one, other] = await Promise.all([launchOn(nats!).ready(), launchOn(nats!).ready()]);

    await storeSomething(one, connect);
    await expectStored(other, connect);
    const { config } = await (await nats!.store.manager()).streams.info(STREAMS.journal);
    expect([config.num_replicas, config.metadata?.dunlin_partitions]).toEqual([3, "12"]);
    expect(12 * config.max_bytes).toBeGreaterThan(15e6);
  },
);
