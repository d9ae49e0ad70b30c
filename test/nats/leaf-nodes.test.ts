import { join } from "node:path";
import { describe, expect } from "vitest";
import { refusal, scratchFolder } from "../cli/command.ts";
import { succeed } from "../operations/admin.ts";
import { test } from "../support/fixtures.ts";
import { natsUrl, type Nats } from "../support/nats.ts";
import {
  expectStored,
  isInContainer,
  lastWords,
  launchOn,
  outlastPatience,
  startHubAndLeaf,
  storeSomething,
} from "./servers.ts";

const HUB = { "nats-domain": "hub" };

describe.skipIf(isInContainer)("a leaf node", () => {
  test("with JetStream of its own is a single server", async ({ connect }) => {
    const { leaf } = await startHubAndLeaf({ jetstream: "domain: leaf" });
    expect(await lastWords(launchOn(leaf, { "store-replicas": 3 }))).toContain("single server");

    const broker = await launchOn(leaf).ready();

    await storeSomething(broker, connect);
    await leaf.store.untilWritten("retained", "kept");
    await expectStored(broker, connect);
  });

  test.for([false, "domain: leaf"] as const)(
    "reaches its hub's store by domain, also to back up and restore (own JetStream: %s)",
    async (jetstream, { connect }) => {
      const [old, fresh] = [
        await startHubAndLeaf({ jetstream }),
        await startHubAndLeaf({ jetstream }),
      ];
      const folder = join(scratchFolder(), "backup");
      const via = (leaf: Nats) => [folder, `--nats-url=${natsUrl(leaf)}`, "--nats-domain=hub"];
      const broker = await launchOn(old.leaf, HUB).ready();
      await storeSomething(broker, connect);
      await broker.stop();

      await succeed("backup", ...via(old.leaf));
      await succeed("restore", ...via(fresh.leaf));

      expect(await fresh.hub.store.holdings()).toMatchObject({ retained: 1, messages: 1 });
      await expectStored(await launchOn(fresh.leaf, HUB).ready(), connect);
    },
  );

  test("that has lost its hub is waited for", async ({ connect }) => {
    const { hub, leaf } = await startHubAndLeaf({ jetstream: false });
    const broker = await launchOn(leaf, HUB).ready();
    await storeSomething(broker, connect);

    await hub.stop();
    await outlastPatience(broker);
    await hub.start();

    await broker.until("readiness", async () => (await broker.status("/readyz")) === 200);
    await expectStored(broker, connect);
  });

  test("with no domain named, or a wrong one, ends in a sentence", async () => {
    const { leaf } = await startHubAndLeaf({ jetstream: false });
    const backUp = ["backup", scratchFolder(), `--nats-url=${natsUrl(leaf)}`];

    const sentences = await Promise.all([
      lastWords(launchOn(leaf)),
      lastWords(launchOn(leaf, { "nats-domain": "hob" })),
      refusal(...backUp),
      refusal(...backUp, "--nats-domain=a.b"),
    ]);

    expect(sentences).toEqual(
      ["set nats-domain", "in the domain hob", "set nats-domain", "without spaces, dots"].map(
        (part) => expect.stringContaining(part),
      ),
    );
  });
});
