import { afterAll, expect, test } from "vitest";
import { StartupError } from "@dunlin/runtime";
import { startAdmin } from "./admin.ts";
import { createLogger } from "./logger.ts";

let isReady = false;
const options = {
  host: "127.0.0.1",
  port: 0,
  log: createLogger({ level: "silent", format: "json" }),
  isReady: () => isReady,
  routes: { "/broken": { GET: () => Promise.reject(new Error("a fault")) } },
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

test("a taken port is one sentence that names the setting", async () => {
  await expect(startAdmin({ ...options, port: admin.port })).rejects.toStrictEqual(
    expect.objectContaining({
      name: StartupError.name,
      message: expect.stringMatching(/^Port \d+ on 127.0.0.1 is already in use.*--admin-port\.$/),
    }),
  );
});
