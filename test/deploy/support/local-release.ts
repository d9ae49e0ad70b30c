// Stands in for Kubernetes' controllers and its DNS.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { TestContext } from "vitest";
import type { Exit } from "../../support/child.ts";
import { natsBinary } from "../../support/nats-source.ts";
import { NAMESPACE, type Release } from "./helm.ts";
import { Pod, type Surroundings } from "./pod.ts";
import { loopbackNetwork, newFolder } from "./programs.ts";

type Stateless = "edge" | "matcher" | "connector";

export interface Outside {
  /** Secrets that the user made. */
  readonly secrets?: Record<string, Record<string, string>>;
  /** Addresses of Services that are not the release's. */
  readonly hosts?: Record<string, string>;
}

const FIRST_HOST = { nats: 10, edge: 20, matcher: 50, connector: 70, test: 80, backup: 90 };
const EDGES_MAX = 10;

/** A rendered release, running as processes on loopback addresses. */
export class LocalRelease {
  /** Those that have not been deleted. */
  readonly running = {
    nats: [] as Pod[],
    edge: [] as Pod[],
    matcher: [] as Pod[],
    connector: [] as Pod[],
  };
  readonly network = loopbackNetwork();
  readonly #everyPod: Pod[] = [];
  readonly #started = { edge: 0, matcher: 0, connector: 0, test: 0, backup: 0 };
  readonly #around: Surroundings;

  private constructor(
    readonly release: Release,
    outside: Outside,
    natsBinary: string,
  ) {
    const claims = newFolder();
    const secrets = { ...release.secrets, ...outside.secrets };
    this.#around = {
      natsBinary,
      configMap: (name) => release.get("ConfigMap", name).data!,
      secret: (name) => secrets[name] ?? {},
      claim: (name) => join(claims, name),
      resolve: (host) => outside.hosts?.[host] ?? this.#resolve(host),
    };
  }

  /** Starts every pod at once, as an install does. They end with the test. */
  static async start(release: Release, context: TestContext, outside: Outside = {}) {
    const local = new LocalRelease(release, outside, await natsBinary("2.15"));
    context.onTestFailed(() => console.error(local.#logs()));
    context.onTestFinished(async () => {
      await Promise.all(local.#everyPod.map((pod) => pod.process.kill()));
    });
    const replicas = (component: Stateless) =>
      local.#deployment(component).replicas ??
      release.all("HorizontalPodAutoscaler")[0]!.spec!.minReplicas!;
    const natsCount = release.all("StatefulSet")[0]?.spec!.replicas ?? 0;
    await Promise.all([
      local.scale("edge", replicas("edge")),
      local.scale("matcher", replicas("matcher")),
      release.pod("connector") && local.scale("connector", replicas("connector")),
      ...Array.from({ length: natsCount }, (_, ordinal) => local.#startNats(ordinal)),
    ]);
    return local;
  }

  /** Every address that an edge has, or will have. */
  get edgeAddresses(): string[] {
    return Array.from({ length: EDGES_MAX }, (_, index) => this.network(FIRST_HOST.edge + index));
  }

  /** Gives the exits of the pods that it removes. */
  async scale(component: Stateless, replicas: number): Promise<Exit[]> {
    const pods = this.running[component];
    const added = [];
    while (pods.length < replicas) added.push(this.#add(component));
    await Promise.all(added.map((pod) => pod.ready()));
    return Promise.all(pods.splice(0, pods.length - replicas).map((pod) => pod.delete()));
  }

  /** A Deployment's rolling update: it surges by one, and does not wait for an old pod to end. */
  async replace(component: Stateless): Promise<Exit[]> {
    const exits = [];
    for (let left = this.running[component].length; left > 0; left--) {
      await this.#add(component).ready();
      await sleep(this.#deployment(component).minReadySeconds! * 1000);
      exits.push(this.running[component].shift()!.delete());
    }
    return Promise.all(exits);
  }

  /** A StatefulSet's: from the last pod to the first, each on the volume that it had. */
  async replaceNats(): Promise<Exit[]> {
    const exits = [];
    for (let ordinal = this.running.nats.length - 1; ordinal >= 0; ordinal--) {
      exits.push(await this.running.nats[ordinal]!.delete());
      await this.#startNats(ordinal);
      await sleep(this.release.all("StatefulSet")[0]!.spec!.minReadySeconds! * 1000);
    }
    return exits;
  }

  /** Runs the hook of `helm test`. */
  test(): Promise<{ code: number | null; output: string }> {
    return this.#runToEnd("test");
  }

  /** Runs the CronJob once. */
  backUp(): Promise<{ code: number | null; output: string }> {
    return this.#runToEnd("backup");
  }

  /** The folder that stands for a claim's volume. */
  claim(name: string): string {
    return this.#around.claim(name);
  }

  /** Errors in the logs of edges and matchers. */
  errors(): string[] {
    return this.#everyPod.flatMap(({ process }) =>
      process.linesLike(/"level":("error"|"fatal"|50|60)/).map(({ text }) => text),
    );
  }

  #deployment(component: Stateless) {
    const all = this.release.all("Deployment");
    return all.find(({ metadata }) => metadata!.name!.endsWith(component))!.spec!;
  }

  #add(component: Stateless): Pod {
    const pod = this.#start(component);
    this.running[component].push(pod);
    return pod;
  }

  async #runToEnd(component: "test" | "backup") {
    const { process } = this.#start(component);
    return { code: (await process.exited).code, output: process.output };
  }

  #start(component: Stateless | "test" | "backup"): Pod {
    const index = this.#started[component]++;
    return this.#run(component, `${component}-${index}`, index);
  }

  #startNats(ordinal: number): Promise<Pod> {
    const name = `${this.release.all("StatefulSet")[0]!.metadata!.name}-${ordinal}`;
    return (this.running.nats[ordinal] = this.#run("nats", name, ordinal)).ready();
  }

  #run(component: keyof typeof FIRST_HOST, name: string, index: number): Pod {
    const address = this.network(FIRST_HOST[component] + index);
    const pod = new Pod(name, address, this.release.pod(component).spec!, this.#around);
    this.#everyPod.push(pod);
    return pod;
  }

  /** Only the names that a cluster's DNS would have. */
  #resolve(host: string): string {
    for (const { metadata, spec } of this.release.all("StatefulSet")) {
      const service = this.release.get("Service", spec!.serviceName!).metadata!.name;
      for (let ordinal = 0; ordinal < spec!.replicas!; ordinal++) {
        const name = `${metadata!.name}-${ordinal}.${service}.${NAMESPACE}.svc`;
        if (host === name) return this.network(FIRST_HOST.nats + ordinal);
      }
    }
    const { selector } = this.release.get("Service", host.replace(`.${NAMESPACE}.svc`, "")).spec!;
    return this.running[selector!["app.kubernetes.io/component"] as Stateless][0]!.address;
  }

  #logs(): string {
    const tail = ({ name, process }: Pod) =>
      process.lines.slice(-25).map(({ text }) => `${name} | ${text}`);
    return this.#everyPod.flatMap(tail).join("\n");
  }
}
