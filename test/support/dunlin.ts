import { readFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Child } from "./child.ts";
import { LOOPBACK } from "./ports.ts";
import type { TcpProxy } from "./proxy.ts";

/** Command-line flags without their dashes, such as `{ "max-packet-size": 1024 }`. */
export type Flags = Readonly<Record<string, string | number>>;

export const BUNDLE =
  process.env.TEST_DUNLIN_BUNDLE ?? fileURLToPath(new URL("../../dist/dunlin.js", import.meta.url));

const DEFAULT_FLAGS: Flags = { "log-format": "json", port: 0, "http-port": 0, "admin-port": 0 };

/** A developer's own settings must not reach the processes under test, nor their files stay with them. */
export const ENV: NodeJS.ProcessEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !name.startsWith("DUNLIN_")),
  ),
  // With this set, Node parses every root certificate at each start.
  NODE_EXTRA_CA_CERTS: undefined,
  XDG_DATA_HOME: join(tmpdir(), `dunlin-tests-${userInfo().uid}`),
};

const HEAP_MIB = process.env.TEST_DUNLIN_HEAP_MIB;
const NODE_FLAGS = HEAP_MIB ? [`--max-old-space-size=${HEAP_MIB}`] : [];

const ERROR_LEVELS: unknown[] = ["error", "fatal", 50, 60];

/** One run of the built `dunlin` command. */
export class Dunlin extends Child {
  port = 0;
  httpPort = 0;
  adminPort = 0;
  #link: TcpProxy | undefined;
  readonly #expectedErrors: RegExp[] = [];

  constructor(
    name: string,
    command: "edge" | "matcher" | "connector" | "start",
    flags: Flags,
    link?: TcpProxy,
    env?: NodeJS.ProcessEnv,
  ) {
    const args = Object.entries({ ...DEFAULT_FLAGS, ...flags }).flatMap(([flag, value]) => [
      `--${flag}`,
      String(value),
    ]);
    const bundle = env?.TEST_DUNLIN_BUNDLE ?? BUNDLE;
    super(name, process.execPath, [...NODE_FLAGS, bundle, command, ...args], { ...ENV, ...env });
    this.#link = link;
  }

  /** Its connections to NATS. */
  get link(): TcpProxy {
    if (!this.#link) throw new Error(`${this.name} was not started with { proxied: true }`);
    return this.#link;
  }

  /** Where its edge on that admin port keeps the token that it made, if it made one. */
  tokenFiles(adminPort = this.adminPort): string[] {
    return this.linesLike({ msg: "the admin API needs the token in these files" })
      .flatMap(({ fields }) => fields.files as string[])
      .filter((path) => path.endsWith(`-${adminPort}`));
  }

  get ownToken(): string | undefined {
    const [path] = this.tokenFiles();
    return path && readFileSync(path, "utf8").trim();
  }

  async listening(): Promise<this> {
    await this.logged({ msg: "listening" });
    this.#readPorts();
    return this;
  }

  async ready(): Promise<this> {
    await this.logged({ msg: "ready" });
    this.#readPorts();
    return this;
  }

  /** The HTTP status of a path on the admin port. */
  async status(path: string): Promise<number> {
    const response = await fetch(`http://${LOOPBACK}:${this.adminPort}${path}`);
    await response.arrayBuffer();
    return response.status;
  }

  async text(path: string): Promise<string> {
    return (await fetch(`http://${LOOPBACK}:${this.adminPort}${path}`)).text();
  }

  /** Lets it log matching errors without failing the test. */
  expectErrors(pattern: RegExp): void {
    this.#expectedErrors.push(pattern);
  }

  /** What should fail a test whatever else it asserts: errors in the log, and a death unasked. */
  faults(): string[] {
    const faults = this.lines
      .filter(({ fields }) => ERROR_LEVELS.includes(fields.level))
      .filter(({ text }) => !this.#expectedErrors.some((pattern) => pattern.test(text)))
      .map(({ text }) => `${this.name} logged ${text}`);
    if (this.exit && !this.dismissed)
      faults.push(`${this.name} died: ${JSON.stringify(this.exit)}`);
    return faults;
  }

  #readPorts(): void {
    for (const { fields } of this.linesLike({ msg: "listening" })) {
      this.port ||= Number(fields.port ?? 0);
      this.httpPort ||= Number(fields.httpPort ?? 0);
      this.adminPort ||= Number(fields.adminPort ?? 0);
    }
  }
}
