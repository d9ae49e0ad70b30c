// Stands in for the kubelet: runs a pod's container as a process, changing only addresses and paths.
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import type { IContainer, IEnvVar, IPodSpec, IProbe, IVolume } from "kubernetes-models/v1";
import { sendRequest } from "@dunlin/admin";
import { Child, type Exit } from "../../support/child.ts";
import { until } from "../../support/until.ts";
import { BUNDLE, CLEAN_ENV, newFolder, writeFile } from "./programs.ts";

const START_MS_MAX = 120_000;

/** What a pod finds around it. */
export interface Surroundings {
  readonly natsBinary: string;
  configMap(name: string): Record<string, string>;
  secret(name: string): Record<string, string>;
  /** A folder that outlasts the pod. */
  claim(name: string): string;
  resolve(host: string): string;
}

export class Pod {
  readonly process: Child;
  readonly #container: IContainer;
  readonly #root = newFolder();
  readonly #env: Record<string, string> = {};
  readonly #mounts = new Map<string, string>();

  constructor(
    readonly name: string,
    readonly address: string,
    readonly spec: IPodSpec,
    private readonly around: Surroundings,
  ) {
    const container = (this.#container = spec.containers[0]!);
    const volumeOf = (name: string) => spec.volumes?.find((volume) => volume.name === name);
    for (const { name: volume, mountPath } of container.volumeMounts ?? []) {
      const claim = volumeOf(volume)
        ? volumeOf(volume)!.persistentVolumeClaim?.claimName
        : `${volume}-${name}`;
      const folder = claim === undefined ? join(this.#root, volume) : around.claim(claim);
      this.#mounts.set(mountPath, folder);
      mkdirSync(folder, { recursive: true });
    }
    for (const volume of spec.volumes ?? []) {
      for (const [file, text] of Object.entries(this.#filesOf(volume))) {
        writeFile(join(this.#root, volume.name, file), text);
      }
    }
    for (const variable of container.env ?? []) this.#env[variable.name] = this.#valueOf(variable);
    const command = container.command!.map((word) => this.#localise(this.#expand(word)));
    this.process = this.exec(command);
  }

  /** As `kubectl exec`. */
  exec([program, ...args]: string[]): Child {
    const programs = { dunlin: BUNDLE, "nats-server": this.around.natsBinary, node: "node" };
    const path = programs[program as keyof typeof programs];
    return new Child(this.name, path, args, { PATH: CLEAN_ENV.PATH, ...this.#env });
  }

  port(nameOrNumber: string | number): number {
    const named = this.#container.ports?.find(({ name }) => name === nameOrNumber);
    return named?.containerPort ?? Number(nameOrNumber);
  }

  /** Waits for its three probes in turn. */
  async ready(): Promise<this> {
    for (const kind of ["startupProbe", "livenessProbe", "readinessProbe"] as const) {
      const passes = () => {
        if (this.process.exit) throw new Error(`${this.name} ended:\n${this.process.output}`);
        return this.#passes(this.#container[kind]!).catch(() => false);
      };
      await until(`the ${kind} of ${this.name}`, passes, START_MS_MAX);
    }
    return this;
  }

  /** SIGTERM, and SIGKILL once the grace period is over. */
  async delete(): Promise<Exit> {
    const graceMs = this.spec.terminationGracePeriodSeconds! * 1000;
    const timer = setTimeout(() => void this.process.kill(), graceMs);
    this.process.dismissed = true;
    process.kill(this.process.pid, "SIGTERM");
    return this.process.exited.finally(() => clearTimeout(timer));
  }

  async #passes({ httpGet, tcpSocket }: IProbe): Promise<boolean> {
    if (httpGet) {
      const { scheme = "HTTP", port, path } = httpGet;
      const url = `${scheme.toLowerCase()}://${this.address}:${this.port(port)}${path}`;
      // The kubelet checks no certificate.
      const response = await sendRequest(url, { rejectUnauthorized: false }, START_MS_MAX);
      return response.resume().statusCode === 200;
    }
    const socket = connect(this.port(tcpSocket!.port), this.address);
    await once(socket, "connect");
    socket.destroy();
    return true;
  }

  #filesOf({ configMap, secret }: IVolume): Record<string, string> {
    if (configMap) {
      const files = Object.entries(this.around.configMap(configMap.name!));
      return Object.fromEntries(files.map(([name, text]) => [name, this.#localise(text)]));
    }
    if (!secret) return {};
    const { secretName, items } = secret;
    if (!items) return this.around.secret(secretName!);
    return Object.fromEntries(items.map(({ key, path }) => [path, this.#key(secretName!, key)]));
  }

  #valueOf({ value, valueFrom }: IEnvVar): string {
    if (value !== undefined) return this.#localise(this.#expand(value));
    if (valueFrom!.fieldRef?.fieldPath === "metadata.name") return this.name;
    return this.#key(valueFrom!.secretKeyRef!.name!, valueFrom!.secretKeyRef!.key);
  }

  #key(secret: string, key: string): string {
    const value = this.around.secret(secret)[key];
    if (value === undefined) throw new Error(`The Secret ${secret} has no ${key}`);
    return value;
  }

  #expand(text: string): string {
    return text.replace(/\$\((\w+)\)/g, (whole, name: string) => this.#env[name] ?? whole);
  }

  #localise(text: string): string {
    return text
      .replaceAll("0.0.0.0", this.address)
      .replace(/[\w.-]+\.svc\b/g, (host) => this.around.resolve(host))
      .replace(/(?<![\w/.])(\/[\w.-]+)+/g, (path) => {
        const mount = [...this.#mounts].find(([at]) => `${path}/`.startsWith(`${at}/`));
        return mount ? mount[1] + path.slice(mount[0].length) : path;
      });
  }
}
