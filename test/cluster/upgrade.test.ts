import { expect } from "vitest";
import { createMessage, encodeMessage } from "@dunlin/protocol";
import { FORMATS } from "@dunlin/wire";
import manifest from "../../package.json" with { type: "json" };
import { dumpStreams, loadStreams, readDump } from "../fixtures/dump.ts";
import { expectWhole } from "../fixtures/expect-whole.ts";
import { accountWith, lastWords } from "../nats/servers.ts";
import { command } from "../operations/admin.ts";
import { SHORT_LEASE, type Cluster, type ClusterOptions } from "../support/cluster.ts";
import { test as base } from "../support/fixtures.ts";
import { END, restOfReplay, texts, topics } from "../support/messages.ts";
import { natsUrl } from "../support/nats.ts";

const OLD = readDump("store-0.1.json");
const OLD_ONLY = ["KV_dunlin_sessions", "KV_dunlin_subscriptions", "dunlin_inboxes"];
const ROSTER = "$KV.dunlin_members.roster";
const OLD_EDGE = "0123456789ab";
const OLD_LEASE = `$KV.dunlin_members.lease.${OLD_EDGE}`;

const test = base.extend<{ startOnOldStore: (options?: ClusterOptions) => Promise<Cluster> }>({
  startOnOldStore: ({ startCluster }, use) =>
    use(async (options) => {
      const cluster = await startCluster({ edges: 0, matchers: 0, flags: SHORT_LEASE, ...options });
      await loadStreams(natsUrl(cluster.nats), OLD.streams);
      return cluster;
    }),
});

const json = (value: object) => Buffer.from(JSON.stringify(value));
const dump = (cluster: Cluster) => dumpStreams(natsUrl(cluster.nats));
const streamNames = async (cluster: Cluster) => (await dump(cluster)).map((s) => s.config.name);

/** What 0.1 stored for its clients, with the streams' settings. */
const oldData = async (cluster: Cluster) =>
  (await dump(cluster)).filter(({ config }) => !/journal|members/.test(config.name));

async function roster({ store }: Cluster) {
  // In one request, since it may be replaced between two.
  const { streams } = await store.manager();
  const found = await streams.getMessage("KV_dunlin_members", { last_by_subj: ROSTER });
  return JSON.parse(found!.string());
}

async function refusalOf(cluster: Cluster, role: "edge" | "matcher"): Promise<string> {
  const refused = await cluster.launch(role);
  refused.dismissed = true;
  return lastWords(refused);
}

async function startBoth(cluster: Cluster) {
  const [edge] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);
  return edge;
}

const isJournalWrite = (subject: string) => subject.startsWith("dunlin.v1.journal.");
/** The second byte of a journal's record says that it is part of a snapshot. */
const isSnapshotPart = (subject: string, data: Buffer) => isJournalWrite(subject) && data[1] === 1;

test.for([
  ["fenced a journal", isJournalWrite, false],
  ["copied a message", (_: string, data: Buffer) => data.includes("backlog 1"), false],
  ["written a snapshot", isSnapshotPart, false],
  ["completed a partition", (subject: string) => subject.endsWith("journal.2.snapshot"), false],
  ["committed the store", (subject: string) => subject.endsWith("journal.0.snapshot"), true],
  ["begun to remove the old streams", (subject: string) => /DELETE.*sessions/.test(subject), true],
] as const)(
  "a matcher is killed when its migration has %s, and the next one loses nothing",
  async ([, isThePoint, isCommitted], { startOnOldStore, connect }) => {
    const cluster = await startOnOldStore();
    const before = await oldData(cluster);
    const victim = await cluster.launch("matcher", { proxied: true });
    victim.link.delay(10); // so that it has not gone on by the time that we hear of a request
    const { nc } = await cluster.store.manager();
    for (const subjects of ["dunlin.v1.journal.>", "$JS.API.STREAM.DELETE.>"]) {
      nc.subscribe(subjects, {
        callback: (_, { subject, data }) => {
          if (victim.dismissed || !isThePoint(subject, Buffer.from(data))) return;
          victim.link.cut();
          void victim.kill();
        },
      });
    }
    await nc.flush();
    expect((await victim.exited).signal).toBe("SIGKILL");
    if (!isCommitted) expect(await oldData(cluster)).toEqual(before);

    const edge = await startBoth(cluster);

    await expectWhole(edge, connect, OLD);
    const migrations = cluster.matchers[1]!.linesLike({ msg: "the store is migrated" });
    expect(migrations).toHaveLength(isCommitted ? 0 : 1);
    expect((await streamNames(cluster)).filter((name) => OLD_ONLY.includes(name))).toEqual([]);
  },
);

