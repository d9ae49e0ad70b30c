import { createServer, type ServerResponse } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "@dunlin/runtime";
import { LOOPBACK } from "../support/ports.ts";
import { BUNDLE, refusal, runJob } from "./command.ts";

/** Stands in for an edge, so that the pages have exactly the sizes that a test needs. */
async function serveApi(answer: (response: ServerResponse) => void): Promise<string> {
  const server = createServer((_, response) =>
    answer(response.setHeader("content-type", "application/json")),
  );
  onTestFinished(() => void server.close());
  return `--admin-port=${await listen(server, LOOPBACK, 0, "port")}`;
}

test.runIf(process.platform === "linux")("a slow reader gets all of an export", async () => {
  // The second page overfills the pipe's 64 KiB, by less than Node buffers without complaint.
  const items = ["a".repeat(60_000), "b".repeat(10_000)];
  const pages = [{ items: [items[0]], next: "a" }, { items: [items[1]] }];
  const port = await serveApi((response) => response.end(JSON.stringify(pages.shift())));
  // The reader's delay is the subject: it is longer than an exit waits for its output.
  const job = runJob("sh", [
    "-c",
    '"$@" | (sleep 3; cat)',
    "sh",
    BUNDLE,
    "retained",
    "export",
    port,
  ]);
  await job.ended();
  expect(job.stdout.length).toBe(items.map((item) => `"${item}"\n`).join("").length);
});

test.runIf(process.platform === "linux")("an export to a full disk fails", async () => {
  const port = await serveApi((response) => response.end('{"items":[{}]}'));
  const job = runJob("sh", ["-c", '"$@" >/dev/full', "sh", BUNDLE, "retained", "export", port]);
  expect(await job.ended()).toBe(2);
  expect(job.stderr).toBe("Cannot write the output: no space left on device.\n");
});

test("an edge that dies within an answer gets one sentence", async () => {
  const port = await serveApi((response) => response.write('{"items":[', () => response.destroy()));
  expect(await refusal("retained", "export", port)).toContain("was cut short");
});
