import { createServer, type Server } from "node:net";
import { LISTENERS } from "@dunlin/edge";
import { listen, systemClock as clock } from "@dunlin/runtime";
import { warningEvery } from "@dunlin/telemetry";
import type { Ports } from "../announce.ts";
import type { Context } from "../context.ts";
import { listenersOf, type PortSetting } from "../settings/layout.ts";
import { Balancer } from "./balancer.ts";
import type { Worker } from "./worker.ts";

const ADMIN_WAITING_MAX = 512;
const WARNING_INTERVAL_MS = 10_000;

/** The ports that a parent holds for its workers. They stay open whichever worker dies. */
export class SharedPorts {
  /** Connections that were closed because no worker took them in time. */
  overflowCount = 0;
  readonly clients: Balancer<Worker>;
  readonly admin: Balancer<Worker>;
  readonly #servers = new Map<PortSetting, Server>();
  readonly #warn: ReturnType<typeof warningEvery>;

  constructor(private readonly context: Context) {
    const { settings, log } = context;
    this.#warn = warningEvery(WARNING_INTERVAL_MS, log);
    const onOverflow = (): void =>
      this.#warn(
        { total: ++this.overflowCount },
        "connections were closed: no worker took them in time",
      );
    this.clients = new Balancer({
      clock,
      // Not simply in turn, so that a replacement catches up with the others.
      costOf: (worker) => worker.socketCount,
      waitingMax: settings["max-pending-connects"] * settings.workers,
      onOverflow,
    });
    this.admin = new Balancer({
      clock,
      // The oldest, so that the API's limits hold for the whole, and other workers' deaths end no stream.
      costOf: (worker) => worker.startedAtMs,
      waitingMax: ADMIN_WAITING_MAX,
      onOverflow,
    });
  }

  async bind(): Promise<Ports> {
    const adminPort = await this.#bind("admin-port", this.admin);
    const ports: Record<string, number> = {};
    for (const name of listenersOf(this.context.settings)) {
      const { setting, field } = LISTENERS[name];
      ports[field] = await this.#bind(setting, this.clients);
    }
    return { ...ports, adminPort };
  }

  /** Probes go first, so that a crowd of clients cannot make them late. */
  dispatch(): void {
    this.admin.dispatch();
    this.clients.dispatch();
  }

  closeToClients(): void {
    for (const [setting, server] of this.#servers) if (setting !== "admin-port") server.close();
    this.clients.close();
  }

  close(): void {
    this.closeToClients();
    this.#servers.get("admin-port")?.close();
    this.admin.close();
  }

  async #bind(setting: PortSetting, balancer: Balancer<Worker>): Promise<number> {
    const { settings } = this.context;
    const server = createServer({ pauseOnConnect: true }, (socket) =>
      balancer.add(setting, socket),
    );
    const port = await listen(server, settings.host, settings[setting], setting);
    server.on("error", (err) =>
      this.#warn({ err, setting }, "a port could not accept a connection"),
    );
    this.#servers.set(setting, server);
    return port;
  }
}
