import { expect, test } from "vitest";
import { Client, type ClientOptions } from "../support/client.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { isRunning, pidsIn, scratchFolder, startBroker } from "./command.ts";

const payloads = Array.from({ length: 200 }, (_, index) => String(index));
const session = { clientId: "sleeper", persistent: true };

async function connect(broker: Dunlin, options?: ClientOptions): Promise<Client> {
  return (await Client.open(broker, options)).connect();
}

/** Resolves as the last message is acknowledged, so that a crash can follow at once. */
async function storeMessages(broker: Dunlin): Promise<void> {
  const sleeper = await connect(broker, session);
  await sleeper.subscribe("state/#");
  await sleeper.disconnect();
  const publisher = await connect(broker);
  await publisher.publishAll((index) => `state/${index}`, payloads, { retain: true });
}

async function expectMessages(broker: Dunlin): Promise<void> {
  const texts = async (client: Client) =>
    (await client.receiveMany(payloads.length)).map(({ text }) => text);

  const sleeper = await connect(broker, session);
  expect(sleeper.connack.sessionPresent).toBe(true);
  expect(await texts(sleeper)).toEqual(payloads);

  const newcomer = await connect(broker);
  await newcomer.subscribe("state/#");
  expect((await texts(newcomer)).toSorted()).toEqual(payloads.toSorted());
}

test.for([{ edges: 1 }, { edges: 2 }, { workers: 2 }])(
  "kill -9 with %j leaves no orphan and loses nothing acknowledged",
  async (layout) => {
    // The next start would time out if it waited for a lease this long.
    const flags = { ...layout, lease: 600, "data-dir": scratchFolder() };
    const crashed = await startBroker(flags);
    await storeMessages(crashed);
    await crashed.kill();

    const next = await startBroker(flags);
    expect(pidsIn(crashed.output).filter(isRunning)).toEqual([]);
    await expectMessages(next);
  },
);

test("the embedded server is restarted on its port, and loses nothing acknowledged", async () => {
  const broker = await startBroker();
  const starts = () => broker.linesLike({ msg: "nats-server started" }).map((line) => line.fields);
  await storeMessages(broker);
  process.kill(starts()[0]!.natsPid as number, "SIGKILL");

  const restarted = await broker.until("a restart", () => starts()[1]);
  expect(restarted.natsPort).toBe(starts()[0]!.natsPort);
  await broker.logged(/NATS is reachable again/);
  await expect.poll(() => broker.status("/readyz")).toBe(200);
  await expectMessages(broker);
});
