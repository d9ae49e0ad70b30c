import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { Child, SERVER_ENV } from "./child.ts";
import { LOOPBACK, freePort } from "./ports.ts";

export interface Mosquitto {
  readonly port: number;
  readonly process: Child;
  /** Runs it again, on the same port, once its process has ended. */
  start(): Promise<void>;
  close(): Promise<void>;
}

/** A throw-away Mosquitto on loopback. `config` is appended to its configuration file. */
export async function startMosquitto(config = ""): Promise<Mosquitto> {
  const folder = await mkdtemp(join(tmpdir(), "dunlin-mosquitto-"));
  const configPath = join(folder, "mosquitto.conf");
  const port = await freePort();
  const lines = [
    `listener ${port} ${LOOPBACK}`,
    "allow_anonymous true",
    // Started by root it would change user, and so outlive a test runner that is killed.
    `user ${userInfo().username}`,
    config,
  ];
  await writeFile(configPath, `${lines.join("\n")}\n`);

  let child: Child;
  const mosquitto: Mosquitto = {
    port,
    get process() {
      return child;
    },
    async start() {
      child = new Child("mosquitto", "mosquitto", ["-c", configPath], SERVER_ENV);
      await child.logged(/mosquitto version .* running/);
    },
    async close() {
      await child.kill();
      await rm(folder, { recursive: true, force: true });
    },
  };
  await mosquitto.start().catch(async (error) => {
    await mosquitto.close();
    throw error;
  });
  return mosquitto;
}
