import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { ConnectorRoutesFile, ConnectorsFile } from "./connectors-file.ts";

const folder = mkdtempSync(join(tmpdir(), "dunlin-connectors-"));
afterAll(() => rmSync(folder, { recursive: true }));

function write(text: string, name = "connectors.yaml") {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}
const load = (text: string) => new ConnectorsFile(write(text)).load();

function faultsOf(text: string) {
  try {
    load(text);
  } catch (error) {
    return (error as Error).message.replaceAll(`${folder}/`, "").split("\n");
  }
  return [];
}

const EXAMPLE = `
backend:
  type: nats
  url: nats://127.0.0.1:4222
  prefix: iot              # fleet/7/temp is iot.fleet.7.temp
  out: [fleet/+/temp]
  in: [fleet/+/command]
alerts:
  type: webhook
  url: https://example.com/mqtt?key=1
  out: fleet/+/alarm
old-broker:
  type: mqtt
  url: mqtt://ann:p%40ss@127.0.0.1:1884
  out: ["site/#"]
  in:
    - site/#
`;

test("reads each kind, with its defaults", () => {
  expect(load(EXAMPLE)).toMatchObject([
    { name: "backend", prefix: "iot", jetstream: true, tenant: "default", in: ["fleet/+/command"] },
    { address: "https://example.com", out: ["fleet/+/alarm"], tls: {}, signingKeys: [] },
    {
      url: "mqtt://127.0.0.1:1884",
      username: "ann",
      password: "p@ss",
      clientId: "dunlin-old-broker",
      tls: undefined,
      in: ["site/#"],
    },
  ]);
});

test("a file from Windows reads the same", () => {
  expect(load(`\uFEFF${EXAMPLE.replaceAll("\n", "\r\n")}`)).toEqual(load(EXAMPLE));
});

test("only {} stands for no connectors", () => {
  expect(load("{}\n")).toEqual([]);
  for (const text of ["", "# none\n"]) expect(faultsOf(text)[0]).toContain('write "{}"');
});

test("a secret's file is beside the connectors file, is watched, and is not needed by an edge", () => {
  const text = "a: {type: mqtt, url: 'mqtt://h', in: x, username: u, password-file: pw}";
  const source = new ConnectorsFile(write(text));
  expect(source.paths()).toEqual([join(folder, "connectors.yaml"), join(folder, "pw")]);
  expect(() => source.load()).toThrow(/:1: .*"password-file" cannot be used: Cannot read/);
  expect(new ConnectorRoutesFile(write(text)).load()).toEqual([
    { name: "a", type: "mqtt", address: "mqtt://h", tenant: "default", out: [], in: ["x"] },
  ]);
  write("hunter2\r\n", "pw");
  expect(source.load()).toMatchObject([{ password: "hunter2" }]);
});

test("one run gives every fault, each with its line", () => {
  const text = EXAMPLE.replace("prefix: iot", "prefix: $JS")
    .replace("+/command", "#/command")
    .replace("  out: fleet/+/alarm", "  in: fleet/+/alarm")
    .replace("type: mqtt", "type: kafka");
  expect(
    faultsOf(text).map((line) =>
      /^connectors.yaml:(\d+): in "(.*?)", "(.*?)"/.exec(line)?.slice(1),
    ),
  ).toEqual([
    ["5", "backend", "prefix"],
    ["7", "backend", "in"],
    ["8", "alerts", "out"],
    ["11", "alerts", "in"],
    ["13", "old-broker", "type"],
  ]);
});

const URLS = { nats: "nats://h", webhook: "http://h", mqtt: "mqtt://h" };

test.for([
  ["nats", "prefix: dunlin.v1", "uses for itself"],
  ["nats", "prefix: _INBOX", "uses for itself"],
  ["nats", "prefix: iot.>", "first tokens"],
  ["nats", "in: fleet.*.temp", "wildcards are MQTT's"],
  ["nats", "in: a/b, c/d", "as a list"],
  ["nats", "in: #", "has no value"],
  ["nats", "in: $SYS/#", "only the broker"],
  ["nats", "in: $share/g/a", "without $share"],
  ["nats", "strip-prefix: b", 'start with the "strip-prefix"'],
  ["nats", "tenant: a b", "a tenant's name"],
  ["nats", "jetstream: perhaps", "true or false"],
  ["nats", "token: hunter2\n  username: u", "second way to log in"],
  ["nats", "token: hunter2\n  token-file: pw", "keep one"],
  ["nats", "token: ${hunter2}", "placeholder"],
  ["nats", "token:hunter2: x", 'write "token: "'],
  ["nats", "creds-file: connectors.yaml # hunter2", "JWT and seed"],
  ["nats", "tls-ca: connectors.yaml # hunter2", 'no "BEGIN CERTIFICATE"'],
  ["mqtt", "tls-ca: ca.pem", "starts with mqtts://"],
  ["mqtt", "tls-key: key.pem", 'needs a "tls-cert"'],
  ["mqtt", "password: hunter2", 'needs a "username"'],
  ["mqtt", "password: “hunter2”", "curly"],
  ["mqtt", "client_id: x", 'write "client-id: "'],
  ["mqtt", "mqtt-version: 4", "3.1.1"],
  ["mqtt", "url: http://u:hunter2@h", "mqtt://HOST:PORT"],
  ["mqtt", "url: mqtt://u:12/hunter2@h", "%2F"],
  ["mqtt", "url: mqtt://u:hunter2%@h", "%25"],
  ["webhook", "secret: hunter2", "openssl rand"],
  ["webhook", "timeout: 1h", "100ms to 5m"],
  ["webhook", "headers: {Webhook-Id: hunter2}", "which Dunlin sets"],
  ["webhook", "headers: {X-Key: hunter2é}", "ASCII"],
] as const)("%s with %j is refused, and shows no secret", ([type, line, advice]) => {
  const url = line.startsWith("url") ? "" : `url: ${URLS[type]}`;
  const faults = faultsOf(`c:\n  type: ${type}\n  ${url}\n  out: a/#\n  ${line}\n`).join("\n");
  expect(faults).toContain(advice);
  expect(faults).not.toContain("hunter2");
});

test("two bridges cannot share a session", () => {
  const text =
    "x-old: &old {type: mqtt, url: 'mqtt://h', in: x, client-id: same}\na: *old\nb: *old";
  expect(faultsOf(text)).toEqual([expect.stringContaining('in "b", "client-id" is that of "a"')]);
});
