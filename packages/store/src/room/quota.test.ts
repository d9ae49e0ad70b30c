import { expect, test } from "vitest";
import { Scope, type Runtime } from "@dunlin/runtime";
import { SeededRandom, VirtualClock } from "../../../runtime/src/virtual-clock.testing.ts";
import { MemoryStream } from "../memory-stream.testing.ts";
import { Quota } from "./quota.ts";

const MIB = 1024 * 1024;
const NO_ACCOUNT = { bytesMax: Infinity, streamBytesMax: Infinity, usedBytes: 0 };

/** Our store has 4 MiB. */
async function startQuota(
  server: { spaceBytes: number | undefined },
  account = NO_ACCOUNT,
  stated = Infinity,
) {
  const [clock, warnings] = [new VirtualClock(), [] as string[]];
  const log = { warn: (text: string) => void warnings.push(text) } as Runtime["log"];
  const journal = new MemoryStream("journal");
  await journal.append("record", Buffer.alloc(4 * MIB - 100), 0);
  const probes: number[] = [];
  const capacity = {
    ofAccount: async () => account,
    hasSpaceFor: async (_: number, bytes: number) =>
      probes.push(bytes) && server.spaceBytes !== undefined
        ? bytes <= server.spaceBytes
        : undefined,
  };
  const scope = new Scope({ clock, random: new SeededRandom(1), log });
  const storage = { journals: [journal], retained: new MemoryStream("retained"), capacity };
  const quota = new Quota(
    scope,
    { registry: { bytes: async () => undefined }, ...storage },
    () => stated,
  );
  await quota.check();
  return { quota, clock, probes, warnings };
}

test.for([
  ["the server's space", 100, NO_ACCOUNT, 80],
  ["that, less other streams", 100, { ...NO_ACCOUNT, usedBytes: 34 * MIB }, 50],
  [
    "the account's limit, less other streams",
    1000,
    { ...NO_ACCOUNT, bytesMax: 50 * MIB, usedBytes: 14 * MIB },
    30,
  ],
  ["the account's limit for one stream", 1000, { ...NO_ACCOUNT, streamBytesMax: 20 * MIB }, 16],
] as const)("the limit is four fifths of %s", async ([, spaceMib, account, expectedMib]) => {
  const { quota, probes } = await startQuota({ spaceBytes: spaceMib * MIB }, account);
  expect(quota.bytesMax / MIB).toBeLessThanOrEqual(expectedMib);
  expect(quota.bytesMax / MIB).toBeGreaterThan(expectedMib - 4);
  expect(probes.length).toBeLessThan(12);
});

test("a store that is far from the limit, and does not grow, is not probed again", async () => {
  const { quota, clock, probes } = await startQuota({ spaceBytes: 1000 * MIB });
  probes.length = 0;
  await clock.advance(3_600_000);
  await quota.check();
  expect(probes).toEqual([]);
});

test("one that is near it learns of more space", async () => {
  const server = { spaceBytes: 8 * MIB };
  const { quota, clock } = await startQuota(server);
  server.spaceBytes *= 10;
  await clock.advance(600_000);
  await quota.check();
  expect(quota.bytesMax).toBeGreaterThan(60 * MIB);
});

test("a stated limit that fits takes one probe", async () => {
  const { quota, probes } = await startQuota({ spaceBytes: 100 * MIB }, NO_ACCOUNT, 50 * MIB);
  expect([quota.bytesMax, probes.length]).toEqual([Infinity, 1]);
});

test("if NATS allows no probe, the log asks for max-store-bytes", async () => {
  const { warnings } = await startQuota({ spaceBytes: undefined });
  expect(warnings).toEqual([expect.stringContaining("set max-store-bytes")]);
});
