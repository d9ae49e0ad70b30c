import { execFileSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { SignJWT } from "jose";
import { expect } from "vitest";
import { scratchFolder } from "../cli/command.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { Mount } from "./mount.ts";

const [oldSecret, newSecret] = ["o".repeat(32), "n".repeat(32)];
const withPassword = (password: string) => ({ username: "me", password });
async function signedBy(secret: string) {
  const token = new SignJWT({ sub: "lamp" }).setExpirationTime("10m");
  const password = await token.setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(secret));
  return { username: "x", password };
}

const mount = new Mount({ password: "old\n", secret: `${oldSecret}\n` });
const test = sharingCluster({
  edges: 1,
  flags: {
    "mqtt-user": "me",
    "mqtt-password-file": mount.path("password"),
    "jwt-secret-file": mount.path("secret"),
  },
});

test("a change to mqtt-password-file ends that user's connections", async ({
  connect,
  open,
  e1,
}) => {
  const leaver = await connect(e1, withPassword("old"));
  const stayer = await connect(e1, await signedBy(oldSecret));

  await mount.reload({ password: "new\n" }, "mqtt-password-file", [e1]);

  expect(await leaver.ended()).toBe(0x87);
  expect(await (await open(e1, withPassword("old"))).tryConnect()).toBe(0x86);
  await connect(e1, withPassword("new"));
  await stayer.ping();
});

test("a weak jwt-secret-file is not adopted, and a good one ends the old tokens", async ({
  connect,
  open,
  e1,
}) => {
  const leaver = await connect(e1, await signedBy(oldSecret));
  e1.expectErrors(/could not reload/);

  mount.swap({ secret: "short\n" });
  await e1.logged({ setting: "jwt-secret-file", level: "error" });
  expect(await (await open(e1, await signedBy("short"))).tryConnect()).toBe(0x86);
  await leaver.ping();

  await mount.reload({ secret: `${newSecret}\n` }, "jwt-secret-file", [e1]);
  expect(await leaver.ended()).toBe(0x87);
  expect(await (await open(e1, await signedBy(oldSecret))).tryConnect()).toBe(0x86);
  await connect(e1, await signedBy(newSecret));
});

test("a secret from a pipe is read once", async ({ cluster, connect }) => {
  const path = join(scratchFolder(), "pipe");
  execFileSync("mkfifo", [path]);
  const [edge] = await Promise.all([
    cluster.addEdge({ flags: { "mqtt-password-file": path } }),
    writeFile(path, "piped\n"),
  ]);
  await (await connect(edge, withPassword("piped"))).ping();
  await edge.stop();
});

test("a secret in a flag leaves the list of processes", async ({ cluster }) => {
  const edge = await cluster.addEdge({ flags: { "admin-token": "hunter2" } });
  const { pid } = (await edge.logged({ msg: "listening" })).fields;
  const shown = execFileSync("ps", ["-ww", "-o", "args=", "-p", String(pid)], { encoding: "utf8" });
  expect(shown.trim()).toBe("dunlin edge");
  await edge.stop();
});
