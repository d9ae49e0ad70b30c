import fc from "fast-check";
import { expect, test } from "vitest";
import { systemRandom } from "@dunlin/runtime";
import type { Origin } from "@dunlin/wire";
import { SeenOrigins } from "../../packages/store/src/state/seen-origins.ts";
import { Origins } from "../../services/edge/src/publish/origins.ts";

test("P3 an inbox takes each message once, however routing is repeated, reordered or abandoned", () => {
  const step = fc.tuple(
    fc.constantFrom("create", "create", "route", "route", "route", "settle", "abandon", "reload"),
    fc.nat(7),
  );
  const run = fc.property(fc.array(step, { maxLength: 100, size: "max" }), (steps) => {
    const origins = new Origins(systemRandom);
    let seen = new SeenOrigins([]);
    /** Those that their publisher could still send. An abandoned one always could. */
    const live: Origin[] = [];
    const [abandoned, delivered] = [new Set<Origin>(), new Set<Origin>()];

    for (const [action, pick] of steps) {
      const origin = live[pick % live.length];
      if (action === "create") live.push(origins.create());
      else if (action === "reload") seen = new SeenOrigins(seen.toStored());
      else if (origin === undefined) continue;
      else if (action === "route") {
        // A session's record keeps an origin without its floor.
        const resent = delivered.has(origin) && pick % 2 === 0 ? { ...origin, floor: 0 } : origin;
        expect(seen.add(resent)).toBe(!delivered.has(origin));
        delivered.add(origin);
      } else if (action === "abandon") {
        origins.abandon(origin);
        abandoned.add(origin);
      } else if (!abandoned.has(origin)) {
        origins.settle(live.splice(live.indexOf(origin), 1)[0]!);
      }
    }
  });
  fc.assert(run, { seed: 1883, numRuns: 200 });
});

test("an inbox remembers only as many origins as are unsettled", () => {
  const [origins, seen] = [new Origins(systemRandom), new SeenOrigins([])];
  const unsettled: Origin[] = [];

  for (let count = 0; count < 1000; count++) {
    unsettled.push(origins.create());
    seen.add(unsettled.at(-1)!);
    if (unsettled.length === 3) origins.settle(unsettled.shift()!);
  }

  expect(seen.toStored()).toEqual([[expect.any(String), 997, [997, 998, 999]]]);
});
