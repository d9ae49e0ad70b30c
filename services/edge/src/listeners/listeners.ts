import { createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Transport } from "@dunlin/cluster";
import { listen, type Scope } from "@dunlin/runtime";
import type { Metric } from "@dunlin/telemetry";
import { LISTENERS, type ListenerPorts } from "../listener-names.ts";
import type { Peer } from "../mqtt/admit.ts";
import type { EdgeOptions } from "../options.ts";
import { acceptDirectly } from "./direct-socket.ts";
import { HttpService } from "./http.ts";
import type { Intake } from "./intake.ts";
import { Lobby } from "./lobby.ts";
import { proxyStage } from "./proxy-stage.ts";
import type { Stage } from "./stage.ts";
import { shareSessions } from "./tls-sharing.ts";
import { TlsTerminator } from "./tls-stage.ts";

/** An edge's ports. Each is TCP, then perhaps a PROXY header, then perhaps TLS, then MQTT or HTTP. */
export class Listeners {
  readonly #servers: Server[] = [];
  readonly #tls: TlsTerminator | undefined;
  readonly #http: HttpService;
  readonly #lobby: Lobby;

  constructor(
    private readonly options: EdgeOptions,
    private readonly currentIntake: () => Intake | undefined,
  ) {
    this.#tls = options.tls && new TlsTerminator(options.tls, options);
    this.#lobby = new Lobby(options.limits, options.log);
    this.#http = new HttpService(options, currentIntake, this.#accept);
  }

  async open(): Promise<ListenerPorts> {
    const { options } = this;
    const { host, limits } = options;
    const ports: ListenerPorts = {};
    for (const { name, port, expectsProxyHeader } of options.listeners) {
      const { isHttp, isTls, field, setting } = LISTENERS[name];
      let stage: Stage = isHttp ? this.#http.stage : this.#accept;
      if (isTls) stage = this.#tls!.stage(stage);
      if (expectsProxyHeader) stage = proxyStage(options, stage);

      const accept = upTo(limits.connectionsMax + limits.pendingConnectsMax, stage);
      const server = createServer({ noDelay: true }, accept);
      this.#servers.push(server);
      ports[field] = await listen(server, host, port, setting);
      if (!isHttp && !isTls) acceptDirectly(server, accept);
    }
    return ports;
  }

  /** Called each time the edge has joined the cluster. */
  onJoined(transport: Transport, scope: Scope): void {
    if (this.#tls) shareSessions(this.#tls.sessions, transport, scope);
    this.#lobby.release(this.#accept);
  }

  metrics(): Metric[] {
    return this.#tls?.metrics() ?? [];
  }

  /** Takes no more connections. Those that are open go on. */
  stopAccepting(): void {
    for (const server of this.#servers.splice(0)) server.close();
  }

  close(): void {
    this.stopAccepting();
    this.#http.close();
    this.#lobby.refuseAll();
  }

  readonly #accept = (socket: Duplex, peer: Peer): void => {
    const intake = this.currentIntake();
    if (intake === undefined) return this.#lobby.add(socket, peer);
    intake.accept(socket, peer);
    socket.resume();
  };
}

/** Counts for itself, since a server's `maxConnections` does not see direct sockets. */
function upTo(socketsMax: number, stage: Stage): (socket: Socket) => void {
  let socketCount = 0;
  const onClose = (): void => void socketCount--;
  return (socket) => {
    if (socketCount >= socketsMax) return void socket.destroy();
    socketCount++;
    stage(socket.on("close", onClose), { address: socket.remoteAddress });
  };
}
