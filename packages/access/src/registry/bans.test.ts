import { expect, test } from "vitest";
import { Bans, banValueOf, type Ban } from "./bans.ts";

function banning(ban: Omit<Ban, "atMs">) {
  const bans = new Bans();
  bans.replace([{ ...ban, value: banValueOf(ban.kind, ban.value)!, atMs: 0 }]);
  return bans;
}

test.each([
  ["10.1.2.3", "10.1.2.3"],
  ["10.1.2.3/8", "10.0.0.0/8"],
  ["::ffff:10.1.2.3", "10.1.2.3"],
  ["0.0.0.0/0", "0.0.0.0/0"],
  ["2001:DB8:0::1/32", "2001:db8::/32"],
  ["::1", "::1"],
  ["1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7:8"],
  ["10.0.0.0/33", undefined],
  ["10.0.0", undefined],
  ["10.0.0.0/", undefined],
  ["example.com", undefined],
])("the address %s is kept as %s", (text, value) => {
  expect(banValueOf("address", text)).toBe(value);
});

test.each([
  ["10.0.0.0/8", "10.255.0.1", true],
  ["10.0.0.0/8", "::ffff:10.0.0.1", true],
  ["10.0.0.0/8", "11.0.0.0", false],
  ["2001:db8::/32", "2001:db8:ffff::1", true],
  ["fe80::/10", "fe80::1%eth0", true],
  ["2001:db8::/32", "2001:db9::", false],
  ["::/0", "10.0.0.1", false],
  ["0.0.0.0/0", "::1", false],
  ["0.0.0.0/0", undefined, false],
])("a ban of %s, for a client at %s: %s", (value, address, isBanned) => {
  expect(banning({ kind: "address", value }).has({ clientId: "c", address })).toBe(isBanned);
});

test("a ban holds for its own kind, tenant and time", () => {
  const client = { clientId: "x" };
  expect(banning({ kind: "user", value: "x" }).has(client, "a", "y")).toBe(false);
  expect(banning({ kind: "user", value: "y" }).has(client, "a", "y")).toBe(true);
  const inTenant = banning({ kind: "client", value: "x", tenant: "a" });
  expect([undefined, "a", "b"].map((each) => inTenant.has(client, each))).toEqual([
    false,
    true,
    false,
  ]);
  expect(banning({ kind: "client", value: "x", untilMs: Date.now() - 1 }).has(client)).toBe(false);
  expect(banning({ kind: "client", value: "x", untilMs: Date.now() + 1e6 }).has(client)).toBe(true);
});
