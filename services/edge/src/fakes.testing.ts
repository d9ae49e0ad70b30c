// Stand-ins for what surrounds the edge's core, so that its tests need no NATS, socket or real time.
import { Bans } from "@dunlin/access";
import type { Access, Action } from "@dunlin/access";
import type { Link, Traffic } from "@dunlin/cluster";
import { createMessage, type Message, type MessageFields, type QoS } from "@dunlin/protocol";
import { Scope } from "@dunlin/runtime";
import { Loader, Partition, RecordCache } from "@dunlin/store";
import { createLogger, Spans } from "@dunlin/telemetry";
import type { InboxLimits } from "@dunlin/wire";
import { expect, onTestFinished } from "vitest";
import { SeededRandom, VirtualClock } from "../../../packages/runtime/src/virtual-clock.testing.ts";
import { loneRoom } from "../../../packages/store/src/room/room.testing.ts";
import { MemoryStream } from "../../../packages/store/src/memory-stream.testing.ts";
import type { Cluster } from "./cluster.ts";
import { Journals } from "./journal/journals.ts";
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
  // One run at a time, or one would end while the other still has work to add.
  let running = Promise.resolve();
  const run = (isDone?: () => boolean) => (running = running.then(() => clock.advance(0, isDone)));
  /** Runs what is due now until the work has ended, since the journal needs turns of the clock. */
  async function finish<T>(work: Promise<T>): Promise<T> {
    let isDone = false;
    const end = () => void (isDone = true);
    work.then(end, end);
    await run(() => isDone);
    return work;
  }
  return { clock, scope, spans, finish, settle: () => run() };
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
    inherit() {},
  };
}

export const fakeHistory = { addDeparture() {} };

export const fakeDenials = { log() {}, logPublish() {} };

export function fakeAccess(
  allows: (action: Action, resource: string, clientId: string) => boolean = () => true,
) {
  return partial<Access>({
    devices: undefined,
    bans: new Bans(),
    tenant: () => ({ hashMatchesParent: true }),
    permitsOf: (_identity, clientId) =>
      partial({
        allows: (action: Action, resource: string) => allows(action, resource, clientId),
        explain: (action: Action, resource: string) => ({
          isAllowed: allows(action, resource, clientId),
          rule: "a rule",
        }),
      }),
  });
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

const MATCHER = "matcher";
const LIMITS: InboxLimits = { inboxBytesMax: 2 ** 30, inboxOverflow: "drop-newest" };

/** The questions that the edge's core asks of an owner. As there, each answer waits for the journal. */
function answersOf({ state, journal }: Partition): Record<string, Handler> {
  const versioned = (stored: { revision: number; record: unknown } | undefined) =>
    stored ? { revision: stored.revision, value: stored.record } : null;
  const answering =
    <Query>(find: (query: Query) => unknown): Handler =>
    async (request) => {
      const answer = find((request as { query: Query }).query);
      await journal.settled();
      return answer;
    };
  return {
    readSessions: answering((keys: string[]) =>
      keys.map((key) => versioned(state.sessions.get(key))),
    ),
    readGroup: answering((key: string) => versioned(state.groups.get(key))),
    resumeSession: answering((inbox: number) => ({
      subscriptions: [...(state.sessionOf(inbox)?.subscriptions?.values() ?? [])],
      missedCount: state.inboxes.get(inbox)?.missedCount ?? 0,
    })),
    awaitRoutes: answering(() => null),
  };
}

/** Edges that call each other's handlers directly, and a matcher with a real partition in memory. */
export class FakeCluster {
  readonly lease = new FakeLease();
  readonly links = new Map<string, Link>();
  partition!: Partition;
  private readonly handlers = new Map<string, Record<string, Handler>>();
  private readonly traffic = new Map<string, Partial<Traffic>>();
  private readonly rosterListeners: (() => void)[] = [];
  private readonly log = new MemoryStream("journal");
  private readonly buckets = {
    retained: new MemoryStream("retained"),
    groups: new MemoryStream("groups"),
  };
  private tenure: Scope | undefined;
  private term = 0;

  private constructor(private readonly scope: Scope) {}

  static async start(scope: Scope) {
    const network = new FakeCluster(scope);
    await network.replaceOwner();
    return network;
  }

  /** Kills the partition's owner, and has another load what that one stored. */
  async replaceOwner() {
    const { log, buckets, traffic } = this;
    this.tenure?.end();
    const scope = (this.tenure = new Scope(this.scope));
    scope.report = (error) => void (scope.isOver || this.scope.report(error));
    const term = this.term + 1;
    const links = {
      has: (edge: string) => traffic.has(edge),
      admits: () => true,
      send: (edge: string, outputs: Buffer) =>
        traffic.get(edge)?.onJournal!(MATCHER, 0, term, outputs),
    };
    const deps = {
      scope,
      log,
      buckets,
      links,
      payloadBytesMax: 2 ** 20,
      cache: new RecordCache(2 ** 20),
    };
    const partition = await Partition.takeOver(
      {
        ...deps,
        number: 0,
        room: loneRoom(scope, log, buckets.retained),
        onFailure: (error) => scope.report(error),
      },
      new Loader(log),
    );
    partition.serve({
      earliestNowMs: async () => scope.clock.nowMs(),
      onSession() {},
      onRetained() {},
      onUnannounced() {},
      onDropped() {},
      onSessionFull() {},
    });
    this.handlers.set(MATCHER, answersOf(partition));
    [this.partition, this.term] = [partition, term];
    for (const listener of this.rosterListeners) listener();
  }

  join(id: string): Cluster & { journals: Journals } {
    const { handlers, traffic, links, lease, scope } = this;
    handlers.set(id, {});
    traffic.set(id, {});
    const call = async (member: string, name: string, request: unknown) =>
      handlers.get(member)?.[name]!(request, id);
    const toMatcher = partial<Link>({
      journal: (_partition, term, batch) => term === this.term && this.partition.receive(id, batch),
    });
    const mesh = {
      call,
      callEdges: (name: string, request: unknown) =>
        Promise.all([...traffic.keys()].map((edge) => call(edge, name, request))),
      serve: (served: object) => Object.assign(handlers.get(id)!, served),
      takeTraffic: (taken: object) => Object.assign(traffic.get(id)!, taken),
      link: (member: string) => (member === MATCHER ? toMatcher : links.get(member)),
    };
    const roster = () => ({
      edges: [...traffic.keys()],
      partitions: [{ owner: MATCHER, term: this.term }],
    });
    const membership = {
      ...lease,
      revision: 1,
      get roster() {
        return roster();
      },
      has: (member: string) => handlers.has(member),
      isAlive: async (member: string) => handlers.has(member),
      onChange: (listener: () => void) => this.rosterListeners.push(listener),
      onEdgeLoss() {},
    };
    const cluster = { id, scope, mesh, membership } as unknown as Cluster;
    return { ...cluster, journals: new Journals(cluster, LIMITS) };
  }

  kill(id: string) {
    this.handlers.delete(id);
    this.traffic.delete(id);
    this.partition.forgetDeadEdges();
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
