import { EventEmitter } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { createLogger } from "@dunlin/telemetry";
import type { TiedChild } from "../processes/tied-child.ts";
import { Worker } from "./worker.ts";

test("a worker that hangs before its first word is killed, after time to start", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const child = Object.assign(new EventEmitter(), { kill: vi.fn() });
  const worker = new Worker({
    role: "edge",
    label: "1",
    silentMsMax: 30_000,
    log: createLogger({ level: "silent", format: "json" }),
    onChange() {},
    onMemberDead() {},
    answer: () => Promise.resolve([]),
  });
  worker.attach(child as unknown as TiedChild);
  vi.advanceTimersByTime(90_000);
  expect(child.kill).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1000);
  expect(child.kill).toHaveBeenCalledWith("SIGKILL");
});
