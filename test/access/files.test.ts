import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hash } from "@node-rs/argon2";
import { expect } from "vitest";
import { ANY_PORTS, BUNDLE, refusal, runJob, scratchFolder, startBroker } from "../cli/command.ts";
import { test } from "../support/fixtures.ts";
import { END, topics } from "../support/messages.ts";
import { as, passwordFile } from "./helpers.ts";

function folderWith(files: Record<string, string>): (name?: string) => string {
  const folder = scratchFolder();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return (name = "") => join(folder, name);
}

const policy = (deniedAction: string) =>
  JSON.stringify({
    Version: "2012-10-17",
    Statement: [
      { Effect: "Allow", Action: "iot:*", Resource: "*" },
      { Effect: "Deny", Action: deniedAction, Resource: "arn:aws:iot:*:*:topic/secret" },
    ],
  });

test("files work as other tools write them", async ({ connect, open }) => {
  const path = folderWith({
    "dunlin.yaml": `x-files: &files
  password-file: passwords
  tenants-file: tenants
  policy-dir: .
<<: *files
max-session-expiry: 14d`,
    passwords: `ann:${await hash(as("ann").password)}\n${await passwordFile("bob")}`,
    tenants: '"*": &limits {max-connections: 1}\nacme: {<<: *limits, users: [ann]}',
    "p.json": JSON.stringify({ policyName: "p", policyDocument: policy("iot:Publish") }),
    "attachments.yaml": "<<: {p: [ann, bob]}",
  });
  const broker = await startBroker({ config: path("dunlin.yaml") });

  const wrong = await open(broker, { username: "ann", password: "wrong" });
  expect(await wrong.tryConnect()).toBe(0x86);
  const ann = await connect(broker, as("ann"));
  await ann.subscribe("#");
  expect(await ann.publish("secret", "")).toBe(0x87);
  await (await connect(broker, as("bob"))).publish("of-another-tenant", "");
  await ann.publish("a", END);
  expect(await ann.receiveUntil(END)).toEqual([]);
  expect(await (await open(broker, as("ann"))).tryConnect()).toBe(0x97);
});

test("a client id with a / gets nothing from a pattern", async ({ connect }) => {
  const path = folderWith({ acl: "topic read #\npattern write devices/%c/#" });
  const broker = await startBroker({ "acl-file": path("acl") });
  const owner = await connect(broker, { clientId: "a" });
  await owner.subscribe("#");

  expect(await (await connect(broker, { clientId: "a/b" })).publish("devices/a/b/c", "")).toBe(
    0x87,
  );
  await owner.publish("devices/a/b", END);
  expect(topics(await owner.receiveUntil(END))).toEqual([]);
});

test("a slip stops the start, and is named", async () => {
  const path = folderWith({
    tenants: "acme:\n  users:\n    ann\n    bob\n",
    acl: "topic #\ntopic deny secret/*\n",
    empty: "",
    "dunlin.yaml": "admin-token: ${ADMIN_TOKEN}\n",
    "p.json": policy("iot:Pubish"),
    "attachments.yaml": "p: ann",
  });
  const start = (flag: string, name?: string) =>
    refusal("start", ...ANY_PORTS, `--data-dir=${scratchFolder()}`, flag, path(name));

  expect(await start("--tenants-file", "tenants")).toContain('tenants:3: "users" must be a list');
  expect(await start("--acl-file", "acl")).toContain("acl:2: this would deny nothing");
  expect(await start("--policy-dir")).toContain('p.json:1: "iot:Pubish" is not an action');
  expect(await start("--config", "dunlin.yaml")).toContain("holds a placeholder");
  expect(await start("--password-file", "empty")).toContain("empty:1: the file is empty");
});

test("a running broker adopts neither an empty file nor a folder with a misnamed policy", async ({
  connect,
}) => {
  const path = folderWith({ "p.json": policy("iot:Publish"), "attachments.yaml": "p: $anonymous" });
  const broker = await startBroker({ "policy-dir": path() });
  broker.expectErrors(/reload/);
  const client = await connect(broker);

  writeFileSync(path("q.jsn"), policy("iot:Receive"));
  await broker.logged(/q\.jsn would not be read/);
  writeFileSync(path("attachments.yaml"), "\n");
  rmSync(path("q.jsn"));
  await broker.logged(/attachments\.yaml:1: the file is empty/);

  expect(await client.publish("a", "")).toBeLessThan(0x80);
  expect(await client.publish("secret", "")).toBe(0x87);
});

test("passwd fills an empty file, and leaves a good one when it deletes the last user", async () => {
  const file = folderWith({ passwords: "" })("passwords");
  function run(...args: string[]) {
    const job = runJob(process.execPath, [BUNDLE, ...args]);
    job.child.stdin.end(args.includes("--iterations=1") ? "secret" : undefined);
    return job.ended();
  }

  expect(await run("passwd", "--iterations=1", file, "ann")).toBe(0);
  expect(await run("passwd", "-D", file, "ann")).toBe(0);
  expect(await run("config", "check", "--password-file", file)).toBe(0);
  expect(await run("passwd", "--iterations=1", file, "bob")).toBe(0);
  expect(readFileSync(file, "utf8")).toMatch(/^bob:\S+\n$/);
});
