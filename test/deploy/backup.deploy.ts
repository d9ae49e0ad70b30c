// The chart's scheduled backups, run as local processes.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { connectAsync } from "mqtt";
import { expect, test } from "vitest";
import { Release } from "./support/helm.ts";
import { LocalRelease } from "./support/local-release.ts";
import { BUNDLE, newFolder, run } from "./support/programs.ts";

const backup = { schedule: "17 3 * * *", keep: 2 };

test("there is no CronJob without a schedule, and no claim of our own beside an existing one", async () => {
  const [none, own, existing] = await Promise.all(
    [{}, { backup }, { backup: { ...backup, existingClaim: "mine" } }].map((each) =>
      Release.render(each),
    ),
  );

  expect([none!.all("CronJob"), existing!.all("PersistentVolumeClaim")]).toEqual([[], []]);
  expect(existing!.pod("backup").spec!.volumes!.at(-1)!.persistentVolumeClaim).toEqual({
    claimName: "mine",
  });
  expect(own!.get("CronJob", "dunlin-backup").spec).toMatchObject({
    schedule: backup.schedule,
    concurrencyPolicy: "Forbid",
  });
  expect(own!.get("PersistentVolumeClaim", "dunlin-backup").metadata!.annotations).toEqual({
    "helm.sh/resource-policy": "keep",
  });
  expect(own!.get("NetworkPolicy", "dunlin-nats").spec!.ingress![0]!.from).toContainEqual({
    podSelector: { matchLabels: own!.pod("backup").metadata!.labels },
  });
});

test("the job backs up a running release, and keeps the newest", async (context) => {
  const small = {
    edge: { autoscaling: { minReplicas: 1 } },
    matcher: { replicas: 1 },
    nats: { replicas: 1 },
  };
  const release = await Release.render({ ...small, backup });
  const local = await LocalRelease.start(release, context);
  const login = { username: "dunlin", password: release.secrets.dunlin!["mqtt-password"]! };
  const client = await connectAsync(`mqtt://${local.running.edge[0]!.address}:1883`, login);
  context.onTestFinished(() => client.endAsync(true));

  for (const topic of ["a", "b", "c"]) {
    await client.publishAsync(topic, "on", { qos: 1, retain: true });
    expect(await local.backUp()).toMatchObject({ code: 0 });
  }

  const volume = local.claim("dunlin-backup");
  const kept = readdirSync(volume);
  expect(kept).toHaveLength(2);
  const restored = await run(BUNDLE, [
    "restore",
    join(volume, kept[0]!),
    `--data-dir=${newFolder()}`,
  ]);
  expect(restored).toContain("2 retained messages");
  expect(local.errors()).toEqual([]);
});
