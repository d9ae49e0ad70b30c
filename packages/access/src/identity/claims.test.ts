import { expect, test } from "vitest";
import { expiryMsOf } from "./claims.ts";

test("an expiry that stands for never is still a number in JSON", () => {
  expect(expiryMsOf(1.5)).toBe(1500);
  expect(JSON.stringify(expiryMsOf(Number.MAX_VALUE))).toBe(`${Number.MAX_SAFE_INTEGER}`);
});
