import { jetstreamManager, type JsMsg, type StreamConfig } from "@nats-io/jetstream";
import { connect, type ConnectionOptions } from "@nats-io/transport-node";
import { inject } from "vitest";
import { type NatsOptions, natsUrl, startNats } from "../support/nats.ts";

/** A NATS server of the user's, with a client of the user's on it. */
export async function startUserNats(options?: NatsOptions, login?: ConnectionOptions) {
  const server = await startNats(inject("natsSource"), options);
  const url = natsUrl(server);
  const client = await connect({
    servers: url,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 50,
    ...login,
  });
  const manager = await jetstreamManager(client, { checkAPI: false });
  const js = manager.jetstream();
  return {
    server,
    url,
    client,
    manager,
    js,
    addStream: (name: string, config: Partial<StreamConfig> = {}) =>
      manager.streams.add({ name, subjects: [`${name}.>`], ...config }),
    async read(stream: string) {
      const { messages: count } = (await manager.streams.info(stream)).state;
      const all: JsMsg[] = [];
      if (count === 0) return all;
      for await (const message of await (await js.consumers.get(stream)).consume()) {
        if (all.push(message) === count) break;
      }
      return all;
    },
    async close() {
      await client.close();
      await server.close();
    },
  };
}

export type UserNats = Awaited<ReturnType<typeof startUserNats>>;