test("of matchers that start together one migrates, and logs what it has done", async ({
  startOnOldStore,
}) => {
  const cluster = await startOnOldStore();

  await Promise.all([cluster.addMatcher(), cluster.addMatcher(), cluster.addMatcher()]);

  const logged = (msg: string) =>
    cluster.matchers.flatMap((each) => each.linesLike({ msg })).map(({ fields }) => fields);
  expect(logged("migrating")).toContainEqual(
    expect.objectContaining({ stream: "dunlin_inboxes", read: 8, of: 8 }),
  );
  expect(logged("the store is migrated")).toMatchObject([
    { sessions: 4, subscriptions: 4, groups: 1, retainedTopics: 3 },
  ]);
  const buckets = (await oldData(cluster)).map(({ config }) => config);
  expect(buckets).toMatchObject([
    { name: "KV_dunlin_groups", max_msgs_per_subject: 64 },
    { name: "KV_dunlin_retained", max_msgs_per_subject: 64 },
  ]);
});

test("while 0.1 renews a lease nothing is touched, and once it stops it is shut out", async ({
  startOnOldStore,
  connect,
  defer,
}) => {
  const cluster = await startOnOldStore();
  const { store } = cluster;
  await store.write(ROSTER, json({ v: 1, edges: [OLD_EDGE], matchers: [], epoch: 2, shards: [] }));
  let [renewals, revision] = [0, 0];
  const renew = async () => {
    const lease = json({ v: 1, isAlive: true, renewals: ++renewals });
    const expected = { "Nats-Expected-Last-Subject-Sequence": `${revision}` };
    revision = (await store.write(OLD_LEASE, lease, expected)).sequence;
  };
  let renewed = renew();
  const timer = setInterval(() => (renewed = renewed.then(renew)), 100);
  defer(() => clearInterval(timer));
  const [before, namesBefore] = [await oldData(cluster), await streamNames(cluster)];

  const refusals = await Promise.all([refusalOf(cluster, "edge"), refusalOf(cluster, "matcher")]);

  clearInterval(timer);
  await renewed;
  for (const each of refusals) expect(each).toMatch(/^Release 0.1 is still running.*stop all/);
  expect(await streamNames(cluster)).toEqual(namesBefore);
  expect(await oldData(cluster)).toEqual(before);
  expect(await roster(cluster)).toMatchObject({ v: 1, edges: [OLD_EDGE] });

  await expectWhole(await startBoth(cluster), connect, OLD);
  expect((await roster(cluster)).v).toBe(2);
  await expect(renew()).rejects.toThrow(/wrong last sequence/);
});

test.for([
  ["server", { jetstream: "max_file_store: 10MB" }],
  ["account", { config: accountWith("max_file: 10MB") }],
] as const)(
  "with no room in the %s, the store stays one that 0.1 can start on",
  async ([, nats], { startOnOldStore }) => {
    const cluster = await startOnOldStore({ nats });
    await cluster.store.write("dunlin.v1.inbox.ended.0", Buffer.alloc(6 * 2 ** 20));
    const before = await oldData(cluster);

    expect(await refusalOf(cluster, "edge")).toMatch(/no room to migrate.* about 8 MiB/);

    expect(await oldData(cluster)).toEqual(before);
    expect((await roster(cluster)).v).toBe(1);
  },
);

