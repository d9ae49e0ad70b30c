import { randomBytes } from "node:crypto";
import { symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { ConnectorRoutesFile } from "@dunlin/connector";
import { expect } from "vitest";
import { parse } from "yaml";
import { ROOT } from "../cli/command.ts";
import { Child } from "../support/child.ts";
import { freePort } from "../support/ports.ts";
import { envelope, test, writeFiles } from "./far-side.ts";
import { examplesOf } from "./traffic.ts";
import { startUserNats } from "./user-nats.ts";

const files = examplesOf("connectors.md", "yaml");
const [history, receiver] = examplesOf("connectors.md", "js");

function run(defer: (cleanUp: () => unknown) => void, script: string, more = {}) {
  const path = writeFiles(defer, {
    "example.mjs": `process.chdir(import.meta.dirname);${script}`,
    ...more,
  });
  symlinkSync(join(ROOT, "node_modules"), join(dirname(path), "node_modules"));
  const child = new Child("example", process.execPath, [path]);
  defer(() => child.kill());
  return child;
}

test("every connectors file in the manual is valid", ({ defer }) => {
  const names = files.map((text) =>
    new ConnectorRoutesFile(writeFiles(defer, { "c.yaml": text })).load().map(({ name }) => name),
  );
  expect(names.flat()).toEqual([
    "backend",
    "alerts",
    "old-broker",
    "ingest",
    "presence",
    "alerts",
    "cloud",
  ]);
});

test("the manual's program prints a topic's history", async ({ openFar, defer }) => {
  const nats = await startUserNats();
  defer(nats.close);
  await nats.addStream("iot");
  await openFar({ ...parse(files[0]).backend, url: nats.url }).deliver([
    envelope("fleet/7/temp", "20", { timeMs: 0 }),
    envelope("fleet/8/temp", "99"),
    envelope("fleet/7/temp", "21", { timeMs: 1000 }),
  ]);
  const child = run(defer, history.replace("127.0.0.1:4222", nats.url));
  expect(await child.exited).toMatchObject({ code: 0 });
  expect(child.output).toBe("1970-01-01T00:00:00.000Z 20\n1970-01-01T00:00:01.000Z 21");
});

test("the manual's receiver takes the manual's webhook", async ({ openFar, defer }) => {
  const port = String(await freePort());
  const secret = { "alerts.secret": `whsec_${randomBytes(32).toString("base64")}\n` };
  const child = run(defer, receiver.replace("3000", port), secret);
  const { deliver } = openFar(parse(files[2].replace("3000", port)).alerts, secret);
  expect(await deliver([envelope("fleet/7/alarm", "overheated")])).toEqual(["taken"]);
  await child.logged(/^fleet\/7\/alarm overheated$/);
});
