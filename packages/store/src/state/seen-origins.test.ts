import { expect, test } from "vitest";
import { SeenOrigins } from "./seen-origins.ts";

const origin = (series: string, number: number, floor = 0) => ({ series, number, floor });

test("numbers below a series' floor are forgotten, and still not taken for new", () => {
  const seen = new SeenOrigins([]);
  for (let number = 0; number < 100; number++) seen.add(origin("a", number, number - 1));

  expect(seen.toStored()).toEqual([["a", 98, [98, 99]]]);
  expect([seen.add(origin("a", 5)), seen.add(origin("b", 5))]).toEqual([false, true]);
});

test("past 256 series, the one heard longest ago is forgotten", () => {
  const seen = new SeenOrigins([]);
  for (let series = 0; series < 256; series++) seen.add(origin(`s${series}`, 0));

  seen.add(origin("s0", 1));
  seen.add(origin("newest", 0));

  const kept = seen.toStored().map(([series]) => series);
  expect([kept.length, kept[0], ...kept.slice(-2)]).toEqual([256, "s2", "s0", "newest"]);
});

test("past 32,768 numbers, those that were stored included, the oldest are forgotten", () => {
  const seen = new SeenOrigins([["a", 0, Array.from({ length: 32_768 }, (_, number) => number)]]);

  for (let number = 0; number < 10; number++) seen.add(origin("b", number));

  const spans = seen.toStored().map(([, , numbers]) => [numbers[0], numbers.length]);
  expect(spans).toEqual([
    [10, 32_758],
    [0, 10],
  ]);
});
