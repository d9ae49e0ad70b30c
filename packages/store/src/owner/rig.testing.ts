import { expect, onTestFinished } from "vitest";
import { Scope, type Runtime } from "@dunlin/runtime";
import type { Overflow } from "@dunlin/wire";
import { SeededRandom, VirtualClock } from "../../../runtime/src/virtual-clock.testing.ts";
import { Loader } from "../log/loader.ts";
import { RecordCache } from "../log/record-cache.ts";
import { MemoryStream } from "../memory-stream.testing.ts";
import type { Room } from "../room/room.ts";
import { loneRoom } from "../room/room.testing.ts";
import { sessionOf, TestEdge, textOf, type Sent } from "./edge.testing.ts";
import { Partition } from "./partition.ts";

export interface Operation {
  readonly stream: string;
  readonly method: string;
  readonly args: unknown[];
  /** Has it take effect. */
  run(): Promise<unknown>;
}

export interface RigOptions {
  readonly payloadBytesMax?: number;
  readonly cacheBytes?: number;
  readonly memoryBytesMax?: number;
}

export const never = () => new Promise<never>(() => {});

/** A partition's streams, owners and edges. Each operation on a stream takes a millisecond. */
export class Rig {
  readonly clock = new VirtualClock();
  readonly log = new MemoryStream("journal");
  readonly buckets = { retained: new MemoryStream("retained"), groups: new MemoryStream("groups") };
  readonly edges = new Map<string, TestEdge>();
  readonly edge = this.addEdge("edge");
  /** What owners have reported, or have stopped for. */
  readonly errors: unknown[] = [];
  readonly warnings: string[] = [];
  readonly dropped: Overflow[] = [];
  slowestClockLagMs = 0;
  readonly fullSessions: string[] = [];
  readonly room: Room;
  /** Stands between the owners and the streams. */
  intercept = (operation: Operation) => operation.run();
  partition!: Partition;
  scope!: Scope;
  private readonly random = new SeededRandom(1);

  constructor(private readonly options: RigOptions = {}) {
    this.room = loneRoom(this.newScope(), this.log, this.buckets.retained, options.memoryBytesMax);
  }

  addEdge(id: string) {
    const edge = new TestEdge((bytes) => this.scope.isOver || this.partition.receive(id, bytes));
    this.edges.set(id, edge);
    return edge;
  }

  /** Starts an owner. The one before is not told, unless its scope has been ended. */
  async takeOver(loader = new Loader(this.log)) {
    const { edges, errors, options } = this;
    const scope = this.newScope();
    const deps = {
      scope,
      log: this.remote(this.log),
      buckets: {
        retained: this.remote(this.buckets.retained),
        groups: this.remote(this.buckets.groups),
      },
      payloadBytesMax: options.payloadBytesMax ?? 2 ** 20,
      cache: new RecordCache(options.cacheBytes ?? 2 ** 24),
      links: {
        has: (id: string) => edges.has(id),
        admits: () => true,
        send: (id: string, bytes: Buffer) => scope.isOver || edges.get(id)?.receive(bytes),
      },
      number: 0,
      room: this.room,
      onFailure: (error: unknown) => (errors.push(error), scope.end()),
    };
    const partition = await this.result(Partition.takeOver(deps, loader));
    partition.serve({
      onSession() {},
      onRetained() {},
      onUnannounced() {},
      onDropped: () =>
        queueMicrotask(() => this.dropped.push(...partition.overflows.takeDropped())),
      earliestNowMs: async () => scope.clock.nowMs() - this.slowestClockLagMs,
      onSessionFull: (session) => this.fullSessions.push(session),
    });
    [this.partition, this.scope] = [partition, scope];
    for (const edge of edges.values()) edge.onNewOwner();
  }

  replaceOwner() {
    this.scope.end();
    return this.takeOver();
  }

  async until(isDone: () => boolean) {
    await this.clock.advance(60_000, isDone);
    if (!isDone()) throw new Error("it never happened", { cause: this.errors[0] });
  }

  async result<T>(work: Promise<T>): Promise<T> {
    let isDone = false;
    const end = () => void (isDone = true);
    work.then(end, end);
    await this.until(() => isDone);
    return work;
  }

  async answer(sent: Sent) {
    await this.until(() => sent.result !== undefined);
    return sent.result!;
  }

  /** Resolves with the number of its inbox, which is also its revision. */
  async addSession(key: string, state: object = {}) {
    const record = sessionOf(key, state);
    const sent = this.edge.command({ name: "saveSession", key, revision: 0, record });
    return (await this.answer(sent)).revision;
  }

  /** What a new reader is given. */
  async read(inbox: number) {
    const feed = this.edge.attach(inbox);
    await this.until(() => feed.endIndex === this.partition.state.inboxes.get(inbox)!.endIndex);
    return feed.deliveries.map(textOf);
  }

  private newScope(): Scope {
    const warn = (text: string) => void this.warnings.push(text);
    const log = { warn, info() {} } as object as Runtime["log"];
    const scope = new Scope({ clock: this.clock, random: this.random, log });
    scope.report = (error) => void (scope.isOver || this.errors.push(error));
    return scope;
  }

  private remote(stream: MemoryStream): MemoryStream {
    return new Proxy(stream, {
      get: (_, method: keyof MemoryStream) => {
        const member = stream[method];
        if (typeof member !== "function") return member;
        return async (...args: unknown[]) => {
          await new Promise<void>((resolve) => this.clock.after(1, resolve));
          const run = () => Reflect.apply(member, stream, args) as Promise<unknown>;
          return this.intercept({ stream: stream.name, method, args, run });
        };
      },
    });
  }
}

/** The test fails if an owner reports an error that the test does not take from `errors`. */
export async function startRig(options?: RigOptions) {
  const rig = new Rig(options);
  onTestFinished(() => expect(rig.errors).toEqual([]));
  await rig.takeOver();
  return rig;
}
