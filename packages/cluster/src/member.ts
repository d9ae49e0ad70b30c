import { hostname } from "node:os";
import { deferred, Scope, StartupError, type Runtime } from "@dunlin/runtime";
import { EndMarks, StoreRefusal, type AuditStore, type Storage } from "@dunlin/store";
import {
  Spans,
  type Logger,
  type Metric,
  type Service,
  type SpanExport,
  type SpanReport,
} from "@dunlin/telemetry";
import { FormatError, FORMATS, MEMBER_ID_LENGTH, randomId, type MemberId } from "@dunlin/wire";
import { Mesh } from "./links/mesh.ts";
import { Membership } from "./membership/membership.ts";
import { MemberRecords } from "./membership/member-records.ts";
import { membersOf, type Role } from "./membership/roster.ts";
import { StoreLoss, type Connector, type Transport } from "./ports.ts";

const WIND_DOWN_MARGIN_MS = 20_000;
const LEAVE_MS_MAX = 2000;
const POLL_MS = 20;
const LOSS =
  "NATS has lost stored data; this process serves again without it. Restore a backup if you need what was there";

export interface ClusterOptions extends Runtime {
  readonly connect: Connector;
  readonly leaseMs: number;
  /** Its version, as operators know it. */
  readonly release: string;
  readonly spanExport?: SpanExport | undefined;
}

/** What a service has while it is a member of the cluster. */
export interface Member {
  readonly id: MemberId;
  readonly scope: Scope;
  readonly log: Logger;
  readonly membership: Membership;
  readonly mesh: Mesh;
  readonly spans: Spans;
  readonly transport: Transport;
  readonly storage: Storage;
  readonly endMarks: EndMarks;
  readonly audit: AuditStore;
}

/** A service's work under one member id. It stops abruptly when the member's scope ends. */
export interface RoleWork {
  isReady(): boolean;
  /** What it cannot do now, and why. */
  problems?(): string[];
  metrics(): Metric[];
  /** How long `windDown` means to take, besides what it waits for. */
  windDownMs(): number;
  /** Finishes or hands over what is in flight, before the lease is given back. */
  windDown(): Promise<void>;
}

/**
 * Keeps a process in the cluster: whenever it is marked dead, it begins again under a new id. It
 * fails on an error from NATS that cannot pass.
 */
