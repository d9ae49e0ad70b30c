import { generateKeyPairSync, type KeyObject } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createLogger } from "@dunlin/telemetry";
import { type JWTPayload, SignJWT, UnsecuredJWT } from "jose";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { AccessRefusal, Credentials } from "./access.ts";
import { ConfiguredAccess } from "./configured-access.ts";
import { hashPassword } from "./identity/password-file.ts";
import type { AccessOptions } from "./options.ts";

const log = createLogger({ level: "silent", format: "json" });

function folderWith(files: Record<string, string | Buffer>): (name?: string) => string {
  const folder = mkdtempSync(join(tmpdir(), "dunlin-access-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return (name = "") => join(folder, name);
}

function open(options: Partial<AccessOptions>): ConfiguredAccess {
  const defaults = { allowsAnonymous: false, trustsCommonName: false, log };
  const access = new ConfiguredAccess({ ...defaults, ...options });
  onTestFinished(() => access.close());
  return access;
}

function usingFakeIntervals(): void {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
}

/** The identity, or the kind of refusal. */
const outcome = (access: ConfiguredAccess, given: Partial<Credentials>) =>
  access
    .authenticate({ clientId: "c", address: undefined, ...given })
    .then((login) => login.identity)
    .catch((error: AccessRefusal) => error.kind);

const policyFor = (topic: string) => `{
  "Version": "2012-10-17",
  "Statement": { "Effect": "Allow", "Action": "iot:*", "Resource": "arn:aws:iot:*:*:topic/${topic}" }
}`;

const password = Buffer.from("pw");
const hash = await hashPassword(password, 1);

describe("files as people save them", () => {
  const clean = {
    passwords: `007:${hash}\n# a note\nzoë:${hash}\n`,
    acl: "user zoë\ntopic write küche/#\n",
    tenants: "acme:\n  users: [007]\n  max-byte-rate: 2kB\n",
    "device.json": policyFor("devices/*"),
    "attachments.yaml": "device: 007\n",
  };
  function openSaved(save: (text: string) => string | Buffer): ConfiguredAccess {
    const saved = Object.entries(clean).map(([name, text]) => [name, save(text)]);
    const path = folderWith(Object.fromEntries(saved));
    const files = { passwordFile: path("passwords"), aclFile: path("acl") };
    return open({ ...files, tenantsFile: path("tenants"), policyFolder: path() });
  }

  test.for<[string, (text: string) => string]>([
    ["CRLF", (text) => text.replaceAll("\n", "\r\n")],
    ["CR", (text) => text.replaceAll("\n", "\r")],
    ["a byte-order mark", (text) => `\uFEFF${text}`],
    ["trailing spaces and blank lines", (text) => text.replaceAll("\n", " \t\n\n")],
    ["no last line end", (text) => text.trimEnd()],
  ])("%s", async ([, save]) => {
    const access = openSaved(save);
    const allows = async (username: string, topic: string) => {
      const credentials = { clientId: "c", address: undefined, username, password };
      return access
        .permitsOf((await access.authenticate(credentials)).identity, "c")
        .allows("publish", topic);
    };
    expect(await outcome(access, { username: "007", password })).toMatchObject({ tenant: "acme" });
    expect(access.tenant("acme").byteRateMax).toBe(2000);
    expect([await allows("007", "devices/a"), await allows("007", "küche/a")]).toEqual([
      true,
      false,
    ]);
    expect([await allows("zoë", "devices/a"), await allows("zoë", "küche/a")]).toEqual([
      false,
      true,
    ]);
  });

  test.for([
    ["acl", "küche/#", "küche\u00a0a/#", "acl:2: U+00A0 is a no-break space"],
    ["device.json", "devices", "gera\u0308te", "device.json:3: an accent is apart"],
    ["attachments.yaml", "007", "007\u200b", "attachments.yaml:1: U+200B"],
    ["passwords", clean.passwords, "\n", "passwords:1: the file is empty"],
  ] as const)("what cannot be seen in %s is refused", ([name, from, to, cause]) => {
    const save = (text: string) => (text === clean[name] ? text.replace(from, to) : text);
    expect(() => openSaved(save)).toThrow(cause);
  });

  test.for([
    ["latin1", 3],
    ["utf16le", 1],
  ] as const)("%s is refused at its line", ([encoding, line]) => {
    expect(() => openSaved((text) => Buffer.from(text, encoding))).toThrow(
      `passwords:${line}: this is not UTF-8 text`,
    );
  });
});

describe("passwords", () => {
  test("a password that is changed while it is being checked is refused", async () => {
    usingFakeIntervals();
    const other = await hashPassword(Buffer.from("other"), 1);
    const passwordFile = folderWith({ passwords: `ann:${hash}\nbob:${hash}\n` })("passwords");
    const access = open({ passwordFile });

    const checks = ["ann", "bob"].map((username) => outcome(access, { username, password }));
    writeFileSync(passwordFile, `ann:${other}\nbob:${hash}\n`);
    vi.advanceTimersByTime(10_000);

    expect(await Promise.all(checks)).toMatchObject(["bad-credentials", { username: "bob" }]);
  });

  test("with nothing to check it, a user name proves nothing", async () => {
    const access = open({ allowsAnonymous: true });
    expect(await outcome(access, { username: "admin", password })).toEqual({ tenant: "default" });
  });

  test("a wrong password is refused even where no password is needed", async () => {
    const access = open({ allowsAnonymous: true, user: { name: "me", password: "right" } });
    expect(await outcome(access, {})).toEqual({ tenant: "default" });
    expect(await outcome(access, { username: "me", password })).toBe("bad-credentials");
    expect(await outcome(access, { username: "me" })).toBe("bad-credentials");
  });
});

describe("tokens", () => {
  const [first, second, stranger] = [1, 2, 3].map(() => generateKeyPairSync("ed25519"));
  const pem = [first!, second!]
    .map(({ publicKey }) => publicKey.export({ type: "spki", format: "pem" }))
    .join("");
  const exp = 4_000_000_000;
  const good = { sub: "lamp", iss: "us", aud: "dunlin", exp };
  const names = { usernameClaim: "sub", tenantClaim: "tenant", policiesClaim: "policies" };
  const rules = { issuer: "us", audience: "dunlin", ...names };
  const sign = (claims: JWTPayload, key: KeyObject | Buffer = second!.privateKey) =>
    new SignJWT(claims)
      .setProtectedHeader({ alg: Buffer.isBuffer(key) ? "HS256" : "EdDSA", kid: "any" })
      .sign(key);
  const withKeyFile = () => open({ jwt: { ...rules, keys: { file: folderWith({ pem })("pem") } } });

  test("a token names the user, whatever the client calls itself", async () => {
    const token = await sign({ ...good, tenant: "acme", policies: ["p"] });
    expect(
      await outcome(withKeyFile(), { username: "admin", password: Buffer.from(token) }),
    ).toEqual({
      tenant: "acme",
      username: "lamp",
      policies: ["p"],
      expiresAtMs: (exp + 10) * 1000,
    });
  });

  test("a JWKS is fetched again unasked, and an outage ends no login", async () => {
    usingFakeIntervals();
    const jwks = (...pairs: (typeof first)[]) =>
      Response.json({ keys: pairs.map((pair) => pair!.publicKey.export({ format: "jwk" })) });
    const fetch = vi.spyOn(globalThis, "fetch").mockResolvedValue(jwks(first, second));
    onTestFinished(() => fetch.mockRestore());
    const access = open({ jwt: { ...rules, keys: { url: "http://127.0.0.1/keys" } } });
    const bearerToken = await sign(good);
    const login = await access.authenticate({ clientId: "c", address: undefined, bearerToken });
    const problems: unknown[] = [];
    access.onRulesChanged(() => problems.push(login.problem()));

    fetch.mockResolvedValue(new Response("", { status: 502 }));
    await vi.advanceTimersByTimeAsync(30_000);
    await expect.poll(() => access.reloadables[0]!.failure?.cause).toContain("status 502");
    expect(login.problem()).toBeUndefined();

    fetch.mockResolvedValue(jwks(first));
    await vi.advanceTimersByTimeAsync(30_000);
    await expect.poll(() => problems).toEqual(["the key that signed the token has been removed"]);
    expect(access.reloadables[0]!.failure).toBeUndefined();
  });

  test.for(["RS256", "PS384"])("a token signed with %s is tied to its key", async (alg) => {
    const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    const file = folderWith({ der: publicKey.export({ type: "spki", format: "der" }) })("der");
    const bearerToken = await new SignJWT(good).setProtectedHeader({ alg }).sign(privateKey);
    const access = open({ jwt: { ...rules, keys: { file } } });
    expect(await outcome(access, { bearerToken })).toMatchObject({ username: "lamp" });
  });

  test("a shared secret", async () => {
    const secret = "s".repeat(32);
    const access = open({ jwt: { ...rules, keys: { secret } } });
    const bearerToken = await sign(good, Buffer.from(secret));
    expect(await outcome(access, { bearerToken })).toMatchObject({ username: "lamp" });
  });

  test.for<[string, () => Promise<string> | string]>([
    ["another key", () => sign(good, stranger!.privateKey)],
    ["no signature", () => new UnsecuredJWT(good).encode()],
    ["the public key as a secret", () => sign(good, Buffer.from(pem))],
    ["a past expiry", () => sign({ ...good, exp: 1 })],
    ["no expiry", () => sign({ ...good, exp: undefined })],
    ["another audience", () => sign({ ...good, aud: "mail" })],
    ["another issuer", () => sign({ ...good, iss: "them" })],
    ["no user", () => sign({ ...good, sub: undefined })],
    ["a bad tenant name", () => sign({ ...good, tenant: "a/b" })],
  ])("%s is refused", async ([, make]) => {
    expect(await outcome(withKeyFile(), { bearerToken: await make() })).toBe("bad-credentials");
  });
});

describe("tenants", () => {
  const withTenants = (text: string) => open({ tenantsFile: folderWith({ text })("text") });

  test("a name wins over a wildcard, and a user that two wildcards fit is refused", () => {
    const access = withTenants(
      'a: {users: ["a-*", x-b]}\nb: {users: "*-b"}\n"*": {max-connections: 5}',
    );
    const tenantOf = (username: string) => access.identityOf({ username }).tenant;
    expect(["a-1", "x-b", "y-b", "z"].map(tenantOf)).toEqual(["a", "a", "b", "default"]);
    expect(() => tenantOf("a-b")).toThrow("more than one tenant");
    expect(["a", "z"].map((name) => access.tenant(name).connectionsMax)).toEqual([undefined, 5]);
  });

  test.for([
    ["a:\n  max-connections: 0", ':2: "max-connections" must be a whole number of at least 1.'],
    ["a:\n  max-conections: 1", ':2: "max-conections" is not a key'],
    ["", ":1: there is no tenant here"],
    ["a:\n  users: x, y", ':2: "users" must be a list'],
    ["```yaml\na:\n```", ":1: a Markdown fence or a // comment is not YAML."],
    ["a b:\n", ':1: "a b" must be 1 to 64 letters'],
    ["a: {users: x}\nb: {users: x}", ':2: "x" is in "a" already.'],
    ["a:\n  users:\n    - *-a", ':3: quote a name that starts with "*".'],
  ])("%j is refused", ([text, message]) => expect(() => withTenants(text!)).toThrow(message));
});

test("a client may do nothing with no policy, or if one that it names is missing", () => {
  const path = folderWith({ "a.json": policyFor("*"), "attachments.yaml": 'a: "*"' });
  const access = open({ policyFolder: path() });
  const allows = (identity: object) =>
    access.permitsOf({ tenant: "t", ...identity }, "c").allows("publish", "x");
  expect(allows({ username: "u" })).toBe(true);
  expect(allows({})).toBe(false);
  expect(allows({ username: "u", policies: ["gone"] })).toBe(false);
});
