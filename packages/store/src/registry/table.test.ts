import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Scope, systemRuntime } from "@dunlin/runtime";
import { MemoryStream } from "../memory-stream.testing.ts";
import type { Gap } from "./merge.ts";
import { liveBytesOf, TableWriter } from "./table-writer.ts";
import { Table } from "./table.ts";

type Changes = [key: string, value: string | undefined][];

function open(log = new MemoryStream("registry")) {
  const scope = new Scope(systemRuntime({ error() {}, warn() {} } as never));
  onTestFinished(() => scope.end());
  const table = new Table(log);
  const writer = new TableWriter(scope, log, table);
  const commit = (changes: Changes) =>
    writer.commit(async () => ({ rows: new Map(changes), result: undefined }));
  return { log, scope, table, writer, commit };
}

async function contents(log: MemoryStream, onGap?: (gap: Gap) => void) {
  const table = new Table(log);
  await table.refresh();
  const all = [];
  for await (const rows of onGap ? table.whatIsLeft(onGap) : table.range("")) all.push(...rows);
  return all;
}

const padded = (text: unknown, length = 200) => `${text}`.padEnd(length, ".");
const many = (count: number, value: unknown, from = 0): Changes =>
  Array.from({ length: count }, (_, at) => [`k${((from + at) * 7919) % 100_003}`, padded(value)]);

test("agrees with a map, whatever is merged and trimmed meanwhile", async () => {
  const key = fc.oneof(fc.nat(40).map(String), fc.constantFrom("é", "😀", "\uFFFF", "1/"));
  const value = fc.option(
    fc.nat().map((each) => padded(each, 5000)),
    { nil: undefined, freq: 3 },
  );
  const commits = fc.array(fc.array(fc.tuple(key, value), { maxLength: 12 }), {
    maxLength: 30,
    size: "max",
  });
  const agrees = fc.asyncProperty(commits, async (all) => {
    const { log, commit, writer } = open();
    const [model, reader] = [new Map<string, string | undefined>(), new Table(log)];
    for (const changes of all) {
      await commit(changes);
      await reader.refresh();
      for (const [key, value] of changes) model.set(key, value);
      for (const [key, value] of model) if ((await reader.get(key)) !== value) return false;
    }
    await writer.tidy();
    const left = [...model].filter(([, value]) => value).sort(([a], [b]) => (a < b ? -1 : 1));
    expect(await contents(log)).toEqual(left);
  });
  await fc.assert(agrees, { seed: 1883, numRuns: 25 });
});

test("many rows share a write, a lookup reads one block, and garbage is bounded", async () => {
  const { log, commit, writer, table } = open();
  for (let from = 0; from < 20_000; from += 1000) await commit(many(1000, "a", from));
  await writer.tidy();
  expect(log.lastRevision).toBeLessThan(20_000 / 5);
  expect(log.bytes).toBeLessThan(2.1 * liveBytesOf(table.head.runs));

  const reader = new Table(log);
  await reader.refresh();
  for (let at = 0; at < 1000; at++) expect(await reader.get(`k${at}x`)).toBeUndefined();
  expect(reader.readCount).toBeLessThan(30);
  const before = reader.readCount;
  expect(await reader.get("k7919")).toBe(padded("a"));
  expect(reader.readCount - before).toBeLessThanOrEqual(1);
});

test("a reader's memory is bounded by its cache", async () => {
  const { commit, table } = open();
  const rows = many(1200, "").map(([key]): Changes[0] => [key, padded(key, 20_000)]);
  await commit(rows.slice(0, 99));
  await commit(rows);
  for (const [key, value] of rows) expect((await table.get(key)) === value).toBe(true);
  expect(table.cacheBytes).toBeGreaterThan(15 * 2 ** 20);
  expect(table.cacheBytes).toBeLessThan(17 * 2 ** 20);
});

test("a reader whose pages were trimmed moves on to the newer head", async () => {
  const { log, commit, writer } = open();
  await commit(many(90, "old"));
  const reader = new Table(log);
  await reader.refresh();
  await commit(many(90, "new"));
  await writer.compact();
  expect(await log.at(1)).toBeUndefined();
  expect(await reader.get("k0")).toBe(padded("new"));
});

test("of writers that claim one key at once, one gets it", async () => {
  const log = new MemoryStream("registry");
  const claims = [0, 1, 2, 3].map(async (id) => {
    const { table, writer } = open(log);
    const { result } = await writer.commit(async () => {
      const isFree = (await table.get("certificate")) === undefined;
      const rows = new Map(
        isFree
          ? [
              ["certificate", `${id}`],
              [`device ${id}`, "yes"],
            ]
          : [],
      );
      return { rows, result: isFree };
    });
    return result;
  });
  const winner = (await Promise.all(claims)).indexOf(true);
  expect(await contents(log)).toEqual([
    ["certificate", `${winner}`],
    [`device ${winner}`, "yes"],
  ]);
});

test("a crash at any write leaves all of a commit or none, and its late copy changes nothing (P11)", async () => {
  const outcomes = new Set<number>();
  for (let survived = 0; survived < 12; survived++) {
    const { log, commit } = open();
    for (const key of ["x", "y", "z"]) await commit([[key, "1"]]);
    const append = log.append.bind(log);
    let left = survived;
    const late = new Promise<Parameters<typeof append>>((resolve) => {
      log.append = (...args) => (left-- > 0 ? append(...args) : new Promise(() => resolve(args)));
      void commit(many(99, "doomed")).then(() =>
        setTimeout(() => resolve(["page", Buffer.of(), 0])),
      );
    });
    const write = await late;
    log.append = append;
    const count = (await contents(log)).length - 3;
    outcomes.add(count);
    await open(log).commit([
      ...many(99, "").map(([key]): Changes[0] => [key, undefined]),
      ["x", undefined],
    ]);
    expect(await append(...write)).toBe(false);
    expect((await contents(log)).map(([key]) => key)).toEqual(["y", "z"]);
  }
  expect([...outcomes]).toEqual([0, 99]);
});

test("damage is an error, and what is saved of the rest brings back nothing that was removed", async () => {
  const { log, commit, table } = open();
  await commit([
    ["a", "1"],
    ["m", "1"],
  ]);
  await commit([["m", undefined]]);
  log.entries.find(({ revision }) => revision === table.head.runs[0]!.from)!.value[14]! ^= 1;
  await expect(contents(log)).rejects.toThrow("page 4 of registry is damaged");
  const gaps: Gap[] = [];
  expect(await contents(log, (gap) => gaps.push(gap))).toEqual([["a", "1"]]);
  expect(gaps).toMatchObject([{ from: "m", before: undefined }]);
});
