import { Limiter } from "@dunlin/runtime";
import { AccessRefusal } from "../access.ts";

/** Runs a few logins at a time. Past a bound on the cost of those waiting, a login is "busy". */
export function loginLimiter(what: string, runningMax: number, costMax: number): Limiter {
  const refusal = (): Error =>
    new AccessRefusal("busy", `too many clients are waiting for ${what}`);
  return new Limiter(runningMax, { costMax, refusal });
}
