import { join } from "node:path";
import { expect } from "vitest";
import { scratchFolder } from "../cli/command.ts";
import { call, refused, succeed } from "../operations/admin.ts";
import { test } from "../support/fixtures.ts";
import { natsUrl } from "../support/nats.ts";
import { accountWith, launchOn, startServer } from "./servers.ts";

const DEMANDING = "max_bytes_required: true";
const PAYLOAD = "x".repeat(32 * 1024);
const CHANGE = { kind: "change", operator: "anonymous", action: "deleteSession" };

test.for([
  ["demands and caps max_bytes", `${DEMANDING}, disk_max_stream_bytes: 12MB`],
  ["has little storage", "max_file: 12MB"],
] as const)(
  "in an account that %s, the audit log begins in a full store, and outlasts a restore",
  async ([, limits], { connect }) => {
    const nats = await startServer({ config: accountWith(limits) });
    const broker = await launchOn(nats).ready();
    await (await connect(broker, { clientId: "away", persistent: true })).disconnect();
    const publisher = await connect(broker);
    for (let at = 0; (await publisher.publish(`${at}`, PAYLOAD, { retain: true })) < 0x80; at++)
      expect(at).toBeLessThan(1000);

    await call(broker, "deleteSession", { clientId: "away" });
    await broker.stop();
    const [folder, url] = [join(scratchFolder(), "backup"), `--nats-url=${natsUrl(nats)}`];
    await succeed("backup", folder, url);
    await succeed("restore", folder, url, "--replace");

    const next = await launchOn(nats).ready();
    expect((await call(next, "listAudit", {})).items).toMatchObject([CHANGE]);
    expect(broker.faults()).toEqual([]);
  },
);

test("with no stream to spare, changes are made and logged, and the API says why it has none", async ({
  connect,
}) => {
  const nats = await startServer({ config: accountWith("max_streams: 16") });
  const broker = await launchOn(nats).ready();
  const { streams } = await nats.store.manager();
  for (let at = 0; await streams.add({ name: `theirs${at}` }).catch(() => false); at++)
    expect(at).toBeLessThan(16);
  await (await connect(broker, { clientId: "away", persistent: true })).disconnect();

  await call(broker, "deleteSession", { clientId: "away" });

  await broker.logged(/the audit log cannot be stored/);
  expect(broker.linesLike({ msg: "audit" })).toMatchObject([{ fields: { audit: CHANGE } }]);
  expect(await refused(broker, "listAudit", {})).toMatch(/^503 .*maximum number of streams/);
  await streams.delete("theirs0");
  const list = () => call(broker, "listAudit", {}).catch(() => undefined);
  await expect.poll(list).toMatchObject({ items: [CHANGE] });
  expect(broker.faults()).toEqual([]);
});
