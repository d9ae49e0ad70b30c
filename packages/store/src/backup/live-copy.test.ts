import { expect, test } from "vitest";
import { Scope, type Runtime } from "@dunlin/runtime";
import { SeededRandom, VirtualClock } from "../../../runtime/src/virtual-clock.testing.ts";
import { MemoryStream } from "../memory-stream.testing.ts";
import { copyLive, type Copied } from "./live-copy.ts";

const PULL_ENTRIES = 20;

/**
 * Writes 1, 2, 3 and so on, each to the next of three journals once the last is stored. The bucket
 * gets every fifth number a little later, and loses the one before. Journals are trimmed as it goes.
 */
async function copyUnderTraffic(seed: number, heedsPause: (asked: number) => boolean) {
  const [clock, random] = [new VirtualClock(), new SeededRandom(seed)];
  const scope = new Scope({ clock, random, log: {} as Runtime["log"] });
  const travel = () => scope.sleep(1 + (parseInt(random.hex(1), 16) % 4));
  const journals = ["a", "b", "c"].map((name) => new MemoryStream(name));
  const bucket = new MemoryStream("retained");
  let [written, pausedUntilMs, askedCount] = [0, 0, 0];
  const write = async () => {
    const journal = journals[written % 3]!;
    await journal.append("record", Buffer.from(String(++written)), journal.lastRevision);
    await journal.trim(journal.lastRevision - 30);
    const value = Buffer.from(String(written));
    if (written % 5 > 0) return;
    scope.after(3, () => {
      void bucket.compareAndSet("key", value, bucket.lastRevision);
      void bucket.trim(bucket.lastRevision);
    });
  };
  scope.every(1, () => clock.monotonicMs() >= pausedUntilMs && void write());
  await clock.advance(300, () => false);

  const copyOf = (stream: MemoryStream) => {
    const copied: Copied[] = [];
    const unread = () =>
      stream.entries.filter(({ revision }) => revision > (copied.at(-1)?.revision ?? 0));
    const ask = <T>(answer: () => T) => travel().then(answer).finally(travel);
    const tail = {
      hasMore: () => ask(() => unread().length > 0),
      pull: () =>
        ask(() => ({
          entries: unread().slice(0, PULL_ENTRIES),
          isAtHead: unread().length <= PULL_ENTRIES,
        })),
    };
    return { tail, copied, write: (entries: Copied[]) => void copied.push(...entries) };
  };
  const pauseWrites = (ms: number) => {
    if (ms === 0 || heedsPause(++askedCount)) pausedUntilMs = clock.monotonicMs() + ms;
  };
  const copies = { journals: journals.map(copyOf), retained: copyOf(bucket) };
  const writtenBefore = written;
  let outcome: unknown;
  copyLive({ scope, ...copies, pauseWrites }).then(
    () => (outcome = "copied"),
    (error: Error) => (outcome = error.message),
  );
  await clock.advance(60_000, () => outcome !== undefined);
  scope.end();
  const lastOf = ({ copied }: { copied: Copied[] }) => Number(copied.at(-1)!.value);
  const ends = copies.journals.map(lastOf).sort((a, b) => a - b);
  const isPaused = clock.monotonicMs() < pausedUntilMs;
  return { outcome, ends, retained: lastOf(copies.retained), writtenBefore, isPaused };
}

test.for([
  ["owners that pause", () => true],
  ["owners that miss the first three requests", (asked: number) => asked > 3],
] as const)("under traffic, with %s, the copy is of one instant", async ([, heedsPause]) => {
  for (let seed = 1; seed <= 10; seed++) {
    const { outcome, ends, retained, writtenBefore, isPaused } = await copyUnderTraffic(
      seed,
      heedsPause,
    );

    const last = ends.at(-1)!;
    expect([outcome, isPaused]).toEqual(["copied", false]);
    expect(ends).toEqual([last - 2, last - 1, last]);
    expect(last).toBeGreaterThanOrEqual(writtenBefore);
    // Never newer than the journals, and no older than what they could have marked as written.
    expect(retained).toBeLessThanOrEqual(last);
    expect(retained).toBeGreaterThan(last - 5 - 3);
  }
});

test("a store that never stands still gives no backup, rather than an inconsistent one", async () => {
  const { outcome, isPaused } = await copyUnderTraffic(1, () => false);

  expect([outcome, isPaused]).toEqual([expect.stringContaining("never stood still"), false]);
});
