import { expect, test } from "vitest";
import type { SessionRecord } from "@dunlin/wire";
import { expiresAtMs, willDueAtMs } from "./session-deadlines.ts";

const offline = (delaySeconds: number, expirySeconds: number) =>
  ({ offlineSinceMs: 9000, will: { delaySeconds }, state: { expirySeconds } }) as SessionRecord;

test("a delay runs from when the session went offline, and a will waits for no ended session", () => {
  expect([willDueAtMs(offline(2, 5)), expiresAtMs(offline(2, 5))]).toEqual([11_000, 14_000]);
  expect(willDueAtMs(offline(7, 5))).toBe(14_000);
});

test("what has no delay is due even by a clock that is behind the record's", () => {
  expect([willDueAtMs(offline(0, 5)), expiresAtMs(offline(2, 0))]).toEqual([0, 0]);
});
