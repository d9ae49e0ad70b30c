import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { afterAll, describe, expect, test } from "vitest";
import { StartupError } from "@dunlin/runtime";
import { addSettingFlags } from "./flags.ts";
import { loadSettings } from "./load.ts";
import { schema, settingNames, type CommandName, type Settings } from "./schema.ts";
import { toVariables } from "./variables.ts";

const folder = mkdtempSync(join(tmpdir(), "dunlin-settings-"));
const file = join(folder, "dunlin.yaml");
afterAll(() => rmSync(folder, { recursive: true }));

interface Input {
  readonly args?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly yaml?: string | Buffer;
}

function load({ args = "start", env = {}, yaml }: Input): Settings {
  if (yaml !== undefined) writeFileSync(file, yaml);
  const [command, ...rest] = args.split(" ") as [CommandName, ...string[]];
  const parser = new Command().action(() => undefined);
  const flags = addSettingFlags(parser, command);
  parser.parse(rest, { from: "user" });
  return loadSettings(command, flags, yaml === undefined ? env : { ...env, DUNLIN_CONFIG: file });
}

function refusal(input: Input): string {
  try {
    load(input);
  } catch (error) {
    expect(error).toBeInstanceOf(StartupError);
    return (error as Error).message.replace(file, "FILE");
  }
  throw new Error("the settings were accepted");
}

test("a flag wins over a variable, a variable over the file, the file over the default", () => {
  const settings = load({
    args: "start --port 1",
    env: { DUNLIN_PORT: "2", DUNLIN_HTTP_PORT: "3" },
    yaml: "port: 4\nhttp-port: 5\nadmin-port: 6\n",
  });
  expect(settings).toMatchObject({ port: 1, "http-port": 3, "admin-port": 6, lease: 10 });
});

describe("values", () => {
  const cases: [string, Partial<Settings>][] = [
    ["start", { "max-packet-size": 8_000_000, "max-queued-bytes": 32 * 2 ** 20 }],
    ["start --max-packet-size 1024", { "max-packet-size": 1024 }],
    ["start --max-inbox-bytes 1.5GiB", { "max-inbox-bytes": 1.5 * 2 ** 30 }],
    ["start --max-inbox-bytes 2kb", { "max-inbox-bytes": 2000 }],
    ["start --max-inbox-bytes=64Mi", { "max-inbox-bytes": 64 * 2 ** 20 }],
    ["start --lease 1.5 --max-keep-alive 30s", { lease: 1.5, "max-keep-alive": 30 }],
    ["start --max-session-expiry 14d --lease 1m", { "max-session-expiry": 1_209_600, lease: 60 }],
    ["start --max-session-expiry 1h30m --lease 1500ms", { "max-session-expiry": 5400, lease: 1.5 }],
    [
      "start --max-session-expiry 1y --max-keep-alive 1.1h",
      { "max-session-expiry": 31_536_000, "max-keep-alive": 3960 },
    ],
    ["start --host 0.0.0.0 --allow-anonymous", { "allow-anonymous": true }],
    ["start --allow-anonymous=false --password-file p", { "allow-anonymous": false }],
    ["start --host [::1]", { host: "::1" }],
    ["start --host 127.0.0.2", { host: "127.0.0.2" }],
    ["start --data-dir=~/d", { "data-dir": join(homedir(), "d") }],
    ["matcher --host 0.0.0.0 --nats-url a", { host: "0.0.0.0" }],
    ["edge --nats-url a:1,b --nats-url tls://c", { "nats-url": ["a:1", "b", "tls://c"] }],
    [
      "start --allowed-origins HTTPS://A.test:443/,*",
      { "allowed-origins": ["https://a.test", "*"] },
    ],
  ];
  test.for(cases)("%s", ([args, expected]) => expect(load({ args })).toMatchObject(expected));

  test("an empty variable or key is not set", () => {
    const settings = load({ env: { DUNLIN_PORT: "" }, yaml: "lease:\nmax-keep-alive: null\n" });
    expect(settings).toMatchObject({ port: 1883, lease: 10, "max-keep-alive": undefined });
  });

  test("every number refuses 0 by name, unless its description gives 0 a meaning", () => {
    for (const name of settingNames) {
      const { kind, description } = schema[name];
      if (!["number", "port", "seconds", "size"].includes(kind.placeholder)) continue;
      const args = `start --${name} 0`;
      if (/; 0 /.test(description)) expect(load({ args })[name]).toBe(0);
      else expect(refusal({ args })).toContain(`--${name} must be`);
    }
  });

  test("a child process reads back exactly its parent's settings", () => {
    const yaml = "nats-url: [a, b]\nnats-token: ' 1,#'\nlease: 1.25\nallowed-origins: ['*']\n";
    const settings = load({ yaml });
    expect(load({ env: toVariables(settings) })).toEqual({ ...settings, config: undefined });
  });
});

