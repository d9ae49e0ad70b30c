import { expect } from "vitest";
import { Mount } from "../access/mount.ts";
import { createAuthority } from "../access/pki.ts";
import { test } from "../support/fixtures.ts";
import { STREAMS } from "../support/store.ts";
import {
  accountWith,
  isInContainer,
  lastWords,
  launchOn,
  outlastPatience,
  expectStored,
  storeSomething,
  startServer,
  startThreeServers,
} from "./servers.ts";

const denying = (verb: string, subject: string) => `
  authorization { users: [{ user: dunlin, password: secret, permissions { ${verb} { deny: "${subject}" } } }] }
  no_auth_user: dunlin`;

const mount = new Mount({
  ...(await (await createAuthority("nats")).issue("server")),
  otherCa: (await createAuthority("other")).cert,
});

test.for([
  ["too few streams", accountWith("max_streams: 3"), /max_streams/],
  ["no storage", accountWith("max_bytes_required: true, max_file: 1KB"), /too little storage/],
  [
    "no JetStream in the account",
    "accounts { a { users: [{ user: a, password: a }] } }\nno_auth_user: a",
    /for our account/,
  ],
  ["a denied API", denying("publish", "$JS.API.>"), /publish to \$JS\.API\./],
  ["denied writes", denying("publish", "$KV.>"), /publish to \$KV\.dunlin_members\./],
  ["denied replies", denying("subscribe", "_INBOX.>"), /subscribe to _INBOX\./],
  ["denied links", denying("subscribe", "dunlin.>"), /subscribe to dunlin\.v1\./],
] as const)("a NATS with %s ends in a sentence", async ([, config, sentence]) => {
  expect(await lastWords(launchOn(await startServer({ config })))).toMatch(sentence);
});

test.for([
  [
    "takes our subjects",
    { name: "theirs", subjects: ["dunlin.v1.journal.>"] },
    /dunlin_journal_0 .*overlap/,
  ],
  ["forbids deleting", { name: STREAMS.retained, deny_delete: true }, /forbids deleting/],
  [
    "forbids purging",
    { name: STREAMS.journal, deny_purge: true, metadata: { dunlin_partitions: "1" } },
    /forbids deleting/,
  ],
  [
    "has a journal's name but no count of partitions",
    { name: STREAMS.journal },
    /lost its dunlin_partitions/,
  ],
  ["has our name but other subjects", { name: STREAMS.members }, /do not reach KV_dunlin_members/],
] as const)("a stream that %s ends in a sentence", async ([, config, sentence]) => {
  const nats = await startServer();
  await (await nats.store.manager()).streams.add(config as { name: string });

  expect(await lastWords(launchOn(nats))).toMatch(sentence);
});

test("a journal that has been purged is reported as damaged, and left as it is", async ({
  connect,
}) => {
  const nats = await startServer();
  const broker = await launchOn(nats).ready();
  await storeSomething(broker, connect);
  await broker.stop();

  await (await nats.store.manager()).streams.purge(STREAMS.journal);

  const restarted = await launchOn(nats).ready();
  expect(await restarted.text("/readyz")).toContain(`${STREAMS.journal} lacks record 1`);
  expect(await nats.store.count("journal")).toBe(0);
});

test.skipIf(isInContainer)("more replicas than servers end in a sentence", async () => {
  const [nats] = await startThreeServers();

  expect(await lastWords(launchOn(nats!, { "store-replicas": 5 }))).toMatch(/lower store-replicas/);
});

test.skipIf(isInContainer)(
  "a lost quorum is waited out",
  { timeout: 120_000 },
  async ({ connect }) => {
    const [ours, ...others] = await startThreeServers();
    const broker = await launchOn(ours!).ready();
    await storeSomething(broker, connect);

    for (const nats of others) await nats.stop();
    await outlastPatience(broker);
    for (const nats of others) await nats.start();

    await broker.until("readiness", async () => (await broker.status("/readyz")) === 200);
    await expectStored(broker, connect);
  },
);

test.for([
  ["has no stream to spare", accountWith("max_streams: 5")],
  ["denies it", denying("publish", "$JS.API.STREAM.*.dunlin_capacity_probe")],
] as const)(
  "the probe for free space is done without if NATS %s",
  async ([, config], { connect }) => {
    const broker = await launchOn(await startServer({ config })).ready();
    const client = await connect(broker);

    await client.publishAll((index) => `a/${index}`, Array(20).fill("x".repeat(2 ** 20)), {
      retain: true,
    });

    await broker.logged(/allows no probe/);
    expect(await client.publish("b", "x", { retain: true })).toBeLessThan(0x80);
  },
);

test.skipIf(isInContainer)("TLS that is missing or not trusted ends in a sentence", async () => {
  const config = `tls { cert_file: "${mount.path("cert")}", key_file: "${mount.path("key")}" }`;
  for (const nats of [await startServer(), await startServer({ config })]) {
    const broker = launchOn(nats, { "nats-ca": mount.path("otherCa") });
    expect(await lastWords(broker)).toContain("TLS with NATS fails");
  }
});
