import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { jetstreamManager, type ClusterInfo } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { natsUrl, startNats, type Nats } from "../support/nats.ts";
import { freePort, LOOPBACK } from "../support/ports.ts";
import { TcpProxy } from "../support/proxy.ts";
import { STREAMS } from "../support/store.ts";
import { until } from "../support/until.ts";

const NAMES = ["nats1", "nats2", "nats3"];
const CATCH_UP_MS_MAX = 90_000;

/** Three nats-servers that form one JetStream cluster, and sync every write. */
export class NatsCluster {
  readonly servers = new Map<string, Nats>();
  readonly #routes: { from: string; to: string; proxy: TcpProxy }[] = [];
  /** Takes connections and never answers. One that closed them would be redialled without pause. */
  readonly #deadEnd = createServer((socket) => socket.on("error", () => {}).resume());

  /** Replication through proxies costs CPU, so `routesOf` works only if `isDivisible`. */
  async start(binary: string, isDivisible: boolean): Promise<void> {
    const ports = new Map<string, number>();
    for (const name of NAMES) ports.set(name, await freePort());
    for (const [to, port] of ports) {
      for (const from of NAMES.filter((name) => name !== to)) {
        this.#routes.push({ from, to, proxy: await TcpProxy.start({ host: LOOPBACK, port }) });
      }
    }
    // A client or a peer that learnt a server's own address would find a way round its proxies.
    await once(this.#deadEnd.listen(0, LOOPBACK), "listening");
    const deadEndPort = (this.#deadEnd.address() as AddressInfo).port;
    for (const [name, port] of ports) {
      const routes = this.#routes
        .filter(({ from }) => from === name)
        .map(({ to, proxy }) => (isDivisible ? proxy : { host: LOOPBACK, port: ports.get(to)! }));
      const config = `
        server_name: ${name}
        cluster {
          name: faults
          listen: "${LOOPBACK}:${port}"
          advertise: "${LOOPBACK}:${isDivisible ? deadEndPort : port}"
          routes: ${JSON.stringify(routes.map(natsUrl))}
          no_advertise: true
        }`;
      this.servers.set(name, await startNats({ binary }, { syncAlways: true, config }));
    }
  }

  /** The network between a server and its two peers. */
  routesOf(server: Nats): TcpProxy[] {
    return this.#routes
      .filter(({ from, to }) => [from, to].some((name) => this.servers.get(name) === server))
      .map(({ proxy }) => proxy);
  }

  /** Waits until every stream has a leader and two current replicas, and returns the leaders. */
  whole(): Promise<Map<string, Nats>> {
    return until("NATS to have three current replicas", () => this.#leaders(), CATCH_UP_MS_MAX);
  }

  async close(): Promise<void> {
    await Promise.all([...this.servers.values()].map((server) => server.close()));
    await Promise.all(this.#routes.map(({ proxy }) => proxy.close()));
    this.#deadEnd.close();
  }

  async #leaders(): Promise<Map<string, Nats> | undefined> {
    const connection = await connect({ servers: [...this.servers.values()].map(natsUrl) });
    try {
      const { streams } = await jetstreamManager(connection, { checkAPI: false, timeout: 1000 });
      const leaders = new Map<string, Nats>();
      const names = await streams
        .names()
        .next()
        .catch((): string[] => []); // during an election
      if (!Object.values(STREAMS).every((name) => names.includes(name))) return undefined;
      for (const stream of names.filter((name) => !name.includes("probe")).sort()) {
        const info = await streams.info(stream).catch(() => undefined);
        const cluster = info?.cluster;
        if (!isWhole(cluster)) return undefined;
        leaders.set(stream, this.servers.get(cluster.leader!)!);
      }
      return leaders;
    } finally {
      await connection.close();
    }
  }
}

function isWhole(cluster: ClusterInfo | undefined): cluster is ClusterInfo {
  const current = cluster?.replicas?.filter((replica) => replica.current && !replica.offline);
  return Boolean(cluster?.leader) && current?.length === NAMES.length - 1;
}
