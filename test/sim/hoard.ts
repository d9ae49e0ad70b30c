// Clients that take all the room that they can. Nobody judges what they get, but the promises to all
// the others must hold beside them, and the store must stay within its limit.
import mqttPacket from "mqtt-packet";
import { journalStream, streams } from "@dunlin/wire";
import type { World } from "../faults/client.ts";
import type { Random } from "../faults/random.ts";
import type { SimCluster } from "./cluster.ts";
import type { NatsModel } from "./nats/model.ts";
import type { Scenario } from "./scenario.ts";

const TICK_MS = 100;
const MESSAGES_EACH_TICK = 4;
const PAYLOAD = "x".repeat(6000);
const SLEEPERS = ["hoarder-1", "hoarder-2", "hoarder-3"];
/** More than the store can hold. */
const TOPICS = Array.from({ length: 160 }, (_, number) => `hoard/${number}`);
const CONNACK_AND_SUBACK_BYTES = 9;
const CLOSED_FOR_ROOM = /^connection ended {"clientId":"(.*?)".*"there is no room to store it"/;

export class Hoard {
  /** To be removed at the end. */
  readonly sleepers: string[] = [];
  readonly topics: string[] = [];
  #isTaking = false;
  #sentCount = 0;
  readonly #around;

  constructor(around: {
    world: World;
    cluster: SimCluster;
    nats: NatsModel;
    scenario: Scenario;
    random: Random;
  }) {
    this.#around = around;
  }

  async start(): Promise<void> {
    const { hoard } = this.#around.scenario;
    if (hoard === "sessions") for (const id of SLEEPERS) await this.#putToSleep(id);
    if (hoard === "retained") this.topics.push(...TOPICS);
    if (hoard !== undefined) this.#tick();
  }

  take(): void {
    this.#isTaking = true;
  }

  /** Sessions stay forgotten. Retained values, which have everybody refused, are cleared. */
  async giveBack(): Promise<void> {
    this.#isTaking = false;
    let isCleared = this.topics.length === 0;
    const clear = () => this.#publish(this.topics, "").then(() => (isCleared = true));
    if (!isCleared) void clear();
    await this.#around.world.until("the hoard to be cleared", () => isCleared);
  }

  /** Retained values leave no room for anybody, and only the log says who was closed for that. */
  onLog(edge: string, line: string): void {
    const { scenario, world } = this.#around;
    const client = scenario.hoard === "retained" && CLOSED_FOR_ROOM.exec(line)?.[1];
    if (!client) return;
    for (const each of world.history.connections) {
      if (each.client === client && each.edge === edge && each.endedAtMs === undefined)
        each.wasRefused = true;
    }
  }

  async #putToSleep(clientId: string): Promise<void> {
    const { world, random } = this.#around;
    const socket = random.pick(world.edges()).connect();
    let receivedBytes = 0;
    socket.on("data", (chunk: Buffer) => (receivedBytes += chunk.length));
    socket.write(mqttPacket.generate({ cmd: "connect", clientId, clean: false }));
    const subscriptions = [{ topic: "hoard/#", qos: 1 as const }];
    socket.write(mqttPacket.generate({ cmd: "subscribe", messageId: 1, subscriptions }));
    await world.until("a hoarder to subscribe", () => receivedBytes >= CONNACK_AND_SUBACK_BYTES);
    socket.destroy();
    this.sleepers.push(clientId);
    world.history.slowClients.push(clientId);
  }

  #tick(): void {
    const { world, nats, scenario } = this.#around;
    const journals = Array.from({ length: scenario.partitions }, (_, at) => journalStream(at));
    const entries = [streams.retained, ...journals].flatMap(({ name }) => nats.entries(name));
    const bytes = entries.reduce((sum, entry) => sum + entry.bytes, 0);
    if (bytes > scenario.edge.limits.storeBytesMax!)
      return void world.history.errors.push(`the store is over its limit, with ${bytes} bytes`);
    world.timers.after(TICK_MS, () => this.#tick());
    if (!this.#isTaking) return;
    const next = () => TOPICS[this.#sentCount++ % TOPICS.length]!;
    void this.#publish(Array.from({ length: MESSAGES_EACH_TICK }, next), PAYLOAD).catch(() => {});
  }

  async #publish(topics: string[], payload: string): Promise<unknown> {
    const { cluster, random } = this.#around;
    const edges = cluster.running("edge").flatMap(({ edge }) => edge ?? []);
    const fields = {
      encoding: "utf8",
      qos: 1,
      retain: this.topics.length > 0,
      properties: {},
    } as const;
    const messages = topics.map((topic) => ({ topic, payload, ...fields }));
    return random.pick(edges).operations.publish("default", messages);
  }
}