test("a journal that fills up in the middle ends the migration, and gives its room back", async ({
  startOnOldStore,
  connect,
}) => {
  const cluster = await startOnOldStore();
  const { streams } = await cluster.store.manager();
  await (
    await cluster.launch("edge")
  ).until("the roster", async () => (await roster(cluster)).v > 1);
  await streams.update("dunlin_journal_1", { max_msgs: 1 });
  const before = await oldData(cluster);

  expect(await refusalOf(cluster, "matcher")).toMatch(/no room to migrate/);

  expect(await oldData(cluster)).toEqual(before);
  expect(await cluster.store.journalBytes()).toBe(0);
  await streams.update("dunlin_journal_1", { max_msgs: -1 });
  await cluster.addMatcher();
  await expectWhole(await cluster.edges[0]!.ready(), connect, OLD);
});

const entryIn = (stream: string, text: string) =>
  OLD.streams
    .find(({ config }) => config.name === stream)!
    .messages.find(([, , data]) => Buffer.from(data, "base64").includes(text))!;
const subjectIn = (stream: string, text: string) => entryIn(stream, text)[1];

test.for([
  ["KV_dunlin_sessions", "$KV.dunlin_sessions.other", '{"v":1,"tenant":'],
  ["KV_dunlin_retained", "$KV.dunlin_retained.other", "\x01\x00"],
  ["dunlin_inboxes", subjectIn("dunlin_inboxes", "backlog 1"), "\x01\x01cut"],
] as const)(
  "a damaged entry of %s is named, and once it is removed the rest is migrated",
  async ([stream, subject, value], { startOnOldStore, connect }) => {
    const cluster = await startOnOldStore();
    const { sequence } = await cluster.store.write(subject, Buffer.from(value));
    const before = await oldData(cluster);

    expect(await refusalOf(cluster, "matcher")).toMatch(
      new RegExp(`entry ${sequence} of ${stream} .* is damaged`),
    );

    expect(await oldData(cluster)).toEqual(before);
    await (await cluster.store.manager()).streams.deleteMessage(stream, sequence, false);
    await cluster.store.mark(ROSTER, "DEL"); // or the next matcher would wait for that one's lease
    await expectWhole(await startBoth(cluster), connect, OLD);
  },
);

test("a repeated QoS 2 message, a group with no record and a replay's copy are migrated", async ({
  startOnOldStore,
  connect,
}) => {
  const cluster = await startOnOldStore();
  const { store } = cluster;
  const [, inbox, batch] = entryIn("dunlin_inboxes", "backlog 2");
  await store.write(inbox, Buffer.from(batch, "base64"));
  await store.mark(subjectIn("KV_dunlin_groups", "workers"), "DEL");
  // The topic has changed since its message was sent, so only the copy can be sent again.
  const retainedAs = (payload: string) =>
    encodeMessage(createMessage({ topic: "config/device", payload, qos: 1, retain: true }, 0));
  const changed = Buffer.concat([Buffer.from("\x01\x00\x07default"), retainedAs("changed")]);
  await store.write(subjectIn("KV_dunlin_retained", "replayed"), changed);
  const copy = Buffer.concat([Buffer.from([1, 0b101, 0, 0, 0, 0, 0, 0]), retainedAs("replayed")]);
  const { sequence } = await store.write(`${inbox}.replay`, copy);
  const [, key, value] = entryIn("KV_dunlin_sessions", '"device"');
  const session = JSON.parse(Buffer.from(value, "base64").toString());
  session.state.replay.copies = [[OLD.packetIds.replayed, sequence, 0]];
  await store.write(key, json(session));

  const edge = await startBoth(cluster);

  const device = await connect(edge, { clientId: "device", persistent: true });
  const received = texts(await device.receiveUntil("changed"));
  expect(received.sort()).toEqual([
    "backlog 1",
    "backlog 2",
    "replayed",
    "unacknowledged",
    "unreceived",
  ]);
  const worker = await connect(edge, { clientId: "worker", persistent: true });
  expect(texts(await worker.receiveMany(2))).toEqual(["job 1", "job 2"]);
});

