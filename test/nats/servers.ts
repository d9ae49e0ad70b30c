import { expect, inject, onTestFinished } from "vitest";
import { SETTLING_MS } from "../../packages/nats/src/setup-errors.ts";
import { launch } from "../cli/command.ts";
import type { Dunlin, Flags } from "../support/dunlin.ts";
import type { Connect } from "../support/fixtures.ts";
import { natsUrl, startNats, type Nats, type NatsOptions } from "../support/nats.ts";
import { freePort, LOOPBACK } from "../support/ports.ts";
import { Store } from "../support/store.ts";
import { startNatsCluster } from "./three-servers.ts";

/** Servers in containers cannot reach each other on loopback. */
export const isInContainer = "image" in inject("natsSource");

export async function startServer(options: NatsOptions = {}): Promise<Nats & { store: Store }> {
  return withStore(await startNats(inject("natsSource"), options));
}

function withStore(nats: Nats): Nats & { store: Store } {
  const store = new Store(natsUrl(nats));
  onTestFinished(() => store.close().then(() => nats.close()));
  return Object.assign(nats, { store });
}

/** Configuration that puts every client in one account, with these JetStream limits. */
export const accountWith = (limits: string) => `
  accounts { ours { jetstream { ${limits} }, users: [{ user: dunlin, password: secret }] } }
  no_auth_user: dunlin`;

/** A hub in the domain "hub", and a leaf node that is connected to it. */
export async function startHubAndLeaf(leafOptions: NatsOptions) {
  const address = `${LOOPBACK}:${await freePort()}`;
  const hub = await startServer({
    jetstream: "domain: hub",
    config: `leafnodes { listen: "${address}" }`,
  });
  const config = `server_name: leaf, leafnodes { remotes: [{ url: "nats://${address}" }] }`;
  const leaf = await startServer({ ...leafOptions, config });
  await leaf.process!.logged(/JetStream using domains/);
  return { hub, leaf };
}

export async function startThreeServers(config = ""): Promise<(Nats & { store: Store })[]> {
  return (await startNatsCluster(inject("natsSource"), { config })).map(withStore);
}

export const launchOn = (nats: Nats, flags: Flags = {}): Dunlin =>
  launch("start", { "nats-url": natsUrl(nats), ...flags });

/** Waits for the process to give up, and gives the sentence that it ends with. */
export async function lastWords(dunlin: Dunlin): Promise<string> {
  expect((await dunlin.exited).code, dunlin.output).toBe(2);
  const sentences = dunlin.lines.map(({ text }) => text).filter((text) => !text.startsWith("{"));
  expect(sentences).toEqual([expect.stringMatching(/\.$/)]);
  return sentences[0]!;
}

/** Waits until it has been complaining for longer than it would wait for a stream that is gone. */
export async function outlastPatience(dunlin: Dunlin): Promise<void> {
  await dunlin.until("a long outage", () => {
    const complaints = dunlin.linesLike(/JetStream is not answering/);
    return complaints.some(({ atMs }) => atMs - complaints[0]!.atMs > SETTLING_MS);
  });
}

/** Leaves a retained message, and another in the inbox of the session "away". */
export async function storeSomething(broker: Dunlin, connect: Connect): Promise<void> {
  const away = await connect(broker, { clientId: "away", persistent: true });
  await away.subscribe("queued");
  await away.disconnect();
  const publisher = await connect(broker);
  expect(await publisher.publish("queued", "waited")).toBe(0);
  expect(await publisher.publish("state", "kept", { retain: true })).toBeLessThan(0x80);
  await publisher.disconnect();
}

export async function expectStored(broker: Dunlin, connect: Connect): Promise<void> {
  const back = await connect(broker, { clientId: "away", persistent: true });
  expect((await back.receive()).text).toBe("waited");
  await back.subscribe("state");
  expect((await back.receive()).text).toBe("kept");
}
