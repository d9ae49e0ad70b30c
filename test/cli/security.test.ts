import { readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { ANY_TLS_PORTS, tlsEndpoint } from "../access/helpers.ts";
import { createAuthority } from "../access/pki.ts";
import { test } from "../support/fixtures.ts";
import { BUNDLE, refusal, runJob, scratchFolder, startBroker } from "./command.ts";

async function run(args: string[], input = "") {
  const job = runJob(process.execPath, [BUNDLE, ...args]);
  job.child.stdin.end(input);
  return { code: await job.ended(), stdout: job.stdout, stderr: job.stderr };
}

function write(name: string, text: string): string {
  const path = join(scratchFolder(), name);
  writeFileSync(path, text);
  return path;
}

test("passwd writes a private file, which a local cluster serves over TLS alone", async ({
  connect,
  open,
}) => {
  const passwords = join(scratchFolder(), "passwords");
  const [alice, bob] = [
    { username: "alice", password: "0042 #&" },
    { username: "bob", password: "b" },
  ];
  await Promise.all(
    [alice, bob].map((each) => run(["passwd", passwords, each.username], `${each.password}\r\n`)),
  );
  expect(readFileSync(passwords, "utf8")).toMatch(/^((alice|bob):\$7\$210000\$\S+\n){2}$/);
  expect((await run(["passwd", "-D", passwords, "bob"])).code).toBe(0);
  expect(statSync(passwords).mode & 0o777).toBe(0o600);

  const authority = await createAuthority("ours");
  const { cert, key } = await authority.issue("broker");
  const broker = await startBroker({
    ...ANY_TLS_PORTS,
    edges: 2,
    listeners: "mqtts",
    "tls-cert": write("cert", cert),
    "tls-key": write("key", key),
    "password-file": passwords,
    "mqtt-user": "chart",
    "mqtt-password-file": write("password", "secret\n"),
  });
  const tls = { ca: authority.cert };
  const reader = await connect(tlsEndpoint(broker, 0), { tls, ...alice });
  await reader.subscribe("a");
  const chart = await connect(tlsEndpoint(broker, 1), {
    tls,
    username: "chart",
    password: "secret",
  });
  await chart.publish("a", "hello");

  expect((await reader.receive()).text).toBe("hello");
  expect(await (await open(tlsEndpoint(broker), { tls, ...bob })).tryConnect()).toBe(0x86);
  expect(await (await open(tlsEndpoint(broker), { tls })).tryConnect()).toBe(0x87);
  expect([broker.port, broker.httpPort, await broker.status("/readyz")]).toEqual([0, 0, 200]);
});

test("access check names the deciding rule, and says by its status whether it allows", async () => {
  const acl = write("acl", "user alice\ntopic read a/#\ntopic deny a/secret\n");
  const check = (topic: string) =>
    run(["access", "check", "receive", topic, "--user=alice", `--acl-file=${acl}`]);

  expect(await Promise.all([check("a/1"), check("a/secret")])).toMatchObject([
    { code: 0, stdout: `allowed in tenant default: ${acl}:2: topic read a/#\n` },
    { code: 1, stdout: `denied in tenant default: ${acl}:3: topic deny a/secret\n` },
  ]);
});

test("access check takes the facts that conditions read, and names the one that fails", async () => {
  const Condition = {
    StringEquals: {
      "iot:Connection.Thing.Attributes[site]": "oslo",
      "iot:Certificate.Subject.CommonName": "pump",
    },
    IpAddress: { "aws:SourceIp": "192.0.2.0/24" },
  };
  const Statement = { Effect: "Allow", Action: "iot:Connect", Resource: "*", Condition };
  const policy = write("p.json", JSON.stringify({ Version: "2012-10-17", Statement }));
  writeFileSync(join(dirname(policy), "attachments.yaml"), "p: pump");
  const cert = write("pump.pem", (await (await createAuthority("root")).issue("pump")).cert);
  const facts = [
    `--policy-dir=${dirname(policy)}`,
    `--cert=${cert}`,
    "--device=pump",
    "--attribute=site=oslo",
  ];
  const check = (address: string) =>
    run(["access", "check", "connect", "pump", ...facts, `--address=${address}`]);

  expect(await Promise.all([check("192.0.2.1"), check("198.51.100.1")])).toMatchObject([
    { code: 0, stdout: expect.stringContaining("as its Condition holds") },
    { code: 1, stdout: expect.stringContaining("IpAddress on aws:SourceIp does not hold") },
  ]);
});

test("config check reads the files that the settings name", async () => {
  const [good, bad] = [write("acl", "topic a\n"), write("acl", "\ntopic a/#/b\n")];
  const check = (acl: string) => [
    "config",
    "check",
    "--config",
    write("dunlin.yaml", `acl-file: ${acl}`),
  ];

  expect(await Promise.all([run(check(good)), refusal(...check(bad))])).toMatchObject([
    { code: 0, stderr: "" },
    `${bad}:2: # must be the whole of the last level.`,
  ]);
});
