import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer, Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "@dunlin/runtime";
import { acceptDirectly, acceptHandle, directSocketProblem, handleOf } from "./direct-socket.ts";

/** Our end of a connection, all that it hears, and the client's end. */
async function pair() {
  const server = createServer();
  const port = await listen(server, "127.0.0.1", 0, "port");
  acceptDirectly(server);
  const accepted = new Promise<Socket>((resolve) => server.on("connection", resolve));
  const theirs = connect(port, "127.0.0.1").on("error", () => {});
  const ours = (await accepted).on("error", () => {});
  const chunks: Buffer[] = [];
  ours.on("data", (chunk) => chunks.push(chunk));
  const closed = new Promise((resolve) => ours.on("close", () => resolve(Buffer.concat(chunks))));
  onTestFinished(() => void [ours.destroy(), theirs.destroy(), server.close()]);
  return { ours, theirs, heard: closed as Promise<Buffer> };
}

test("sockets that are read together each hear their own bytes, all before the close", async () => {
  const pairs = await Promise.all([pair(), pair(), pair()]);
  const sent = [10, 100_000, 5_000_000].map((size) => randomBytes(size));

  for (const [index, { ours, theirs }] of pairs.entries()) {
    ours.write(Buffer.from("welcome"));
    theirs.resume().end(sent[index]!);
  }

  for (const [index, { heard }] of pairs.entries()) {
    expect((await heard).equals(sent[index]!)).toBe(true);
  }
});

test("a server that is handed its connections, as a worker's is, makes direct sockets too", async () => {
  const [parent, worker] = [createServer({ pauseOnConnect: true }), createServer()];
  acceptDirectly(worker);
  const theirs = connect(await listen(parent, "127.0.0.1", 0, "port"), "127.0.0.1").end("hello");
  const [paused] = await once(parent, "connection");
  const ours = acceptHandle(worker, handleOf(paused));
  onTestFinished(() => void [ours.destroy(), theirs.destroy(), parent.close()]);

  expect(ours.constructor).not.toBe(Socket);
  expect(String(await once(ours, "data"))).toBe("hello");
});

test("writes stay in order through a full socket and its draining", async () => {
  const { ours, theirs } = await pair();
  const sent: Buffer[] = [];
  const write = (): boolean => ours.write(sent[sent.push(randomBytes(30_001)) - 1]!);

  while (write());
  write();
  const received = buffer(theirs);
  await once(ours, "drain");
  write();
  ours.end();

  expect((await received).equals(Buffer.concat(sent))).toBe(true);
});

test("a late write does not reach the socket that has been given the same descriptor", async () => {
  const old = await pair();
  old.ours.destroy();
  await old.heard;
  const successors = await Promise.all([pair(), pair()]);

  old.ours.write(Buffer.from("late"));

  for (const { ours, theirs, heard } of successors) {
    ours.end();
    expect([await buffer(theirs), await heard].join("")).toBe("");
  }
});

test("a write to a peer that has reset closes the socket, and does not throw", async () => {
  const { ours, theirs, heard } = await pair();
  ours.pause();
  await once(theirs.resetAndDestroy(), "close");

  while (ours.write(Buffer.from("lost")));

  await heard;
  expect(ours.errored).toMatchObject({ syscall: "write" });
});

test("a peer that half-closes still gets an answer that is written at the end of the turn", async () => {
  const { ours, theirs } = await pair();
  ours.write(Buffer.from("welcome "));
  ours.on("data", () => setImmediate(() => ours.write(Buffer.from("pong"))));

  theirs.end("ping");

  expect(String(await buffer(theirs))).toBe("welcome pong");
});

test("the check at start finds nothing wrong with this Node", async () => {
  expect(await directSocketProblem()).toBeUndefined();
});

type Internals = { onconnection?: (status: number, handle: object) => void };

test.for<[string, (internals: Internals) => void, RegExp]>([
  ["has no onconnection", (internals) => (internals.onconnection = undefined), /TypeError/],
  [
    "does not let it be replaced",
    (internals) => {
      const { onconnection } = internals;
      Object.defineProperty(internals, "onconnection", { get: () => onconnection, set() {} });
    },
    /kept the connection's handle/,
  ],
])("the check reports a server whose handle %s", async ([, change, expected]) => {
  const server = createServer();
  server.once("listening", () => change((server as unknown as { _handle: Internals })._handle));

  expect(await directSocketProblem(server)).toMatch(expected);
  expect(server.listening).toBe(false);
});