describe("the file", () => {
  const clean = "port: 1884\nnats-url:\n  - a\n  - b\nnats-token: '#1'\n";
  const variants = {
    CRLF: clean.replaceAll("\n", "\r\n"),
    "bare CRs": `# Ours\n${clean}`.replaceAll("\n", "\r"),
    "a byte-order mark": `\uFEFF${clean}`,
    "trailing spaces": clean.replaceAll("\n", "  \n"),
    "comments and a document marker": `# Ours\n---\n${clean.replaceAll("\n", " # why\n")}`,
    "a bare secret first, a mark and CRLF": "\uFEFFnats-token: #1\r\nport: 1884\r\nnats-url: a,b",
    JSON: '{"port": 1884, "nats-url": ["a", "b"], "nats-token": "#1"}',
  };
  test.for(Object.entries(variants))("may have %s", ([, yaml]) => {
    expect(load({ yaml })).toEqual(load({ yaml: clean }));
  });

  test.for(["# nothing yet\n", "---\n", "{}"])("may set nothing: %j", (yaml) => {
    expect(load({ yaml }).port).toBe(1883);
  });

  test.for(["x-base", "defaults"])("may merge %s with <<", (key) => {
    const yaml = `${key}: &base\n  port: 1\n  lease: 3\nport: 2\n<<: *base\n`;
    expect(load({ yaml })).toMatchObject({ port: 2, lease: 3 });
  });

  const secrets = [
    "$uper5ecret",
    "pa${ss}",
    "50%off%",
    "0123",
    "1e3",
    "12345678901234567890",
    "a#b",
    "#a",
    "&a",
    "*a",
    "!a",
    "null",
    "&a b",
    "a\\n",
  ];
  test.for(secrets)("gives the secret %s literally", (secret) => {
    const yaml = `nats-url: a\nnats-token: ${secret} # why\n`;
    expect(load({ yaml })["nats-token"]).toBe(secret);
  });

  test("may be a read-only link, and its paths are relative to it", () => {
    writeFileSync(join(folder, "mounted"), "data-dir: store\n", { mode: 0o400 });
    symlinkSync("mounted", join(folder, "link.yaml"));
    const settings = load({ args: `start --config ${join(folder, "link.yaml")}` });
    expect(settings["data-dir"]).toBe(join(folder, "store"));
  });
});

