import { createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Transport } from "@dunlin/cluster";
import type { Scope } from "@dunlin/runtime";
import type { Metric } from "@dunlin/telemetry";
import { LISTENERS, type ListenerPorts } from "../listener-names.ts";
import type { Peer } from "../mqtt/admit.ts";
import type { EdgeLimits, EdgeOptions } from "../options.ts";
import { alpnStage } from "./alpn.ts";
import { acceptDirectly, directSocketProblem } from "./direct-socket.ts";
import { HttpService, type HttpOptions } from "./http.ts";
import type { Intake, Stage } from "./intake.ts";
import { proxyStage } from "./proxy-stage.ts";
import { shareSessions } from "./tls-sharing.ts";
import { TlsTerminator, type TlsTerminatorOptions } from "./tls-terminator.ts";
import { WaitingClients, type WaitingLimits } from "./waiting-clients.ts";

export type ListenersOptions = Pick<EdgeOptions, "listen" | "host" | "listeners" | "tls"> &
  HttpOptions &
  TlsTerminatorOptions & {
    readonly limits: WaitingLimits & Pick<EdgeLimits, "connectionsMax">;
  };

/** An edge's ports. Each is TCP, then perhaps a PROXY header, then perhaps TLS, then MQTT or HTTP. */
export class Listeners {
  readonly #servers: Server[] = [];
  readonly #tls: TlsTerminator | undefined;
  readonly #http: HttpService;
  readonly #waiting: WaitingClients;

  constructor(
    private readonly options: ListenersOptions,
    private readonly currentIntake: () => Intake | undefined,
  ) {
    this.#tls = options.tls && new TlsTerminator(options.tls, options);
    this.#waiting = new WaitingClients(options.limits, options.log);
    this.#http = new HttpService(options, currentIntake, this.#accept);
  }

  async open(): Promise<ListenerPorts> {
    const { options } = this;
    const { listen, host, limits, log } = options;
    const cause = await directSocketProblem();
    if (cause !== undefined) {
      log.warn(
        { cause, node: process.version },
        "this Node is not as expected, so plain MQTT uses ordinary sockets, which cost more CPU",
      );
    }
    const ports: ListenerPorts = {};
    for (const { name, port, expectsProxyHeader } of options.listeners) {
      const { isHttp, isTls, field, setting } = LISTENERS[name];
      let stage: Stage = isHttp ? this.#http.stage : this.#accept;
      if (isHttp && isTls) stage = alpnStage(this.#accept, stage);
      if (isTls) stage = this.#tls!.stage(stage);
      if (expectsProxyHeader) stage = proxyStage(limits.connectTimeoutMs, log, stage);

      const accept = limitSockets(limits.connectionsMax + limits.pendingConnectsMax, stage);
      const server = createServer({ noDelay: true }, accept);
      this.#servers.push(server);
      ports[field] = await listen(server, host, port, setting);
      if (!isHttp && !isTls && cause === undefined) acceptDirectly(server);
    }
    return ports;
  }

  /** Called each time the edge has joined the cluster. */
  onJoined(transport: Transport, scope: Scope): void {
    if (this.#tls) shareSessions(this.#tls.sessions, transport, scope);
    this.#waiting.release(this.#accept);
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
    this.#waiting.refuseAll();
  }

  readonly #accept = (socket: Duplex, peer: Peer): void => {
    const intake = this.currentIntake();
    if (intake === undefined) return this.#waiting.add(socket, peer);
    intake.accept(socket, peer);
    socket.resume();
  };
}

/** Keeps its own count, since a server's `maxConnections` does not see direct sockets. */
function limitSockets(socketsMax: number, stage: Stage): (socket: Socket) => void {
  let socketCount = 0;
  const onClose = (): void => void socketCount--;
  return (socket) => {
    if (socketCount >= socketsMax) return void socket.destroy();
    socketCount++;
    stage(socket.on("close", onClose), { address: socket.remoteAddress });
  };
}
