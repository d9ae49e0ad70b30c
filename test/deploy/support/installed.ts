import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { connectAsync } from "mqtt";
import { expect, type TestContext } from "vitest";
import { Child } from "../../support/child.ts";
import { newFolder, ROOT, run } from "./programs.ts";

/** The working tree as a fresh clone would have it: nothing installed, and nothing built. */
export async function cleanCopy(): Promise<string> {
  const folder = newFolder();
  const args = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  const paths = (await run("git", args, { cwd: ROOT })).split("\0").filter(Boolean);
  for (const path of paths.filter((path) => existsSync(join(ROOT, path)))) {
    cpSync(join(ROOT, path), join(folder, path));
  }
  return folder;
}

export async function expectRoundTrip(publishUrl: string, subscribeUrl = publishUrl) {
  const subscriber = await connectAsync(subscribeUrl, { reconnectPeriod: 0 });
  const publisher = await connectAsync(publishUrl, { reconnectPeriod: 0 });
  const texts: string[] = [];
  subscriber.on("message", (_, payload) => texts.push(String(payload)));
  await subscriber.subscribeAsync("hello", { qos: 1 });
  await publisher.publishAsync("hello", "world", { qos: 1 });
  await expect.poll(() => texts).toEqual(["world"]);
  await Promise.all([subscriber.endAsync(), publisher.endAsync()]);
}

/** Starts a broker on free loopback ports. */
async function startBroker(
  [command, ...args]: string[],
  env: NodeJS.ProcessEnv,
  context: TestContext,
) {
  const child = new Child("dunlin", command!, args, {
    ...env,
    DUNLIN_HOST: "127.0.0.1",
    DUNLIN_PORT: "0",
    DUNLIN_HTTP_PORT: "0",
    DUNLIN_ADMIN_PORT: "0",
  });
  context.onTestFinished(async () => void (await child.kill()));
  const { port, adminPort } = (await child.logged({ msg: "ready" })).fields;
  return {
    url: `mqtt://127.0.0.1:${port}`,
    adminPort: Number(adminPort),
    mosquitto: (program: "pub" | "sub", flags: string) =>
      run(`mosquitto_${program}`, `-h 127.0.0.1 -p ${port} -q 1 ${flags}`.split(" ")),
    stop: async () => expect(await child.stop()).toEqual({ code: 0, signal: null }),
  };
}

/**
 * Has an installed broker do its main job. Real clients publish and subscribe, and a persistent
 * session and a retained message survive a restart.
 */
export async function expectMainJob(
  command: string[],
  env: NodeJS.ProcessEnv,
  context: TestContext,
  whileRunning?: (adminPort: number) => Promise<void>,
): Promise<void> {
  const first = await startBroker(command, env, context);
  await expectRoundTrip(first.url);
  const page = await fetch(`http://127.0.0.1:${first.adminPort}/`);
  expect(await page.text(), "the console").toMatch(/<!doctype html>/i);
  await whileRunning?.(first.adminPort);

  await first.mosquitto("sub", "-c -i sleeper -t orders -E");
  await first.mosquitto("pub", "-t orders -m queued");
  await first.mosquitto("pub", "-t state -m retained -r");
  await first.stop();

  const second = await startBroker(command, env, context);
  await second.mosquitto("pub", "-t orders -m routed");
  // It subscribes to another topic, so only its stored session can bring these.
  const resumed = await second.mosquitto("sub", "-c -i sleeper -t other -C 2 -W 30");
  expect(resumed).toBe("queued\nrouted\n");
  expect(await second.mosquitto("sub", "-t state -C 1 -W 30")).toBe("retained\n");
  await second.stop();
}
