// A record goes missing under a running cluster.
import { expect } from "vitest";
import { scrape } from "../operations/admin.ts";
import { partitionOf } from "@dunlin/topic";
import { keys } from "@dunlin/wire";
import { test } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { idIn, PARTITIONS, untilServing } from "../support/partitions.ts";

/** Of two matchers, the second to join is this partition's heir. */
const LAST = PARTITIONS - 1;

test("an heir leaves a damaged partition to its owner, and holds it read-only once that has gone", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1 });
  const [edge, owner] = [cluster.edges[0]!, cluster.matchers[0]!];
  const session = { clientId: idIn(LAST, "device"), persistent: true };
  const device = await connect(edge, session);
  await device.subscribe("news");
  await device.disconnect();
  const publisher = await connect(edge, { clientId: idIn(0, "publisher") });
  for (const text of ["<lost>", "kept"]) await publisher.publish("news", text);
  const lost = (await cluster.store.journalRecords()).find(({ data }) => data.includes("<lost>"))!;
  await (
    await cluster.store.manager()
  ).streams.deleteMessage(`dunlin_journal_${LAST}`, lost.sequence);

  const heir = await cluster.addMatcher();

  heir.expectErrors(/the store is damaged/);
  await heir.logged({ msg: "the store is damaged" });
  expect(await scrape(heir)).toMatchObject({ dunlin_partitions: 0, dunlin_damaged_partitions: 1 });
  expect(await publisher.publish("news", "still served")).toBe(0);

  await owner.stop();

  await untilServing(heir, PARTITIONS);
  const before = await cluster.store.journalRecords();
  expect(await publisher.publish("news", "refused")).toBe(0x97);
  // A group there cannot be created, and its would-be member is disconnected.
  const share = numbered(100).find(
    (name) => partitionOf(keys.group("default", name, "jobs"), PARTITIONS) === LAST,
  );
  const member = await connect(edge, { clientId: idIn(0, "member") });
  edge.expectErrors(/the group cannot be stored/);
  await expect(member.subscribe(`$share/${share}/jobs`)).rejects.toThrow(/closed with 0x8/);
  const inLast = (records: typeof before) =>
    records.filter(({ subject }) => subject.includes(`.${LAST}.`));
  expect(inLast(await cluster.store.journalRecords())).toEqual(inLast(before));
});