describe("refusals", () => {
  const cases: [Input, string][] = [
    [{ args: "start --prot 1" }, "--prot is not a setting: did you mean --port?"],
    [{ args: "start --zebra" }, '--zebra is not a setting: "dunlin start --help" lists them all.'],
    [{ args: "start 1883" }, "npm start -- --port 1883"],
    [{ env: { DUNLIN_HTTPPORT: "1" } }, "did you mean DUNLIN_HTTP_PORT?"],
    [
      { yaml: "\nlog_level: info" },
      "log_level on line 2 of FILE is not a setting: did you mean log-level?",
    ],
    [{ yaml: "constructor: 1" }, "is not a setting"],
    [{ args: "start --port 70000" }, '--port must be a whole number from 0 to 65535, not "70000".'],
    [{ env: { DUNLIN_LEASE: "0.5" } }, "DUNLIN_LEASE must be a number of seconds from 1"],
    [
      { yaml: "inbox-overflow: x" },
      "on line 1 of FILE must be drop-newest, drop-oldest, end-session or refuse",
    ],
    [{ yaml: "port: [1, 2]" }, "port on line 1 of FILE must be a whole number"],
    [{ yaml: "port: 1\nport: 2" }, "FILE:2: this key is on line 1 too."],
    [{ yaml: " \n" }, "FILE:1: the file is empty"],
    [{ yaml: "listener 1883\nallow_anonymous true" }, "docs/from-mosquitto.md"],
    [{ yaml: "port 1883\nconnection a\naddress b:1883" }, "FILE is a Mosquitto configuration"],
    [{ yaml: "acl-file:\nport: 1" }, "acl-file on line 1 of FILE has no value"],
    [{ yaml: "prot: &p 1\nhttp-port: *p" }, "prot on line 1 of FILE is not a setting"],
    [{ yaml: "x-t: &t abc\nadmin-token: *t" }, "FILE:2: a secret is taken as written"],
    [{ yaml: "mqtt-password: “abc”" }, "curly quotation marks"],
    [{ args: "start --max-session-expiry 2m" }, "could be minutes or months"],
    [{ args: "start --lease 1h30" }, "--lease must be a number of seconds"],
    [{ args: "start --config /dev/zero" }, "it is a device, not a file."],
    [{ args: "start --admin-token-file /dev/zero" }, "it is a device, not a file."],
    [{ yaml: "port 1883" }, 'Expected "name: value"'],
    [{ yaml: "config: other.yaml" }, "cannot be set in a file"],
    [{ args: "start --config /no/such" }, "Cannot read /no/such: no such file or directory."],
    [{ yaml: Buffer.from("data-dir: données", "latin1") }, "FILE:1: this is not UTF-8 text"],
    [{ yaml: Buffer.from("\uFEFFport: 1", "utf16le") }, "FILE:1: this is not UTF-8 text"],
    [{ yaml: "lease: 2\nport:\u00a01" }, "FILE:2: U+00A0 is a no-break space"],
    [{ yaml: "nats-url:\n\u00a0 - a" }, "FILE:2: U+00A0 is a no-break space"],
    [{ env: { DUNLIN_ADMIN_TOKEN: "sésame" } }, "DUNLIN_ADMIN_TOKEN must be printable ASCII"],
    [{ env: { DUNLIN_AUTH_HOOK_TOKEN: "a " } }, "with no space at either end."],
    [
      { args: "start --max-packet-size 256MB" },
      "--max-packet-size must be a size from 128B to 31MiB",
    ],
    [{ args: "start --max-queued-bytes 32M" }, "--max-queued-bytes must be a size"],
    [{ args: "start --receive-maximum 8193" }, "from 1 to 8192"],
    [{ args: "start --host localhost:1883" }, "with no port"],
    [{ args: "start --allowed-origins example.com" }, "must be a list of origins"],
    [{ args: "start --host 0.0.0.0" }, "--allow-anonymous"],
    [{ args: "edge --host :: --nats-url a" }, "--allow-anonymous"],
    [{ args: "start --host 0.0.0.0 --acl-file a" }, "--allow-anonymous"],
    [{ args: "start --allow-anonymous=false" }, "nobody could connect"],
    [{ args: "start --tls-cert c" }, "--tls-cert needs --tls-key."],
    [{ args: "start --tls-require-client-cert" }, "needs --tls-client-ca or --device-registry."],
    [{ args: "start --listeners mqtts" }, "mqtts needs --tls-cert"],
    [{ args: "start --proxy-protocol https" }, "the listeners are mqtt, http."],
    [{ args: "start --mqtt-user me" }, "--mqtt-user needs --mqtt-password."],
    [{ args: "start --jwks-url https://id.example/keys" }, "needs --jwt-audience."],
    [{ args: "start --jwt-secret short" }, "at least 32 bytes"],
    [{ args: "start --jwt-secret a --jwt-key-file b" }, "both set: keep one."],
    [{ args: "start --admin-token a --admin-token-file b" }, "both set: keep one."],
    [{ args: "start --admin-token-file /no/such" }, "--admin-token-file: no such file"],
    [{ args: "edge --nats-url a --nats-token b --nats-creds c" }, "both set: keep one."],
    [{ args: "start --tls-cert c --tls-key k --port 8883" }, "both need port 8883"],
    [{ args: "edge" }, '"dunlin edge" needs --nats-url'],
    [{ args: "start --store-replicas 3" }, "needs a NATS cluster"],
    [{ args: "start --port 8080" }, "--port and --http-port both need port 8080"],
    [{ args: "start --edges 2 --admin-port 8081" }, "both need port 8081"],
    [{ args: "start --edges 2 --port 65535" }, "--port is too high"],
  ];
  test.for(cases)("%j", ([input, expected]) => expect(refusal(input)).toContain(expected));

  const withSecrets: Input[] = [
    { args: "start --nats-tokn=hunter2" },
    { args: "start --nats-token hunter2" },
    { args: "start --nats-token a hunter2" },
    { args: "start --nats-url http://me:hunter2@host" },
    { args: "start --nats-url nats://hunter2#x@host" },
    { args: "start --nats-url nats://me:hunter2%@host" },
    { args: "start --auth-hook-url https://me:hunter2@host/" },
    { args: "start --jwt-secret hunter2" },
    { env: { DUNLIN_NATS_TOKN: "hunter2" } },
    { yaml: "nats-token:hunter2" },
    { yaml: "nats-token=hunter2: x" },
    { yaml: 'nats-token: "hunter2\nport: 1' },
  ];
  test.for(withSecrets)("%j is refused without printing the secret", (input) => {
    expect(refusal(input)).not.toContain("hunter2");
  });
});

