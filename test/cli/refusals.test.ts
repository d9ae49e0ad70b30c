import { readdir, truncate, writeFile } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "@dunlin/runtime";
import manifest from "../../package.json" with { type: "json" };
import { Child } from "../support/child.ts";
import { natsBinary } from "../support/nats-source.ts";
import { LOOPBACK } from "../support/ports.ts";
import { ANY_PORTS, BUNDLE, refusal, runJob, scratchFolder, startBroker } from "./command.ts";

async function serve(onSocket?: (socket: Socket) => void): Promise<number> {
  const server = createServer(onSocket);
  onTestFinished(() => void server.close());
  return listen(server, LOOPBACK, 0, "port");
}

async function plainNats(...args: string[]): Promise<string> {
  const nats = new Child("nats", await natsBinary(), ["-a", LOOPBACK, "-p", "-1", ...args]);
  onTestFinished(async () => void (await nats.kill()));
  return (await nats.logged(/Listening for client connections/)).text.split(" ").at(-1)!;
}

test("--version and --help answer on standard output", async () => {
  const version = runJob(BUNDLE, ["--version"]);
  const help = runJob(BUNDLE, ["matcher", "--help"]);
  const demoHelp = runJob(BUNDLE, ["demo", "--help"]);
  expect([await version.ended(), await help.ended(), await demoHelp.ended()]).toEqual([0, 0, 0]);
  expect(demoHelp.stdout).not.toContain("--config");
  expect(version.stdout).toBe(`${manifest.version}\n`);
  expect(help.stdout).toContain("--nats-url");
  expect(help.stdout).not.toContain("--max-packet-size");
});

test("a mistyped command, a mistyped setting, a bad value and a missing one", async () => {
  expect(await refusal("strat")).toBe("Unknown command 'strat': did you mean start?");
  expect(await refusal("start", "--prot", "1")).toContain("did you mean --port?");
  expect(await refusal("start", "--port", "x")).toContain("--port must be a whole number");
  expect(await refusal("start", "--port")).toContain("'--port <port>' argument missing");
});

test("a mistyped flag is not taken for an argument, and its value is not printed", async () => {
  expect(
    await Promise.all([
      refusal("retained", "export", "--tenat"),
      refusal("sessions", "delete", "--admin-tokn=hunter2"),
      refusal("clients", "show", "a", "hunter2"),
    ]),
  ).toEqual([
    "Unknown option '--tenat': did you mean --tenant?",
    expect.stringMatching(/^Unknown option '--admin-tokn': (?!.*hunter2)/),
    `Too many arguments for 'show'. Expected 1 argument but got 2: see "dunlin --help".`,
  ]);
});

test("a huge file, a device or Mosquitto's configuration, where a file of ours should be", async () => {
  const folder = scratchFolder();
  const [huge, conf] = [join(folder, "huge"), join(folder, "mosquitto.conf")];
  await writeFile(huge, "");
  await truncate(huge, 600e6);
  await writeFile(conf, "# Every line of the one that it ships is a comment.\n#listener 1883\n");
  const check = (...args: string[]) => refusal("config", "check", ...args);

  expect(await check("--admin-token-file", huge)).toContain("it is larger than 64 KiB.");
  expect(await check("--acl-file", huge)).toContain("it is larger than 128 MiB.");
  expect(await check("--tenants-file", "/dev/zero")).toContain("it is a device");
  expect(await check("--config", conf)).toContain("is a Mosquitto configuration");
  expect(await refusal("passwd", "-D", folder, "ann")).toContain("it is not a file");
});

test("a backup of a mistyped data folder makes nothing", async () => {
  const folder = scratchFolder();
  const typo = join(folder, "typo");
  expect(await refusal("backup", join(folder, "new"), "--data-dir", typo)).toContain(
    `no store in ${typo}`,
  );
  expect(await readdir(folder)).toEqual([]);
});

test.for([
  ["port", "1"],
  ["http-port", "1"],
  ["admin-port", "1"],
  ["port", "2"],
])("a taken --%s, with %s matchers", async ([name, matchers]) => {
  const port = await serve();
  const args = [`--${name}=${port}`, `--matchers=${matchers}`, `--data-dir=${scratchFolder()}`];
  expect(await refusal("start", ...ANY_PORTS, ...args)).toBe(
    `Port ${port} on ${LOOPBACK} is already in use: stop what is using it, or choose another with --${name}.`,
  );
});

test("a data folder in use, whose broker carries on", async () => {
  const folder = scratchFolder();
  const first = await startBroker({ "data-dir": folder });
  expect(await refusal("start", ...ANY_PORTS, "--data-dir", folder)).toContain(
    `The data folder ${folder} is in use by another Dunlin`,
  );
  expect(await first.status("/readyz")).toBe(200);
});

test("an embedded server that cannot start", async () => {
  const folder = scratchFolder();
  await writeFile(join(folder, "jetstream"), "not a folder");
  expect(await refusal("start", ...ANY_PORTS, "--data-dir", folder)).toMatch(
    /^The embedded nats-server could not start .*not a directory/,
  );
});

test("a NATS that is too old", async () => {
  const info = {
    version: "2.9.10",
    proto: 1,
    headers: true,
    jetstream: true,
    max_payload: 2 ** 20,
  };
  const port = await serve((socket) => {
    socket.on("error", () => {}).write(`INFO ${JSON.stringify(info)}\r\n`);
    socket.on("data", (data) => data.includes("PING") && socket.write("PONG\r\n"));
  });
  expect(await refusal("edge", ...ANY_PORTS, `--nats-url=${LOOPBACK}:${port}`)).toMatch(
    /2\.9\.10 is too old.*2\.10\.27/,
  );
});

test("a NATS without JetStream", async () => {
  const url = await plainNats();
  expect(await refusal("matcher", ...ANY_PORTS, "--nats-url", url)).toContain("no JetStream");
});

test("a NATS that refuses our token", async () => {
  const url = await plainNats("--auth", "right");
  const sentence = await refusal("start", ...ANY_PORTS, "--nats-url", url, "--nats-token=hunter2");
  expect(sentence).toContain("refused our credentials");
  expect(sentence).not.toContain("hunter2");
});
