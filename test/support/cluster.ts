import { Dunlin, type Flags } from "./dunlin.ts";
import type { NatsSource } from "./nats-source.ts";
import { natsUrl, startNats, type Nats, type NatsOptions } from "./nats.ts";
import { TcpProxy } from "./proxy.ts";
import { Store } from "./store.ts";

export interface ProcessOptions {
  readonly flags?: Flags;
  readonly env?: NodeJS.ProcessEnv;
  /** Reach NATS through a proxy, which the process then offers as `link`. */
  readonly proxied?: boolean;
}

export interface ClusterOptions extends ProcessOptions {
  readonly edges?: number;
  readonly matchers?: number;
  /** Connector processes, which need `connectors-file` among the flags. */
  readonly connectors?: number;
  readonly nats?: NatsOptions;
}

/** For tests that wait for a death to be noticed. Any shorter, and a busy machine looks dead. */
export const SHORT_LEASE = { lease: 3 };

const LOG_LINES_SHOWN_MAX = 150;

/** Edges and matchers as real processes, on a NATS of their own. */
export class Cluster {
  readonly nats: Nats;
  readonly store: Store;
  /** In the order started, those that have ended included. */
  readonly edges: Dunlin[] = [];
  readonly matchers: Dunlin[] = [];
  readonly connectors: Dunlin[] = [];
  readonly #defaults: ProcessOptions;
  readonly #proxies: TcpProxy[] = [];
  #closed = false;

  private constructor(nats: Nats, defaults: ProcessOptions) {
    this.nats = nats;
    this.store = new Store(natsUrl(nats));
    this.#defaults = defaults;
  }

  /** Two edges and one matcher unless told otherwise; resolves when all are ready. */
  static async start(source: NatsSource, options: ClusterOptions = {}): Promise<Cluster> {
    const cluster = new Cluster(await startNats(source, options.nats), options);
    try {
      for (let i = 0; i < (options.matchers ?? 1); i++) await cluster.launch("matcher");
      for (let i = 0; i < (options.edges ?? 2); i++) await cluster.launch("edge");
      for (let i = 0; i < (options.connectors ?? 0); i++) await cluster.launch("connector");
      await Promise.all(cluster.processes.map((each) => each.ready()));
      return cluster;
    } catch (cause) {
      await cluster.close();
      throw new Error(`The cluster did not start:\n${cluster.logs()}`, { cause });
    }
  }

  get processes(): Dunlin[] {
    return [...this.matchers, ...this.edges, ...this.connectors];
  }

  async addEdge(options?: ProcessOptions): Promise<Dunlin> {
    return (await this.launch("edge", options)).ready();
  }

  async addMatcher(options?: ProcessOptions): Promise<Dunlin> {
    return (await this.launch("matcher", options)).ready();
  }

  async addConnector(options?: ProcessOptions): Promise<Dunlin> {
    return (await this.launch("connector", options)).ready();
  }

  /** Starts a process without waiting for it to be ready. */
  async launch(
    role: "edge" | "matcher" | "connector",
    options: ProcessOptions = {},
  ): Promise<Dunlin> {
    // The body of a test that timed out runs on after its clean-up.
    if (this.#closed) throw new Error("The cluster is closed");
    const proxied = options.proxied ?? this.#defaults.proxied;
    const link = proxied ? await TcpProxy.start(this.nats) : undefined;
    if (link) this.#proxies.push(link);
    const peers = this[`${role}s`];
    const flags = {
      "nats-url": natsUrl(link ?? this.nats),
      ...this.#defaults.flags,
      ...options.flags,
    };
    const env = options.env ?? this.#defaults.env;
    const started = new Dunlin(`${role}${peers.length + 1}`, role, flags, link, env);
    peers.push(started);
    return started;
  }

  /** The latest lines of every process, merged in time order. */
  logs(sinceMs = 0): string {
    return [...this.processes, ...(this.nats.process ? [this.nats.process] : [])]
      .flatMap(({ name, lines }) => lines.map((line) => ({ name, ...line })))
      .filter(
        ({ atMs, name, text }) => atMs >= sinceMs && !(name === "nats" && /\[INF]/.test(text)),
      )
      .sort((a, b) => a.atMs - b.atMs)
      .slice(-LOG_LINES_SHOWN_MAX)
      .map(({ name, text }) => `${name} | ${text}`)
      .join("\n");
  }

  faults(): string[] {
    return this.processes.flatMap((each) => each.faults());
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.processes.map((each) => each.kill()));
    await Promise.all([this.store.close(), ...this.#proxies.map((proxy) => proxy.close())]);
    await this.nats.close();
  }
}
