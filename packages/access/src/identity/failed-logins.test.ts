import { expect, test } from "vitest";
import { AccessRefusal } from "../access.ts";
import { FailedLogins } from "./failed-logins.ts";

function rig() {
  const state = { nowMs: 0, steps: [] as (number | "check")[], hold: Promise.resolve() };
  const logins = new FailedLogins(
    () => state.nowMs,
    (ms) => (state.steps.push(ms), state.hold),
  );
  const attempt = (username: string, isRight: boolean, address = "10.0.0.1", clientId = "c") =>
    logins.attempt({ clientId, username, password: Buffer.of(1), address }, async () => {
      state.steps.push("check");
      if (!isRight) throw new AccessRefusal("bad-credentials", "wrong");
    });
  /** What one attempt goes through: its waits, and its check. */
  const stepsOf = async (...args: Parameters<typeof attempt>) => {
    state.steps = [];
    await attempt(...args).catch(() => {});
    return state.steps;
  };
  const fail = async (count: number, address?: string) => {
    for (let at = 0; at < count; at++) await stepsOf("eve", false, address);
  };
  return { state, attempt, stepsOf, fail };
}

test("after ten failures a name waits before it is checked, longer each time, up to 5 s", async () => {
  const { stepsOf, fail, state } = rig();
  await fail(9);
  expect(await stepsOf("eve", false)).toEqual(["check"]);
  expect(await stepsOf("eve", false)).toEqual(["check", 100]);
  expect(await stepsOf("eve", true)).toEqual([100, "check"]);
  await fail(100);
  expect(await stepsOf("eve", false)).toEqual([5000, "check"]);
  state.nowMs += 600_000;
  expect(await stepsOf("eve", false)).toEqual(["check"]);
});

test("others at that address are not slowed, unless they fail too", async () => {
  const { stepsOf, fail } = rig();
  await fail(20);
  expect(await stepsOf("lamp", true)).toEqual(["check"]);
  expect(await stepsOf("eve", false, "10.0.0.2")).toEqual(["check"]);
  expect(await stepsOf("guess", false)).toEqual(["check", 1100]);
  // A client that shares the failing name waits once.
  expect(await stepsOf("eve", true, "10.0.0.1", "good")).toEqual([1100, "check"]);
  await fail(1);
  expect(await stepsOf("eve", true, "10.0.0.1", "good")).toEqual(["check"]);
});

test("a /64 of IPv6 is one address", async () => {
  const { stepsOf, fail } = rig();
  await fail(11, "2001:db8::1");
  expect(await stepsOf("eve", false, "2001:db8::ffff:2")).toEqual([100, "check"]);
  expect(await stepsOf("eve", false, "2001:db8:0:1::1")).toEqual(["check"]);
});

test("guesses in parallel are refused unchecked past a bound, and a good device still gets in", async () => {
  const { attempt, fail, state } = rig();
  await fail(11);
  state.hold = new Promise(() => {});
  for (let at = 0; at < 32; at++) void attempt("eve", false);
  await expect(attempt("eve", true)).rejects.toMatchObject({ kind: "busy" });
  await attempt("lamp", true);
});
