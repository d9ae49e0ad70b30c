// A model of NATS and JetStream, with no I/O. test/nats/contract.test.ts holds it to real servers.
import type { Clock, Random } from "@dunlin/runtime";
import { Host } from "./host.ts";
import { JetStream } from "./jetstream.ts";
import type { Server } from "./socket.ts";
import type { StoredEntry } from "./stream.ts";
import { Subscriptions } from "./subscriptions.ts";
import type { ModelOptions, World } from "./world.ts";

export type { Host, ModelOptions, StoredEntry };

const FIRST_ELECTION_MS_MAX = 2000;

export class NatsModel {
  private readonly server: Server;
  private readonly hosts = new Map<string, Host>();

  constructor(clock: Clock, random: Random, options: ModelOptions = {}) {
    const world: World = {
      clock,
      random,
      version: options.version ?? "2.10",
      servers: options.servers ?? 1,
      payloadBytesMax: options.payloadBytesMax ?? 2 ** 20,
      storageBytesMax: options.storageBytesMax ?? 2 ** 40,
      replicaLagMsMax: options.replicaLagMsMax ?? 0,
    };
    const subscriptions = new Subscriptions();
    const jetStream = new JetStream(world, subscriptions);
    this.server = { world, subscriptions, jetStream, downUntilMs: -Infinity, killCount: 0 };
  }

  /** The same name gives the same host. */
  host(name: string): Host {
    if (!this.hosts.has(name)) this.hosts.set(name, new Host(this.server));
    return this.hosts.get(name)!;
  }

  /** `kill -9` of every server. What was acknowledged stays. */
  restart(downMs: number): void {
    const { server } = this;
    const { clock, random, servers } = server.world;
    server.killCount++;
    server.downUntilMs = Math.max(server.downUntilMs, clock.monotonicMs() + downMs);
    for (const host of this.hosts.values()) host.dropConnections();
    server.jetStream.kill();
    if (servers > 1) this.electLeader(downMs + random.fraction() * FIRST_ELECTION_MS_MAX);
  }

  /** For `ms`, a request finds no responder, is refused, is lost, or is carried out unanswered. */
  electLeader(ms: number): void {
    this.server.jetStream.loseLeaders(ms);
  }

  /** For each write or removal. Those of one stream wait for each other. */
  setDiskDelay(ms: number): void {
    this.server.jetStream.diskDelayMs = ms;
  }

  /** Nothing is written for `ms`, so that a retry can meet its own first attempt. */
  stallDisk(ms: number): void {
    for (const { disk } of this.server.jetStream.hosted.values()) {
      disk.stall();
      this.server.world.clock.after(ms, () => disk.resume());
    }
  }

  /** Each stream but that of the leases refuses writes, as it would at a `max_bytes` of its own. */
  setFull(isFull: boolean): void {
    this.server.jetStream.isFull = isFull;
  }

  /** Oldest first. */
  entries(streamName: string): StoredEntry[] {
    return this.server.jetStream.hosted.get(streamName)?.stream.from(0) ?? [];
  }

  /** One that its process left behind counts until it has been idle for its `inactive_threshold`. */
  get consumerCount(): number {
    return this.server.jetStream.consumerCount;
  }
}
