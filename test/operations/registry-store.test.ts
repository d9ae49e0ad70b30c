// The registry as a part of the store: its room, its backups and its damage.
import { join } from "node:path";
import { expect } from "vitest";
import { generatePassword } from "@dunlin/access";
import { BUNDLE, runJob, scratchFolder, startBroker } from "../cli/command.ts";
import { Client } from "../support/client.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { natsUrl } from "../support/nats.ts";
import { call, refused, succeed } from "./admin.ts";

const test = sharingCluster({
  edges: 1,
  flags: { "device-registry": "true", "max-store-bytes": "8MiB" },
});
const { password, hash } = generatePassword();
const devices = (prefix: string) =>
  Array.from({ length: 4000 }, (_, at) => ({
    name: `${prefix}${at}`,
    type: "t".repeat(80),
    passwordHashes: [hash],
  }));

test("the registry counts against the store, and stops at an eighth of it", async ({ cluster }) => {
  const [edge] = cluster.edges;
  const before = (await call(edge, "status", {})).store!;
  await call(edge, "importDevices", { devices: devices("a") });
  expect(await refused(edge, "importDevices", { devices: devices("b") })).toMatch(
    /^413 .* an eighth of the store/,
  );
  await expect
    .poll(async () => (await call(edge, "status", {})).store!.bytes)
    .toBeGreaterThan(600_000);
  expect((await call(edge, "status", {})).store!.fullness).toBeGreaterThan(before.fullness + 0.05);
});

test("a backup has the devices and bans, also for other partitions, and a check finds a lost page", async ({
  cluster,
}) => {
  const [edge] = cluster.edges;
  await call(edge, "importDevices", { devices: devices("a") });
  await call(edge, "deleteDevice", { name: "a2" });
  await call(edge, "addBan", { kind: "user", value: "a3" });
  const [nats, backup, data] = [
    `--nats-url=${natsUrl(cluster.nats)}`,
    join(scratchFolder(), "b"),
    scratchFolder(),
  ];
  expect(await succeed("backup", backup, nats)).toContain("3999 devices and 1 ban");
  await succeed("restore", backup, `--data-dir=${data}`, "--store-partitions=2");
  const broker = await startBroker({ "data-dir": data, "device-registry": "true" });
  for (const [username, code] of [
    ["a1", 0],
    ["a2", 0x86],
    ["a3", 0x8a],
  ] as const) {
    const client = await Client.open(broker, { username, password });
    expect(await client.tryConnect()).toBe(code);
    await (code === 0 ? client.disconnect() : client.ended());
  }

  const { streams } = await cluster.store.manager();
  const { first_seq } = (await streams.info("dunlin_registry")).state;
  await streams.deleteMessage("dunlin_registry", first_seq + 1);
  const check = runJob(process.execPath, [BUNDLE, "store", "check", nats]);
  expect(await check.ended()).toBe(3);
  expect(check.stdout).toMatch(
    /page \d+ of dunlin_registry is missing. Entries from the device a\d+ up to the device a\d+ may be lost/,
  );
});
