import { afterEach, expect, test, vi } from "vitest";
import { Progress } from "./progress.ts";

afterEach(() => void vi.useRealTimers());

test.for([
  [false, ["Copying: 5.0 KiB of about 10.0 KiB (50%)\n", "Copying: 6.0 KiB (100%)\n"], 2],
  [true, ["\x1b[KCopying: 1.0 KiB of about 10.0 KiB (10%)\r"], 7],
] as const)("progress is shown at a pace that suits a terminal: %s", ([isTTY, first, count]) => {
  vi.useFakeTimers();
  const lines: string[] = [];
  const progress = new Progress("Copying", 10_240, {
    isTTY,
    write: (line) => lines.push(String(line)) > 0,
  });

  for (let second = 0; second < 6; second++) {
    vi.advanceTimersByTime(1000);
    progress.add(1024);
  }
  progress.end();

  expect([lines.slice(0, first.length), lines.length]).toEqual([first, count]);
});
