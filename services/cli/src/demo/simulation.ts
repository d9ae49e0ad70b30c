import type { IClientOptions, MqttClient } from "mqtt";

const RECONNECT_MS = 3000;

/** Ordinary MQTT clients, dealt out over the edges, and the timers that drive them. */
export class Simulation {
  private readonly clients: MqttClient[] = [];
  private readonly timers: NodeJS.Timeout[] = [];
  private isStopped = false;

  constructor(readonly urls: readonly string[]) {}

  /** Like a real device, the client comes back by itself when it is cut off or kicked. */
  async connect(clientId: string, options: IClientOptions = {}): Promise<MqttClient> {
    const client = await this.open(clientId, options);
    await new Promise((resolve) => client.once("connect", resolve));
    return client;
  }

  /** Tries once, for a client that is to be refused. */
  async knock(clientId: string, options: IClientOptions = {}): Promise<void> {
    const client = await this.open(clientId, { ...options, reconnectPeriod: 0 });
    await new Promise<void>((resolve) => client.once("close", resolve));
  }

  private async open(clientId: string, options: IClientOptions): Promise<MqttClient> {
    // Loaded only now, so that no broker pays for it.
    const { connect } = await import("mqtt");
    if (this.isStopped) throw new Error("The simulation has stopped");
    const client = connect(this.urls[this.clients.length % this.urls.length]!, {
      clientId,
      protocolVersion: 5,
      reconnectPeriod: RECONNECT_MS,
      reconnectOnConnackError: true,
      ...options,
    });
    this.clients.push(client);
    client.on("error", () => {}); // each ends in a reconnect
    return client;
  }

  /** Runs a step, counting from 1, whenever the client is connected: so nothing queues up in it. */
  every(intervalMs: number, client: MqttClient, step: (count: number) => void): void {
    if (this.isStopped) return;
    let count = 0;
    this.timers.push(setInterval(() => client.connected && step(++count), intervalMs));
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    for (const timer of this.timers) clearInterval(timer);
    await Promise.all(this.clients.map((client) => client.endAsync(true)));
  }
}