test("keys that were removed with NATS's own tools are not migrated", async ({
  startOnOldStore,
  connect,
}) => {
  const cluster = await startOnOldStore();
  await cluster.store.mark(subjectIn("KV_dunlin_sessions", "auditor"), "DEL");
  await cluster.store.mark(subjectIn("KV_dunlin_retained", "state/plain"), "PURGE");

  const edge = await startBoth(cluster);

  const auditor = await connect(edge, { clientId: "auditor", persistent: true });
  expect(auditor.connack.sessionPresent).toBe(false);
  expect(await auditor.publish("readings", END)).toBe(0x10);
  await auditor.subscribe("state/#");
  expect(topics(await restOfReplay(auditor, auditor))).toEqual(["state/é .*>"]);
});

test("the streams that a stray 0.1 creates are removed if empty, and else refused", async ({
  startCluster,
  connect,
}) => {
  const cluster = await startCluster({ edges: 1 });
  const device = { clientId: "device", persistent: true };
  await (await connect(cluster.edges[0]!, device)).disconnect();
  const stopAll = async () => {
    for (const each of cluster.processes.toReversed()) await each.stop();
  };
  const strays = OLD.streams.filter(({ config }) => OLD_ONLY.includes(config.name));
  await stopAll();
  const empty = strays.map(({ config }) => ({ config, lastSequence: 0, messages: [] }));
  await loadStreams(natsUrl(cluster.nats), empty);

  expect((await connect(await startBoth(cluster), device)).connack.sessionPresent).toBe(true);
  expect((await streamNames(cluster)).filter((name) => OLD_ONLY.includes(name))).toEqual([]);

  // 0.1 gets this far only if somebody removes the roster.
  await stopAll();
  await loadStreams(natsUrl(cluster.nats), strays);
  await cluster.store.write(ROSTER, json({ v: 1, edges: [], matchers: [], epoch: 2, shards: [] }));
  expect(await refusalOf(cluster, "matcher")).toMatch(
    /0.1 has stored sessions beside the journals/,
  );
  expect(await streamNames(cluster)).toEqual(expect.arrayContaining(OLD_ONLY));
});

test("a process joins a later release that shares its formats, and refuses one that does not", async ({
  startCluster,
}) => {
  const cluster = await startCluster({ edges: 1 });
  const edge = cluster.edges[0]!;
  const pretend = async (link: [oldest: number, newest: number]) => {
    const current = await roster(cluster);
    const profile = { release: "7.0.0", formats: { ...FORMATS, link, later: [1, 1] } };
    const profiles = { ...current.profiles, [current.matchers[0]]: profile };
    await cluster.store.write(ROSTER, json({ ...current, profiles }));
  };
  const [, newest] = FORMATS.link;

  await pretend([newest, newest + 1]);
  await cluster.addEdge();
  const status = await command(edge, "status");
  await pretend([newest + 1, newest + 2]);

  expect(await refusalOf(cluster, "edge")).toMatch(
    /release 7.0.0, whose version of the link format does not suit/,
  );
  const { edges, matchers } = await roster(cluster);
  expect(edges).toHaveLength(2);
  const releaseOf = (id: string) => new RegExp(`^\\S+ +${id} +(\\S+)`, "m").exec(status)?.[1];
  expect([...edges, ...matchers].map(releaseOf)).toEqual([
    manifest.version,
    manifest.version,
    "7.0.0",
  ]);
});

test.for([
  ["a journal's record", "dunlin.v1.journal.1.record", Buffer.from([9, 0]), "of dunlin_journal_1"],
  ["a roster", ROSTER, json({ v: 9 }), "roster in KV_dunlin_members"],
] as const)(
  "%s of a newer release ends the matcher with one sentence",
  async ([, subject, value, name], { startCluster }) => {
    const cluster = await startCluster({ edges: 0 });
    await cluster.matchers[0]!.stop();
    await cluster.store.write(subject, value);
    const before = await cluster.store.journalRecords();

    expect(await refusalOf(cluster, "matcher")).toMatch(
      new RegExp(`${name} has format version 9, newer than .*: upgrade Dunlin`),
    );

    expect(await cluster.store.journalRecords()).toEqual(expect.arrayContaining(before));
  },
);
