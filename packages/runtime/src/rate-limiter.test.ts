import fc from "fast-check";
import { expect, test } from "vitest";
import { RateLimiter, RateLimiters } from "./rate-limiter.ts";

test("no stretch of time admits more than its share, one second's burst and one message", () => {
  const anyMessage = fc.record({
    size: fc.integer({ min: 1, max: 3000 }),
    idleMs: fc.constantFrom(0, 0, 0, 7, 5000),
  });
  const rates = fc.tuple(fc.integer({ min: 1, max: 20 }), fc.integer({ min: 100, max: 20_000 }));
  const run = fc.property(
    rates,
    fc.array(anyMessage, { maxLength: 60, size: "max" }),
    ([count, bytes], messages) => {
      const pace = new RateLimiter(count, bytes);
      let nowMs = 0;
      const admitted = messages.map(({ size, idleMs }) => {
        nowMs += idleMs;
        for (let delayMs; (delayMs = pace.admit(size, nowMs)) > 0;) nowMs += delayMs;
        return { size, atMs: nowMs };
      });

      return admitted.every((first, from) => {
        let bytesBefore = 0;
        return admitted.slice(from).every(({ size, atMs }, countBefore) => {
          const seconds = 1 + (atMs - first.atMs) / 1000;
          const isWithin = countBefore < count * seconds && bytesBefore < bytes * seconds;
          bytesBefore += size;
          return isWithin;
        });
      });
    },
  );
  fc.assert(run, { seed: 1883, numRuns: 200 });
});

const RATES = [
  ["messages", 100, undefined, 10, 1100],
  ["bytes", undefined, 1000, 10, 1100],
  ["the lower of both", 100, 500, 10, 550],
  ["a message larger than a second's bytes", undefined, 1000, 5000, 3],
] as const;

test.for(RATES)("an eager client gets its whole rate: %s", ([, count, bytes, size, expected]) => {
  const pace = new RateLimiter(count, bytes);
  let admitted = 0;

  for (let nowMs = 0; nowMs <= 10_000;) {
    const delayMs = pace.admit(size, nowMs);
    if (delayMs === 0) admitted++;
    nowMs += delayMs;
  }

  expect(Math.abs(admitted - expected)).toBeLessThanOrEqual(1);
});

test("a clock that is set back costs a client nothing", () => {
  const pace = new RateLimiter(1, undefined);

  expect([60_000, 0, 1000].map((nowMs) => pace.admit(1, nowMs))).toEqual([0, 1000, 0]);
});

test("a publisher that keeps coming back keeps its pace, however many others pass", () => {
  const paces = new RateLimiters({ messageRateMax: 1 });
  const [busy, idle] = [paces.of("busy"), paces.of("idle")];

  for (let other = 0; other < 25_000; other++) {
    paces.of(`${other}`);
    if (other % 1000 === 0) paces.of("busy");
  }

  expect(paces.of("busy")).toBe(busy);
  expect(paces.of("idle")).not.toBe(idle);
});
