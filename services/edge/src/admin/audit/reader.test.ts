import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeBatch } from "./batches.ts";
import { readAudit } from "./reader.ts";

/** Each batch lies `gap` revisions after the one before, as when those between have been dropped. */
function storeOf(layout: { gap: number; kind: string; size: number }[]) {
  let [revision, atMs] = [0, 0];
  const batches = layout.map(({ gap, kind, size }) => {
    const records = Array.from({ length: size }, () => ({ atMs: ++atMs, kind }));
    return {
      revision: (revision += gap),
      storedAtMs: atMs,
      kind,
      records,
      ...encodeBatch(records),
    };
  });
  const store = {
    readCount: 0,
    records: batches.flatMap(({ records }) => records),
    lastRevision: async () => revision,
    async next(key: string, from: number) {
      store.readCount++;
      return batches.find(
        (each) => each.revision >= from && ["*.*", `${each.kind}.*`].includes(key),
      );
    },
  };
  return store;
}

async function readAll(store, request) {
  const records = [];
  let after;
  do {
    const page = await readAudit(store, { ...request, after });
    records.push(...page.items);
    after = page.next;
  } while (after !== undefined);
  return records;
}

test("pages in either order hold each wanted record once", async () => {
  const batch = fc.record({
    gap: fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 100_000 })),
    kind: fc.constantFrom("change", "read"),
    size: fc.integer({ min: 1, max: 4 }),
  });
  const request = fc.record({
    kind: fc.constantFrom(undefined, "change", "read"),
    sinceMs: fc.nat(20),
    limit: fc.integer({ min: 1, max: 5 }),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(batch), request, async (layout, request) => {
      const store = storeOf(layout);
      const wanted = store.records.filter(
        ({ atMs, kind }) => atMs >= request.sinceMs && kind === (request.kind ?? kind),
      );
      expect(await readAll(store, { ...request, order: "oldest" })).toEqual(wanted);
      expect(await readAll(store, { ...request, order: "newest" })).toEqual(wanted.toReversed());
    }),
  );
});

test.each([
  ["one read for each batch, where none is missing", 1, 51],
  ["a few dozen to cross a million that are gone", 1_000_000, 51 * 42],
])("the newest page takes %s", async (_, gap, readsMax) => {
  const store = storeOf(Array.from({ length: 2000 }, () => ({ gap, kind: "change", size: 1 })));
  const { items } = await readAudit(store, { sinceMs: 0, order: "newest", limit: 50 });
  expect(items).toEqual(store.records.slice(-50).reverse());
  expect(store.readCount).toBeLessThanOrEqual(readsMax);
});
