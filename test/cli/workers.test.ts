import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { get } from "node:https";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { expect, inject, onTestFinished } from "vitest";
import { listen } from "@dunlin/runtime";
import { ANY_TLS_PORTS, as, basic, passwordFile, post, tlsEndpoint } from "../access/helpers.ts";
import { createAuthority } from "../access/pki.ts";
import { command, openStream, scrape } from "../operations/admin.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { test } from "../support/fixtures.ts";
import { natsUrl, startNats } from "../support/nats.ts";
import { LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";
import {
  ANY_PORTS,
  BUNDLE,
  isRunning,
  launch,
  pidsIn,
  refusal,
  runJob,
  scratchFolder,
  startBroker,
} from "./command.ts";

/** Those of a worker and its replacements, once each has been ready. */
const pidsOf = (broker: Dunlin, worker: number) =>
  broker
    .linesLike({ msg: `worker ${worker} is ready` })
    .map(({ fields }) => fields.childPid as number);

function signal(broker: Dunlin, worker: number, name: NodeJS.Signals): void {
  process.kill(pidsOf(broker, worker).at(-1)!, name);
}

async function replace(broker: Dunlin, worker: number): Promise<void> {
  const count = pidsOf(broker, worker).length;
  signal(broker, worker, "SIGKILL");
  await broker.until("a replacement", () => pidsOf(broker, worker).length > count);
}

/** A metric's value on each numbered worker that has it. */
async function byWorker(broker: Dunlin, name: string): Promise<number[]> {
  const samples = Object.entries(await scrape(broker));
  return samples
    .filter(([key]) => new RegExp(`^dunlin_${name}{worker="\\d+"}`).test(key))
    .map(([, value]) => value);
}

function write(name: string, contents: string): string {
  const path = join(scratchFolder(), name);
  writeFileSync(path, contents);
  return path;
}

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

test("clients are spread evenly, a replacement catches up, and the admin port speaks for all", async ({
  connect,
}) => {
  const broker = await startBroker({ workers: 3 });
  const clients = [];
  for (let count = 0; count < 12; count++)
    clients.push(await connect(broker, { transport: count % 2 ? "ws" : "tcp" }));
  expect(await byWorker(broker, "connections")).toEqual([4, 4, 4]);
  await Promise.all(clients.map((client) => client.subscribe("all")));
  expect((await post(broker, "/topics/all?qos=1", "hi")).status).toBe(200);
  for (const client of clients) expect((await client.receive()).text).toBe("hi");

  const before = await scrape(broker);
  expect(before['dunlin_shards{worker="matcher"}']).toBe(256);
  const stream = await openStream(broker, "watch", { filter: "watched" });
  await replace(broker, 3);
  const after = await scrape(broker);
  const counted = Object.keys(before).filter((key) =>
    /^dunlin_\w+_(total|bucket|sum|count)\b/.test(key),
  );
  expect(counted.filter((key) => !(after[key]! >= before[key]!))).toEqual([]);
  expect(await byWorker(broker, "worker_restarts_total")).toEqual([0, 0, 1]);
  expect(clients.filter((client) => client.closed)).toHaveLength(4);

  for (let count = 0; count < 4; count++) await (await connect(broker)).publish("watched", "hi");
  expect(await byWorker(broker, "connections")).toEqual([4, 4, 4]);
  expect(await byWorker(broker, "connects_total")).toEqual([4, 4, 8]);
  expect(await stream.next()).toMatchObject({ type: "message" });
  expect(await broker.text("/readyz")).toBe("ready\n");
  expect(await broker.text("/")).toContain("<title>");

  expect(await broker.stop()).toEqual({ code: 0, signal: null });
  for (const msg of ["listening", "ready", "Dunlin is running", "stopping", "stopped"])
    expect(broker.linesLike({ msg }), msg).toHaveLength(1);
  expect(broker.faults()).toEqual([expect.stringContaining("worker 3 died; restarting it")]);
  expect(pidsIn(broker.output).filter(isRunning)).toEqual([]);
});

test("kill -9 of each worker and the matcher under traffic loses nothing acknowledged, and closes no port", async ({
  connectMqttJs,
  connect,
}) => {
  // Sessions would be stuck for this long if the dead had to wait out their leases.
  const broker = await startBroker({ workers: 2, lease: 600 });
  const errors: string[] = [];
  const device = async (clientId: string) => {
    const options = { clientId, clean: false, reconnectPeriod: 20 };
    const client = await connectMqttJs(`mqtt://${LOOPBACK}:${broker.port}`, options);
    return client.on("error", (error) => errors.push(error.message));
  };
  const heard = times(2, () => new Set<string>());
  for (const [index, texts] of heard.entries()) {
    const reader = await device(`reader-${index}`);
    await reader
      .on("message", (_, payload) => texts.add(String(payload)))
      .subscribeAsync("data", { qos: 1 });
  }
  const writers = [await device("writer-0"), await device("writer-1")];
  expect(await byWorker(broker, "connections")).toEqual([2, 2]);

  const acknowledged: string[] = [];
  let isOver = false;
  const traffic = writers.map(async (writer, index) => {
    for (let count = 0; !isOver; count++) {
      await writer.publishAsync("data", `${index}/${count}`, { qos: 1 });
      acknowledged.push(`${index}/${count}`);
    }
  });
  const moreTraffic = (count = acknowledged.length + 50) =>
    until("traffic", () => acknowledged.length > count);
  for (const worker of [1, 2]) {
    await moreTraffic();
    await replace(broker, worker);
  }
  // With no worker at all, a client waits for the first replacement.
  for (const worker of [1, 2]) signal(broker, worker, "SIGKILL");
  await broker.until("two deaths", () => broker.linesLike(/died; restarting/).length === 4);
  await connect(broker);
  await moreTraffic();
  process.kill(
    broker.linesLike({ msg: "matcher is ready" })[0]!.fields.childPid as number,
    "SIGKILL",
  );
  await broker.until("its death", () => broker.linesLike(/died; restarting/).length === 5);
  await moreTraffic();
  isOver = true;
  await Promise.all(traffic);

  for (const texts of heard)
    await until("every message", () => acknowledged.every((each) => texts.has(each)));
  expect(errors.filter((message) => message.includes("ECONNREFUSED"))).toEqual([]);
});

test("TLS, PROXY headers, reloads and the edge's own token work on every worker", async ({
  connect,
  open,
}) => {
  const authority = await createAuthority("ours");
  const pems = await authority.issue("broker");
  const [cert, key] = [write("cert", pems.cert), write("key", pems.key)];
  const passwords = write("passwords", await passwordFile("alice"));
  const folder = scratchFolder();
  const broker = await startBroker({
    ...ANY_TLS_PORTS,
    workers: 2,
    "data-dir": folder,
    "tls-cert": cert,
    "tls-key": key,
    "admin-tls-cert": cert,
    "admin-tls-key": key,
    "password-file": passwords,
    "proxy-protocol": "mqtt",
  });
  const [secure, tls] = [tlsEndpoint(broker), { ca: authority.cert }];
  const run = (...args: string[]) =>
    command(broker, ...args, `--admin-tls-cert=${cert}`, `--data-dir=${folder}`);

  // Each stays open, so the next goes to the other worker.
  const handshake = (session?: Buffer) => {
    const socket = connectTls({ host: LOOPBACK, port: secure.port, session, ...tls }).resume();
    onTestFinished(() => void socket.destroy());
    return socket.on("error", () => {});
  };
  const [session] = await once(handshake(), "session");
  const resumes = async () => {
    const socket = handshake(session);
    await once(socket, "secureConnect");
    return socket.isSessionReused();
  };
  expect([await resumes(), await resumes()]).toEqual([true, true]);

  await replace(broker, 1);
  expect([await resumes(), await resumes()]).toEqual([true, true]);

  const readers = [];
  for (const transport of ["tcp", "tcp", "ws", "ws"] as const)
    readers.push(await connect(secure, { tls, transport, ...as("alice") }));
  for (const clientId of ["far-1", "far-2"]) {
    const client = await open(broker, { clientId, ...as("alice") });
    client.write(Buffer.from("PROXY TCP4 192.0.2.7 192.0.2.1 4000 1883\r\n"));
    readers.push(await client.connect());
  }
  await Promise.all(readers.map((reader) => reader.subscribe("a")));
  expect((await post(secure, "/topics/a?qos=1", "hi", { ...tls, ...basic("alice") })).status).toBe(
    200,
  );
  for (const reader of readers) expect((await reader.receive()).text).toBe("hi");
  expect((await run("clients", "list")).match(/192\.0\.2\.7/g)).toHaveLength(2);

  writeFileSync(passwords, await passwordFile("alice", "bob"));
  for (const worker of ["1", "2"]) await broker.logged({ msg: "reloaded", worker });
  for (let count = 0; count < 2; count++) await connect(secure, { tls, ...as("bob") });

  await replace(broker, 2);
  expect(await run("status")).toContain("edge");
  const [response] = await once(
    get(`https://${LOOPBACK}:${broker.adminPort}/readyz`, tls),
    "response",
  );
  expect(await text(response)).toBe("ready\n");
  expect(broker.tokenFiles().length).toBeGreaterThan(0);
  expect(broker.output).not.toContain(broker.ownToken);
});

test("a worker that drains or is stuck gets no clients, and SIGTERM drains them all", async ({
  open,
  connect,
}) => {
  const broker = await startBroker({ workers: 2, lease: 2, "drain-delay": 3 });
  const isReady = (expected: number[]) =>
    expect.poll(() => byWorker(broker, "worker_ready")).toEqual(expected);

  signal(broker, 2, "SIGTERM");
  await isReady([1, 0]);
  const clients = await Promise.all(times(2, () => connect(broker)));
  expect((await byWorker(broker, "connections"))[0]).toBe(2);
  expect(await broker.status("/readyz")).toBe(200);
  await broker.until("a replacement", () => pidsOf(broker, 2)[1]);

  signal(broker, 2, "SIGSTOP");
  // It has the fewest, so this one goes to it, and must not wait until it is killed.
  await (await open(broker)).ended();
  expect(broker.linesLike({ msg: "worker 2 is stuck; killing it" })).toEqual([]);
  await expect.poll(() => broker.text("/readyz")).toBe("ready\nworker 2: not answering\n");
  clients.push(await connect(broker));
  await broker.logged({ msg: "worker 2 is stuck; killing it" });
  await broker.until("a replacement", () => pidsOf(broker, 2)[2]);

  clients.push(await connect(broker));
  expect(await byWorker(broker, "connections")).toEqual([3, 1]);
  // The parent's signal is then this one's second, which must not cut its drain short.
  signal(broker, 1, "SIGTERM");
  const signalledAtMs = performance.now();
  await isReady([0, 1]);
  await until("a signal to count as another", () => performance.now() - signalledAtMs > 600);
  const stopped = broker.stop();
  await expect.poll(() => broker.status("/readyz")).toBe(503);
  clients.push(await connect(broker));
  expect(await Promise.all(clients.map((client) => client.ended()))).toEqual(times(5, () => 0x8b));
  expect(await stopped).toEqual({ code: 0, signal: null });
});

test("dunlin edge follows NATS, outlasts a worker that cannot start, and ends if none can", async ({
  connect,
}) => {
  const nats = await startNats(inject("natsSource"));
  onTestFinished(() => nats.close());
  const acl = write("acl", "topic #\n");
  const flags = { "nats-url": natsUrl(nats), workers: 2 };
  const edge = await launch("edge", { ...flags, "acl-file": acl }).listening();
  await expect.poll(() => edge.text("/readyz")).toBe("not ready\nthere is no matcher\n");
  launch("matcher", flags);
  await edge.ready();
  const client = await connect(edge);

  writeFileSync(acl, "topic a/#/b\n");
  signal(edge, 2, "SIGKILL");
  const failures = () => edge.linesLike({ msg: "worker 2 died; restarting it", code: 2 });
  await edge.until("five failed starts", () => failures().length >= 5);
  const delays = failures().map(({ fields }) => fields.delayMs as number);
  expect(delays[3]).toBe(8 * delays[0]!);
  await client.ping();
  expect(await edge.text("/readyz")).toBe("ready\nworker 2: starting\n");

  await nats.stop();
  await expect.poll(() => edge.text("/healthz")).toContain("ok\nworker 1: NATS is unreachable\n");
  expect(await edge.status("/readyz")).toBe(503);

  signal(edge, 1, "SIGKILL");
  expect(await until("the end", () => edge.exit)).toEqual({ code: 2, signal: null });
  expect(edge.lines.map((line) => line.text)).toContain(
    `${acl}:1: # must be the whole of the last level.`,
  );
});

test("with edges too, each edge has its workers, and none outlives the parent's SIGHUP", async ({
  connect,
}) => {
  const broker = await startBroker({ edges: 2, workers: 2 });
  const edges = broker
    .linesLike({ msg: "ready", role: "edge" })
    .map(({ fields }) => fields as unknown as Dunlin);
  expect(edges).toHaveLength(2);
  const readers = [];
  for (const edge of [...edges, ...edges]) readers.push(await connect(edge));
  for (const edge of edges) expect(await byWorker(edge, "connections")).toEqual([1, 1]);
  await Promise.all(readers.map((reader) => reader.subscribe("a")));
  await readers[0]!.publish("a", "hi");
  for (const reader of readers) expect((await reader.receive()).text).toBe("hi");

  await broker.stop("SIGHUP");
  await expect.poll(() => pidsIn(broker.output).filter(isRunning)).toEqual([]);
});

test.runIf(process.platform === "linux")(
  "a worker with no file descriptor left is passed over",
  async ({ connect }) => {
    const broker = await startBroker({ workers: 2 });
    execFileSync("prlimit", [`--pid=${pidsOf(broker, 2)[0]}`, "--nofile=3:"]);
    for (let count = 0; count < 4; count++) await connect(broker);
    await broker.logged(/worker 2 could not take a connection/);
    expect(await byWorker(broker, "connections")).toEqual([4]);
  },
);

test("a replacement that cannot be spawned is tried again, while the others serve", async ({
  connect,
}) => {
  const broker = await startBroker({ workers: 2 });
  const clients = [await connect(broker), await connect(broker)];
  const parent = broker.linesLike({ msg: "ready" })[0]!.fields.pid as number;
  const limitFiles = (count: number) =>
    execFileSync("prlimit", [`--pid=${parent}`, `--nofile=${count}:`]);
  limitFiles(8);
  signal(broker, 2, "SIGKILL");
  await broker.logged({ msg: "worker 2 could not be started; trying again" });
  limitFiles(1024);
  await broker.until("a replacement", () => pidsOf(broker, 2)[1]);
  expect(clients.filter((client) => client.closed)).toHaveLength(1);
});

test("Ctrl-C stops every worker, after one welcome", async () => {
  const flags = [
    ...ANY_PORTS,
    "--workers=2",
    "--log-format=pretty",
    `--data-dir=${scratchFolder()}`,
  ];
  const job = runJob(process.execPath, [BUNDLE, "start", ...flags]);
  await job.printed(/mosquitto_pub/);
  job.signalGroup("SIGINT");
  expect(await job.ended(), job.stderr).toBe(0);
  expect(job.stdout.match(/Dunlin is running|mqtt:\/\/|WARN|ERROR/g)).toEqual([
    "Dunlin is running",
    "mqtt://",
  ]);
  expect(pidsIn(job.stdout).filter(isRunning)).toEqual([]);
});

test("a taken port, or a file that no worker can read, is one sentence", async () => {
  const server = createServer();
  const port = await listen(server, LOOPBACK, 0, "port");
  onTestFinished(() => void server.close());
  const edge = ["edge", "--workers=2", `--nats-url=nats://${LOOPBACK}:${port}`, ...ANY_PORTS];
  const acl = write("acl", "topic a/#/b\n");

  expect(
    await Promise.all([
      refusal(...edge, `--http-port=${port}`),
      refusal(...edge, `--acl-file=${acl}`),
    ]),
  ).toEqual([
    `Port ${port} on ${LOOPBACK} is already in use: stop what is using it, or choose another with --http-port.`,
    `${acl}:1: # must be the whole of the last level.`,
  ]);
});