describe("secrets as files", () => {
  const path = join(folder, "secret");

  test.for(["0042 #&", "0042 #&\n", "\uFEFF0042 #&\r\n \r\n"])("%j is taken literally", (text) => {
    writeFileSync(path, text);
    const settings = load({ yaml: "mqtt-user: me\nmqtt-password-file: secret" });
    expect(settings["mqtt-password"]).toBe("0042 #&");
    expect(load({ env: toVariables(settings) })["mqtt-password"]).toBe("0042 #&");
  });

  test.for(["", "\n", "hunter2\nhunter3"])("%j is refused", (text) => {
    writeFileSync(path, text);
    expect(refusal({ args: `start --admin-token-file ${path}` })).toBe(
      `${path}, named by --admin-token-file, must be one line of UTF-8 text.`,
    );
  });

  test.for([
    "${T}",
    "${T:-x}",
    "$TOKEN_2",
    "$token",
    "$(cat t)",
    "{{ t }}",
    "{{.Values.t}}",
    "${{ secrets.T }}",
    "%T%",
    "$env:T",
    "<your token>",
    "<%= t %>",
    "#{T}#",
    "__T__",
    '"${T}"',
    "!secret t",
  ])("the placeholder %s is refused, wherever it is given", (text) => {
    writeFileSync(path, `${text}\n`);
    const inputs: Input[] = [
      { yaml: `admin-token: ${text}` },
      { env: { DUNLIN_MQTT_PASSWORD: text } },
      { env: { DUNLIN_NATS_URL: `a,nats://me:${text}@b` } },
      { env: { DUNLIN_NATS_URL: `nats://${text}@b` } },
      { args: `start --jwt-secret-file ${path}` },
      ...(text.includes(" ") ? [] : [{ args: `start --nats-token ${text}` }]),
    ];
    for (const input of inputs) expect(refusal(input)).toContain("holds a placeholder");
  });

  test("a flag's file wins over a variable's secret", () => {
    writeFileSync(path, "flag");
    const env = { DUNLIN_ADMIN_TOKEN: "variable" };
    expect(load({ args: `start --admin-token-file ${path}`, env })["admin-token"]).toBe("flag");
  });

  test("a stronger source's secret leaves no file to reload", () => {
    writeFileSync(path, "file");
    const yaml = "mqtt-user: me\nmqtt-password-file: secret";
    expect(load({ yaml })["mqtt-password-file"]).toBe(path);
    expect(load({ yaml, env: { DUNLIN_MQTT_PASSWORD: "variable" } })).toMatchObject({
      "mqtt-password": "variable",
      "mqtt-password-file": undefined,
    });
  });

  test("a child process is given the file of a secret that is reloaded", () => {
    writeFileSync(path, "old");
    const env = toVariables(load({ yaml: "mqtt-user: me\nmqtt-password-file: secret" }));
    writeFileSync(path, "new");
    expect(load({ env })).toMatchObject({ "mqtt-password": "new", "mqtt-password-file": path });
  });

  test("a matcher does not need an edge's files", () => {
    const args = "matcher --nats-url a --mqtt-user me --mqtt-password-file /no/such";
    expect(load({ args })["mqtt-password"]).toBeUndefined();
  });
});
