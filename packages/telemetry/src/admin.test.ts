import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, expect, test } from "vitest";
import { listen, StartupError } from "@dunlin/runtime";
import { Routes, startAdmin } from "./admin.ts";
import { createLogger } from "./logger.ts";

let isReady = false;
const options = {
  listen,
  host: "127.0.0.1",
  port: 0,
  log: createLogger({ level: "silent", format: "json" }),
  health: () => ({ isReady, problems: [] }),
  routes: [new Routes().get("/broken", () => Promise.reject(new Error("a fault")))],
};
const admin = await startAdmin(options);
afterAll(() => admin.stop());

async function status(path: string, method = "GET"): Promise<number> {
  return (await fetch(`http://127.0.0.1:${admin.port}${path}`, { method })).status;
}

test("/readyz follows readiness, and /healthz does not", async () => {
  expect([await status("/healthz"), await status("/readyz")]).toEqual([200, 503]);
  isReady = true;
  expect([await status("/healthz"), await status("/readyz")]).toEqual([200, 200]);
});

test.for([
  ["HEAD", "/healthz", 200],
  ["GET", "/healthz?verbose", 200],
  ["POST", "/healthz", 405],
  ["GET", "/other", 404],
  ["GET", "/broken", 500],
] as const)("%s %s is %i", async ([method, path, expected]) => {
  expect(await status(path, method)).toBe(expected);
});

test.for(["", "Host: LOCALHOST:1\r\n", "Host: my_edge\r\n", "Host: [::1]:9080\r\n"])(
  "a health check in HTTP/1.0 with %j is answered",
  async (header) => {
    const socket = connect(admin.port, "127.0.0.1");
    socket.write(`GET /healthz HTTP/1.0\r\n${header}\r\n`);
    expect(await text(socket)).toMatch(/^HTTP\/1.1 200 /);
  },
);

test("the global Response is still the one that fetch returns", async () => {
  expect((await fetch(`http://127.0.0.1:${admin.port}/healthz`)).constructor).toBe(Response);
});

test("a taken port is one sentence that names the setting", async () => {
  await expect(startAdmin({ ...options, port: admin.port })).rejects.toStrictEqual(
    expect.objectContaining({
      name: StartupError.name,
      message: expect.stringMatching(/^Port \d+ on 127.0.0.1 is already in use.*--admin-port\.$/),
    }),
  );
});
