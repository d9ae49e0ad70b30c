// Stand-ins for what surrounds the edge's core, so that its tests need no NATS, socket or real time.
import type { Access, Action } from "@dunlin/access";
import type { Link } from "@dunlin/cluster";
import { createMessage, type Message, type MessageFields, type QoS } from "@dunlin/protocol";
import { Scope } from "@dunlin/runtime";
import { openStore, type Bucket, type Entry, type Log, type Storage } from "@dunlin/store";
import { createLogger, Spans } from "@dunlin/telemetry";
import { expect, onTestFinished } from "vitest";
import { SeededRandom, VirtualClock } from "../../../packages/runtime/src/virtual-clock.testing.ts";
import type { Cluster } from "./cluster.ts";
import type { DropReason } from "./observe/drop-reason.ts";

export const TENANT = "acme";

/** For a class or a wide interface, of which a test supplies only what is used. */
export const partial = <T>(part: Partial<T>) => part as T;

export const messageOf = (payload: string, qos: QoS = 1, more: Partial<MessageFields> = {}) =>
  createMessage({ topic: "a", payload, qos, retain: false, ...more }, 0);

export const textOf = (message: Message) => message.payload.toString();

class SteppingClock extends VirtualClock {
  /** Moves the time of day, and leaves monotonic time and timers alone. */
  stepMs = 0;

  override nowMs() {
    return super.nowMs() + this.stepMs;
  }
}

/** The test fails if any background work does. */
export function fakeRuntime() {
  const clock = new SteppingClock();
  const log = createLogger({ level: "silent", format: "json", output: partial({ on: noop }) });
  const scope = new Scope({ clock, random: new SeededRandom(1), log });
  const errors: unknown[] = [];
  scope.report = (error) => void errors.push(error);
  onTestFinished(() => expect(errors).toEqual([]));
  const spans = new Spans(scope, undefined, {}, async () => {});
  return { clock, scope, spans, settle: () => clock.advance(0) };
}

const noop = (): never => undefined as never;

export function fakeDrops() {
  const counts: Partial<Record<DropReason, number>> = {};
  return {
    counts,
    count(reason: DropReason, _subject: unknown, count = 1) {
      if (count > 0) counts[reason] = (counts[reason] ?? 0) + count;
    },
    countRefusal() {},
  };
}

export const fakeDenials = { log() {}, logPublish() {} };

export function fakeAccess(
  allows: (action: Action, resource: string, clientId: string) => boolean = () => true,
) {
  return partial<Access>({
    tenant: () => ({ hashMatchesParent: true }),
    permitsOf: (_identity, clientId) =>
      partial({ allows: (action: Action, resource: string) => allows(action, resource, clientId) }),
  });
}

/** A bucket or a log. It takes no wildcard but a last `>` or `*`. */
class MemoryStream implements Partial<Bucket & Log> {
  entries: Entry[] = [];
  private lastRevision = 0;

  async get(key: string) {
    return this.find(key);
  }

  async put(key: string, value: Buffer) {
    this.replace(key, value);
  }

  async compareAndSet(key: string, value: Buffer, revision: number) {
    return (this.find(key)?.revision ?? 0) === revision ? this.replace(key, value) : undefined;
  }

  async append(key: string, _bytes: number, build: () => Buffer) {
    return this.add(key, build());
  }

  async next(key: string, revision: number) {
    return this.entries.find((entry) => entry.key === key && entry.revision >= revision);
  }

  async keys(pattern: string) {
    const prefix = pattern.replace(/[>*]$/, "");
    return this.entries.map(({ key }) => key).filter((key) => key.startsWith(prefix));
  }

  async erase(revision: number) {
    this.entries = this.entries.filter((entry) => entry.revision !== revision);
  }

  async purge(key: string, before: number) {
    const { length } = this.entries;
    this.entries = this.entries.filter((entry) => entry.key !== key || entry.revision >= before);
    return length - this.entries.length;
  }

  async usage() {
    return { bytes: 0, bytesMax: Infinity, replicas: 1, lastRevision: this.lastRevision };
  }

  private find(key: string) {
    return this.entries.find((entry) => entry.key === key);
  }

  private replace(key: string, value: Buffer) {
    this.entries = this.entries.filter((entry) => entry.key !== key);
    return this.add(key, value);
  }

  private add(key: string, value: Buffer) {
    this.entries.push({ key, value, revision: ++this.lastRevision });
    return this.lastRevision;
  }
}

export function memoryStore() {
  const stream = () => partial<Bucket & Log>(new MemoryStream());
  return openStore(
    partial<Storage>({
      inboxes: stream(),
      retained: stream(),
      sessions: stream(),
      subscriptions: stream(),
      groups: stream(),
    }),
  );
}

export class FakeLease {
  private waiters: (() => void)[] | undefined;

  readonly hasLease = () => this.waiters === undefined;

  readonly whenLeased = () =>
    new Promise<void>((resolve) => (this.waiters ? this.waiters.push(resolve) : resolve()));

  lose() {
    this.waiters = [];
  }

  regain() {
    const { waiters = [] } = this;
    this.waiters = undefined;
    for (const resolve of waiters) resolve();
  }
}

type Handler = (request: unknown, from: string) => unknown;

/** Edges that call each other's handlers directly. */
export class FakeCluster {
  readonly lease = new FakeLease();
  readonly links = new Map<string, Link>();
  private readonly handlers = new Map<string, Record<string, Handler>>();

  constructor(private readonly scope: Scope) {}

  join(id: string): Cluster {
    const { handlers, links, lease, scope } = this;
    handlers.set(id, {});
    const call = async (edge: string, name: string, request: unknown) =>
      handlers.get(edge)?.[name]!(request, id);
    const mesh = {
      call,
      callEdges: (name: string, request: unknown) =>
        Promise.all([...handlers.keys()].map((edge) => call(edge, name, request))),
      serve: (served: object) => Object.assign(handlers.get(id)!, served),
      link: (edge: string) => links.get(edge),
    };
    const membership = {
      ...lease,
      revision: 1,
      get roster() {
        return { edges: [...handlers.keys()] };
      },
      has: (edge: string) => handlers.has(edge),
      isAlive: async (edge: string) => handlers.has(edge),
      onEdgeLoss() {},
    };
    return { id, scope, mesh, membership } as unknown as Cluster;
  }

  kill(id: string) {
    this.handlers.delete(id);
  }
}

/** Notes each packet for a client as a line of text, such as "PUBLISH hello id=1". */
export class FakeSink {
  isWritable = true;
  payloadBytesMax = Infinity;
  private lines: string[] = [];

  /** The packets since the last call. */
  take() {
    return this.lines.splice(0);
  }

  publish(message: Message, qos: QoS, _retain: boolean, packetId: number, dup: boolean) {
    if (message.payloadSize > this.payloadBytesMax) return false;
    this.lines.push(
      `PUBLISH ${textOf(message)}${qos ? ` id=${packetId}` : ""}${dup ? " dup" : ""}`,
    );
    return true;
  }

  readonly puback = this.noting("PUBACK");
  readonly pubrec = this.noting("PUBREC");
  readonly pubrel = this.noting("PUBREL");
  readonly pubcomp = this.noting("PUBCOMP");
  readonly suback = this.noting("SUBACK");
  readonly unsuback = this.noting("UNSUBACK");

  close() {}

  private noting(packet: string) {
    return (packetId: number, reasons: number | number[]) => {
      const codes = reasons === 0 ? [] : [reasons].flat().map((code) => `0x${code.toString(16)}`);
      this.lines.push([packet, packetId, ...codes].join(" "));
    };
  }
}
