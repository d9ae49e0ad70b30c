import { Scope } from "@dunlin/runtime";
import { createLogger } from "@dunlin/telemetry";
import { expect, onTestFinished } from "vitest";
import {
  SeededRandom,
  VirtualClock,
} from "../../../../packages/runtime/src/virtual-clock.testing.ts";
import { Tally } from "./tally.ts";

/** The test fails if any background work does. */
export function fakeRuntime() {
  const clock = new VirtualClock();
  const log = createLogger({ level: "silent", format: "json", output: { on() {} } as never });
  const scope = new Scope({ clock, random: new SeededRandom(1), log });
  const errors: unknown[] = [];
  scope.report = (error) => void (scope.isOver || errors.push(error));
  onTestFinished(() => expect(errors).toEqual([]));
  return { clock, scope, tally: new Tally(log) };
}
