import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { AUDIT_BATCH_BYTES_MAX } from "@dunlin/store";
import { createLogger } from "@dunlin/telemetry";
import { AuditLog } from "./audit-log.ts";
import { decodeBatch, encodeBatch } from "./batches.ts";
import { detailsOf } from "./details.ts";

const ann = { name: "ann", role: "admin", seesPayloads: true } as const;
const event = (kind, id = 0) => ({ kind, action: "act", details: { id }, outcome: "done" });

beforeEach(() => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
});

function setUp() {
  const store = {
    isDown: false,
    attempts: [] as string[],
    batches: [] as Buffer[],
    open: async () => {},
    async append(_key: string, value: Buffer, id: string) {
      store.attempts.push(id);
      if (store.isDown) throw new Error("no space left on device");
      store.batches.push(value);
    },
  };
  const log = createLogger({ level: "silent", format: "json" });
  const audit = new AuditLog({ log, storeBytesMax: undefined, store: () => store });
  return { store, audit, stored: () => store.batches.flatMap(decodeBatch) };
}

test("each change is stored before it is answered, however like the last", async () => {
  const { audit, stored } = setUp();
  for (const count of [1, 2]) {
    await audit.record(ann, event("change"));
    expect(stored()).toHaveLength(count);
  }
});

test("ten minutes of flood cost a bounded number of writes, and then nothing runs", async () => {
  const { audit, store, stored } = setUp();
  for (let id = 0; id < 60_000; id++) {
    void audit.record(undefined, event("refusal", id));
    if (id % 100 === 0) await vi.advanceTimersByTimeAsync(1000);
  }
  await vi.advanceTimersByTimeAsync(120_000);
  expect(stored().reduce((sum, { count }) => sum + count, 0)).toBe(60_000);
  expect(store.batches.length).toBeLessThan(60);
  expect(vi.getTimerCount()).toBe(0);
});

test("a store that refuses holds up no change, and gets what waited, changes first", async () => {
  const { audit, store, stored } = setUp();
  store.isDown = true;
  await audit.record(ann, event("change", -1));
  await audit.record(ann, event("read"));
  for (let id = 0; id < 1005; id++) await audit.record(ann, event("change", id));
  expect(new Set(store.attempts).size).toBe(1);
  store.isDown = false;
  await vi.advanceTimersByTimeAsync(2000);
  expect(stored().map(({ kind }) => kind)).toEqual([...Array(1001).fill("change"), "read"]);
  expect(audit.metrics()).toMatchObject([{ value: 5 }]);
});

test("while the store refuses, one tenant's changes take no room or turn from others", async () => {
  const { audit, store, stored } = setUp();
  const [amy, bob] = ["amy", "bob"].map((name) => ({ ...ann, name, tenant: name }));
  store.isDown = true;
  for (let id = 0; id < 1100; id++) await audit.record(amy, event("change", id));
  for (const by of [bob, ann]) await audit.record(by, event("change"));
  store.isDown = false;
  await vi.advanceTimersByTimeAsync(2000);
  const early = stored().slice(0, 100);
  expect(new Set(early.map(({ operator }) => operator))).toEqual(new Set(["amy", "ann", "bob"]));
});

test("the largest record fits in a batch, and keeps only the fields that are named", () => {
  const text = "\u0000".repeat(65_535);
  const messages = Array(1000).fill({ topic: text, payload: "SECRET" });
  const request = { tenant: text, password: "SECRET", messages, objects: [{ key: "SECRET" }] };
  const details = detailsOf(request, ["tenant", "messages.topic", "objects"]);
  const name = "n".repeat(64);
  const record = {
    ...event("refusal"),
    atMs: Date.now(),
    operator: name,
    tenant: name,
    address: name,
    details,
    count: 1,
  };
  const { value } = encodeBatch([record, record]);
  expect(value.length).toBeLessThanOrEqual(AUDIT_BATCH_BYTES_MAX);
  expect(String(value)).not.toContain("SECRET");
  expect(details.messages).toBe(1000);
});
