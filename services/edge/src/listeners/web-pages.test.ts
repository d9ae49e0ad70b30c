import { expect, test } from "vitest";
import type { EdgeOptions } from "../options.ts";
import { webPageProblem } from "./web-pages.ts";

type Case = [string, EdgeOptions["anonymousReach"], string | undefined, string, boolean];

test.for<Case>([
  ["a program", "loopback", undefined, "127.0.0.1:8080", true],
  ["a local page", "loopback", "http://localhost:5173", "localhost:8080", true],
  ["a listed page, behind a proxy", "loopback", "https://app.example", "app.example", true],
  ["another page", "loopback", "https://other.example", "127.0.0.1:8080", false],
  ["a sandboxed page", "loopback", "null", "127.0.0.1:8080", false],
  ["a foreign host", "loopback", undefined, "other.example:8080", false],
  ["any host, on a network", "network", undefined, "mqtt.example:8080", true],
  ["the broker's own address", "network", "http://192.0.2.1:8080", "192.0.2.1:8080", true],
  ["its own private name", "network", "https://dunlin:443", "dunlin:443", true],
  ["a name that a stranger may own", "network", "http://a.example:80", "a.example:80", false],
  ["that name, if credentials are needed", "none", "http://a.example:80", "a.example:80", true],
  ["another page, even so", "none", "https://other.example", "a.example", false],
])("%s", ([, anonymousReach, origin, host, isAllowed]) => {
  const policy = { checksSecrets: false, anonymousReach, allowedOrigins: ["https://app.example"] };
  expect(webPageProblem({ origin, host }, policy) === undefined).toBe(isAllowed);
});
