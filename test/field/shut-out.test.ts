import { expect } from "vitest";
import { as, passwordFile } from "../access/helpers.ts";
import { Mount } from "../access/mount.ts";
import { test } from "../support/fixtures.ts";
import { END, texts } from "../support/messages.ts";

const everyone = await passwordFile("admin", "device", "ann");

/** Clients that are shut out first, one each second. */
const AHEAD = 4;

const removed = new Mount({ passwords: everyone });
test.concurrent(
  "a client that waits to be shut out is acknowledged nothing that is dropped",
  async ({ startCluster, connect, ns }) => {
    const flags = { "password-file": removed.path("passwords"), "drain-rate": 1 };
    const edge = (await startCluster({ edges: 1, flags })).edges[0]!;
    for (let count = 0; count < AHEAD; count++) await connect(edge, as("device"));
    const last = await connect(edge, { ...as("device"), version: 4, persistent: true });

    await removed.reload({ passwords: await passwordFile("admin") }, "password-file", [edge]);

    await expect(last.publish(ns, "reading")).rejects.toThrow();
  },
);

const changed = new Mount({ passwords: everyone });
test.concurrent(
  "a client whose password has changed is not heard while it waits to be shut out",
  async ({ startCluster, connect, ns }) => {
    const flags = { "password-file": changed.path("passwords"), "drain-rate": 1 };
    const edge = (await startCluster({ edges: 1, flags })).edges[0]!;
    const admin = await connect(edge, as("admin"));
    await admin.subscribe(ns);
    for (let count = 0; count < AHEAD; count++) await connect(edge, as("device"));
    const last = await connect(edge, as("device"));

    const anotherHash = (await passwordFile("other")).replace("other", "device");
    const passwords = everyone.replace(/^device:.*\n/m, () => anotherHash);
    await changed.reload({ passwords }, "password-file", [edge]);
    await last.publish(ns, "with the old password").catch(() => {});

    await admin.publish(ns, END);
    expect(texts(await admin.receiveUntil(END))).toEqual([]);
  },
);
