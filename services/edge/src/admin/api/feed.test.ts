import { expect, onTestFinished, test, vi } from "vitest";
import { Feed } from "./feed.ts";

test.for([
  ["a reader that has stopped", 100_000, 11],
  ["a flood", 1, 1000],
] as const)("%s costs a bounded queue, and is told what it missed", ([, bytes, keptCount]) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const feed = new Feed(new AbortController().signal);
  feed.open();
  for (let count = 0; count < 5000; count++) feed.send(() => ({ text: "x".repeat(bytes) }));
  const read = () => String(feed.read()).trim().split("\n");
  expect(read()).toHaveLength(1 + keptCount);
  vi.advanceTimersByTime(1000);
  expect(read()).toEqual([`{"type":"skipped","count":${5000 - keptCount}}`]);
});
