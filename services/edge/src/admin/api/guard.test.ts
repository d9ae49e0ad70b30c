import { expect, test } from "vitest";
import type { HttpError } from "../../http-error.ts";
import { guard } from "./guard.ts";
import { Operators } from "./operators.ts";

const [local, open, bearer] = ["127.0.0.1:9080", "0.0.0.0", "Bearer secret"];
const proxied = { host: "mqtt.example", origin: "https://mqtt.example" };

test.for([
  ["loopback needs no token", "127.0.0.1", undefined, { host: local }, 200],
  ["by name", "127.0.0.1", undefined, { host: "LOCALHOST:1" }, 200],
  ["over IPv6", "::1", undefined, { host: "[::1]:9080" }, 200],
  ["its own page", "127.0.0.1", undefined, { host: local, origin: `http://${local}` }, 200],
  [
    "another local page",
    "127.0.0.1",
    undefined,
    { host: local, origin: "http://127.0.0.1:3000" },
    403,
  ],
  ["a sandboxed page", "127.0.0.1", undefined, { host: local, origin: "null" }, 403],
  ["a name that begins like loopback", "127.0.0.1", undefined, { host: "127.0.0.1.example" }, 403],
  [
    "another site's image",
    "127.0.0.1",
    undefined,
    { host: local, "sec-fetch-site": "cross-site" },
    403,
  ],
  [
    "another port's image",
    "127.0.0.1",
    undefined,
    { host: local, "sec-fetch-site": "same-site" },
    403,
  ],
  [
    "its own page's GET",
    "127.0.0.1",
    undefined,
    { host: local, "sec-fetch-site": "same-origin" },
    200,
  ],
  ["no Host", "127.0.0.1", undefined, {}, 403],
  ["a token that is set is needed on loopback", "127.0.0.1", "secret", { host: local }, 401],
  [
    "with it, a proxy may keep its own name and scheme",
    "127.0.0.1",
    "secret",
    { ...proxied, authorization: bearer },
    200,
  ],
  ["but the token is still needed there", "127.0.0.1", "secret", proxied, 401],
  ["and with none set, a proxy's name is refused", "127.0.0.1", undefined, proxied, 403],
  [
    "another site's image is refused even so",
    "127.0.0.1",
    "secret",
    { host: local, "sec-fetch-site": "cross-site" },
    403,
  ],
  ["beyond loopback it is off with no token", open, undefined, { host: local }, 403],
  [
    "with one, any Host will do",
    open,
    "secret",
    { host: "mqtt.example", authorization: bearer },
    200,
  ],
  ["a wrong token", open, "secret2", { host: local, authorization: bearer }, 401],
] as const)("%s", ([, host, token, headers, expected]) => {
  let status = 200;
  try {
    guard({ host, operators: new Operators({ adminToken: token }) }, headers, {});
  } catch (error) {
    status = (error as HttpError).status;
  }
  expect(status).toBe(expected);
});

test.for([
  ["127.0.0.1", "127.0.0.2", true],
  ["::ffff:127.0.0.1", "::ffff:127.0.0.2", true],
  ["192.0.2.1", "192.0.2.1", true],
  ["192.0.2.7", "192.0.2.1", false],
  [undefined, undefined, false],
] as const)("an edge's own token from %s to %s: %s", ([remoteAddress, localAddress, isGood]) => {
  const exposure = { host: open, operators: new Operators({ ownToken: "secret" }) };
  const ask = (): void =>
    guard(exposure, { authorization: bearer }, { remoteAddress, localAddress });
  if (isGood) expect(ask).not.toThrow();
  else expect(ask).toThrow("off until admin-token is set");
});

test("an edge's own token stays on its machine when others open the API to a network", () => {
  const operators = new Operators({ adminToken: "other", ownToken: "secret" });
  const ends = { remoteAddress: "192.0.2.7", localAddress: "192.0.2.1" };
  expect(() => guard({ host: open, operators }, { authorization: bearer }, ends)).toThrow("wrong");
});

test("over TLS, the console's own origin is an https one", () => {
  const exposure = { host: "127.0.0.1", operators: new Operators({}) };
  const ask = (origin: string) => guard(exposure, { host: local, origin }, { encrypted: true });
  expect(ask(`https://${local}`).name).toBe("anonymous");
  expect(() => ask(`http://${local}`)).toThrow("another origin");
});
