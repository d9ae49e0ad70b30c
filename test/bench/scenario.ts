/** What one run measured. */
export type Figures = Readonly<Record<string, number>>;

export interface Measure {
  /** The name of a figure, which is also its unit. */
  readonly unit: string;
  readonly better: "lower" | "higher";
}

export const lower = (unit: string): Measure => ({ unit, better: "lower" });
export const higher = (unit: string): Measure => ({ unit, better: "higher" });

/** A broker that is running. */
export interface Broker {
  /** One for each edge. */
  readonly ports: readonly number[];
  /** Every process whose processor time and memory count. */
  readonly pids: readonly number[];
  /** What NATS has been sent so far. */
  natsBytes?(): Promise<number>;
  close(): Promise<unknown>;
}

/** What is the same for every run. */
export interface Setup {
  readonly seconds: number;
  readonly version: 4 | 5;
  /** For what is compiled or generated. It is removed at the end. */
  readonly folder: string;
  readonly flashmq: string | undefined;
  /** The paths of other builds of Dunlin, by their names as peers. */
  readonly bundles: ReadonlyMap<string, string>;
  /** By peer. They are closed at the end. */
  readonly longLived: Map<string, Broker>;
}

export interface Scenario {
  readonly peers: readonly string[];
  /** The figure on which peers are compared. */
  readonly measure: Measure;
  /** A scenario whose figure this one's is also given as a multiple of, if both were run. */
  readonly baseline?: string;
  /** Whether other builds of Dunlin can be its peers. */
  readonly takesBundles?: boolean;
  /** Whether it runs on the brokers that last through the whole benchmark. */
  readonly isLongLived?: boolean;
  /** Throws if anything is lost, reordered or refused. */
  run(peer: string, setup: Setup): Promise<Figures>;
}
