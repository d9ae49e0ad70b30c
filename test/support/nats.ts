import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Child } from "./child.ts";
import { startNatsContainer } from "./nats-container.ts";
import type { NatsSource } from "./nats-source.ts";
import { freePort, LOOPBACK } from "./ports.ts";

export interface NatsOptions {
  /** `sync_interval: always`. Off by default: killing a process does not lose the page cache. */
  readonly syncAlways?: boolean;
  readonly maxPayloadBytes?: number;
  /** More lines for the `jetstream` block, or false for a server without JetStream. */
  readonly jetstream?: string | false;
  /** More lines for the server's configuration file. */
  readonly config?: string;
}

/** One nats-server. Its address and its store outlast `stop` and `start`. */
export interface Nats {
  readonly host: string;
  readonly port: number;
  /** Absent in a container. */
  readonly process?: Child;
  stop(): Promise<void>;
  start(): Promise<void>;
  pause(): Promise<void>;
  resume(): Promise<void>;
  /** Ends the server and deletes its store. */
  close(): Promise<void>;
}

export const natsUrl = ({ host, port }: { host: string; port: number }) => `nats://${host}:${port}`;

export function startNats(source: NatsSource, options: NatsOptions = {}): Promise<Nats> {
  return "image" in source
    ? startNatsContainer(source.image, configText("/data", options))
    : startNatsProcess(source.binary, options);
}

function configText(storeDir: string, options: NatsOptions): string {
  const jetstream = `
    jetstream {
      store_dir: ${JSON.stringify(storeDir)}
      ${options.syncAlways ? "sync_interval: always" : ""}
      ${options.jetstream || ""}
    }`;
  return `
    max_payload: ${options.maxPayloadBytes ?? 8 * 2 ** 20}
    ${options.jetstream === false ? "" : jetstream}
    ${options.config ?? ""}
  `;
}

async function startNatsProcess(binary: string, options: NatsOptions): Promise<Nats> {
  const folder = await mkdtemp(join(tmpdir(), "dunlin-nats-"));
  const configPath = join(folder, "nats.conf");
  await writeFile(configPath, configText(folder, options));

  let child: Child;
  const port = await freePort();
  const nats: Nats = {
    host: LOOPBACK,
    port,
    get process() {
      return child;
    },
    async start() {
      child = new Child("nats", binary, ["-c", configPath, "-a", LOOPBACK, "-p", String(port)]);
      await child.logged(/Server is ready/);
    },
    stop: async () => void (await child.stop()),
    pause: async () => child.freeze(),
    resume: async () => child.thaw(),
    async close() {
      await child.kill();
      await rm(folder, { recursive: true, force: true });
    },
  };
  await nats.start().catch(async (error) => {
    await nats.close();
    throw error;
  });
  return nats;
}