export function runMember(
  role: Role,
  options: ClusterOptions,
  begin: (member: Member) => RoleWork,
): Service {
  const ready = deferred();
  let isStopping = false;
  let scope: Scope;
  let serving: { member: Member; work: RoleWork } | undefined;
  let joining: Membership | undefined;
  let lossCount = 0;

  const isConnected = (): boolean =>
    serving !== undefined && serving.member.transport.isUp && serving.member.membership.hasLease();
  const isReady = (): boolean => !isStopping && isConnected() && serving!.work.isReady();

  function problems(): string[] {
    const membership = serving?.member.membership ?? joining;
    if (membership?.refusal !== undefined)
      return [`NATS has no room for the roster (${membership.refusal})`];
    if (serving === undefined) return ["waiting for NATS, to join the cluster"];
    if (!serving.member.transport.isUp) return ["NATS is unreachable"];
    if (!isConnected()) return ["JetStream is not answering: it may lack a quorum, or disk space"];
    return serving.work.problems?.() ?? [];
  }

  function onLoss(stream: string): void {
    lossCount++;
    scope.log.error({ stream }, LOSS);
  }

  async function join(id: MemberId, isFirst: boolean): Promise<Member> {
    const own = scope;
    const lease = await options.connect(`${role} ${id}`, own, isFirst);
    const membership = (joining = new Membership(id, own, lease, options.leaseMs));
    const { transport, storage, audit, storeId } = await lease.connectData(id, () =>
      membership.hasLease(),
    );
    const profile = { release: options.release, name: hostname(), formats: FORMATS };
    const newcomer = { role, profile, partitionCount: storage.journals.length, storeId };
    await membership
      .join(newcomer, () => onLoss("a journal"))
      .catch((error: unknown) => {
        if (!(error instanceof FormatError)) throw error;
        throw new StartupError(`The store cannot be opened: ${error.message}.`);
      });
    const mesh = new Mesh(transport, membership, own);
    mesh.serve({ readClock: () => own.clock.nowMs() });
    const commonAttributes = {
      "messaging.system": "mqtt",
      [`messaging.mqtt.${role}`]: id,
      "messaging.mqtt.process": membership.nameOf(id),
    };
    const spans = new Spans(own, options.spanExport, commonAttributes, reportingOver(mesh));
    const endMarks = new EndMarks(lease.members, storeId);
    return {
      id,
      scope: own,
      log: own.log,
      membership,
      mesh,
      spans,
      transport,
      storage,
      endMarks,
      audit,
    };
  }

  async function run(): Promise<never> {
    for (let isFirst = true; !isStopping; isFirst = false) {
      const id = randomId(options.random);
      scope = new Scope({ ...options, log: options.log.child({ service: role, member: id }) });
      try {
        const member = await scope.guard(join(id, isFirst));
        serving = { member, work: begin(member) };
        while (!isReady()) await scope.sleep(POLL_MS);
        ready.resolve();
        await scope.ended;
      } catch (error) {
        if (!scope.isOver) throw error;
      } finally {
        serving = joining = undefined;
        scope.end();
      }
      if (scope.failure instanceof StoreLoss) onLoss(scope.failure.stream);
      else if (scope.failure !== undefined) throw scope.failure;
    }
    return deferred<never>().promise;
  }

  /** Waits for work that needs NATS, but not through an outage or a full disk: peers clean up after us. */
  async function within(ms: number, task: Promise<void>): Promise<void> {
    let isDone = false;
    scope.spawn(task.finally(() => (isDone = true)));
    const deadlineMs = options.clock.monotonicMs() + ms;
    const canGoOn = (): boolean =>
      serving?.member.transport.isUp === true && serving.member.membership.refusal === undefined;
    while (!isDone && canGoOn() && options.clock.monotonicMs() < deadlineMs) {
      await new Promise<void>((resolve) => options.clock.after(POLL_MS, resolve));
    }
  }

  async function stop(): Promise<void> {
    isStopping = true;
    if (serving !== undefined) {
      const { member, work } = serving;
      await within(
        work.windDownMs() + WIND_DOWN_MARGIN_MS,
        work.windDown().then(() => member.mesh.drained()),
      );
      await within(LEAVE_MS_MAX, member.membership.leave());
    }
    scope.end();
  }

  const metrics = (): Metric[] => serving?.work.metrics() ?? [];
  return {
    ready: ready.promise,
    failed: run(),
    isReady,
    memberId: () => serving?.member.id,
    problems,
    storeLosses: () => lossCount,
    metrics,
    stop,
  };
}

/** For a caller that knows that no earlier process is still running. */
export async function forgetAllMembers(options: ClusterOptions): Promise<void> {
  const scope = new Scope(options);
  const forget = async (): Promise<void> => {
    const records = new MemberRecords(await options.connect("cli", scope, true));
    for (const id of membersOf((await records.read()).roster)) await records.remove(id);
  };
  try {
    await scope.guard(forget());
  } catch (error) {
    // With no room for the roster, the members wait for some, and then for those leases.
    if (!(error instanceof StoreRefusal)) throw error;
  } finally {
    scope.end();
  }
}

/** A watch's id begins with that of the edge which is watching. */
function reportingOver(mesh: Mesh): (report: SpanReport) => Promise<unknown> {
  return ({ spans, lost }) => {
    const edges = new Set([...spans, ...lost].map(([watch]) => watch.slice(0, MEMBER_ID_LENGTH)));
    const reportTo = (edge: MemberId): Promise<unknown> =>
      mesh.call(edge, "reportSpans", {
        spans: spans.filter(([watch]) => watch.startsWith(edge)),
        lost: lost.filter(([watch]) => watch.startsWith(edge)),
      });
    return Promise.all([...edges].map(reportTo));
  };
}
