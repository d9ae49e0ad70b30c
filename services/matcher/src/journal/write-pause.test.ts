import { expect, test } from "vitest";
import { Scope, type Runtime } from "@dunlin/runtime";
import { encodePause } from "@dunlin/wire";
import {
  SeededRandom,
  VirtualClock,
} from "../../../../packages/runtime/src/virtual-clock.testing.ts";
import { MemoryStream } from "../../../../packages/store/src/memory-stream.testing.ts";
import { WritePause } from "./write-pause.ts";

test.for([
  ["for as long as was asked", [encodePause(100)], 100],
  ["for a second at most, whatever was asked", [encodePause(60_000)], 1000],
  ["not at all once the backup has let it go", [encodePause(100), encodePause(0)], 0],
  ["not at all for a request that cannot be read", [Buffer.of(1)], 0],
] as const)("a record is held %s", async ([, requests, heldMs]) => {
  const clock = new VirtualClock();
  const scope = new Scope({ clock, random: new SeededRandom(1), log: {} as Runtime["log"] });
  let hear!: (bytes: Buffer) => void;
  const pause = new WritePause(scope, { subscribe: (_, onMessage) => void (hear = onMessage) });
  const [stream, startedAtMs] = [new MemoryStream("journal"), clock.monotonicMs()];
  let storedAtMs: number | undefined;

  for (const request of requests) hear(request);
  void pause
    .around(stream)
    .append("record", Buffer.of(), 0)
    .then(() => (storedAtMs = clock.monotonicMs()));
  await clock.advance(5000, () => storedAtMs !== undefined);

  expect(storedAtMs! - startedAtMs).toBe(heldMs);
});
