import { setTimeout as sleep } from "node:timers/promises";
import { StartupError, type Logger, type Metric, type Service } from "@dunlin/telemetry";
import { Life } from "./flow/life.ts";
import { deferred } from "./flow/promises.ts";
import { Mesh } from "./links/mesh.ts";
import { Membership } from "./membership/membership.ts";
import { Registry } from "./membership/registry.ts";
import { membersOf, type Role } from "./membership/roster.ts";
import { randomId, subjects, type MemberId } from "./names.ts";
import { connectToNats } from "./nats/connect.ts";
import { StoreRefusal } from "./nats/errors.ts";
import { JetStream } from "./nats/jetstream.ts";
import { seekingQuorum, stayInReach } from "./nats/partition.ts";
import { findJetStream, provision } from "./nats/provision.ts";
import type { ClusterOptions } from "./options.ts";
import { Spans } from "./spans.ts";

const REQUEST_TIMEOUT_MS = 3000;
const WIND_DOWN_MARGIN_MS = 20_000;
const LEAVE_MS_MAX = 2000;
const POLL_MS = 20;

/** What a service has while it is a member of the cluster. */
export interface ClusterNode {
  readonly id: MemberId;
  readonly life: Life;
  readonly log: Logger;
  readonly membership: Membership;
  readonly mesh: Mesh;
  readonly spans: Spans;
  /** For sessions, subscriptions and groups, which must not queue behind messages. */
  readonly control: JetStream;
  /** For inboxes and retained messages. */
  readonly bulk: JetStream;
}

/** A service's work under one member id. It stops abruptly when the node's life ends. */
export interface Duty {
  isReady(): boolean;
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
  begin: (node: ClusterNode) => Duty,
): Service {
  const ready = deferred();
  let isStopping = false;
  let life: Life;
  let serving: { node: ClusterNode; duty: Duty } | undefined;

  const isConnected = (): boolean =>
    serving !== undefined && serving.node.control.nats.isUp && serving.node.membership.hasLease();
  const isReady = (): boolean => !isStopping && isConnected() && serving!.duty.isReady();

  async function run(): Promise<never> {
    for (let isFirst = true; !isStopping; isFirst = false) {
      const id = randomId();
      life = new Life(options.log.child({ service: role, member: id }));
      try {
        const node = await life.guard(join(id, role, options, life, isFirst));
        serving = { node, duty: begin(node) };
        while (!isReady()) await life.sleep(POLL_MS);
        ready.resolve();
        await life.ended;
      } catch (error) {
        if (!life.isOver) throw error;
      } finally {
        serving = undefined;
        life.end();
      }
      if (life.failure !== undefined) throw life.failure;
    }
    return deferred<never>().promise;
  }

  /** Waits for work that needs NATS, but not through an outage: peers clean up after us. */
  async function within(ms: number, work: Promise<void>): Promise<void> {
    let isDone = false;
    life.spawn(work.finally(() => (isDone = true)));
    const deadlineMs = performance.now() + ms;
    while (!isDone && serving?.node.control.nats.isUp && performance.now() < deadlineMs) {
      await sleep(POLL_MS);
    }
  }

  async function stop(): Promise<void> {
    isStopping = true;
    if (serving !== undefined) {
      const { node, duty } = serving;
      await within(
        duty.windDownMs() + WIND_DOWN_MARGIN_MS,
        duty.windDown().then(() => node.mesh.drained()),
      );
      await within(LEAVE_MS_MAX, node.membership.leave());
    }
    life.end();
  }

  const metrics = (): Metric[] => serving?.duty.metrics() ?? [];
  return { ready: ready.promise, failed: run(), isReady, metrics, stop };
}

/** For a caller that knows that no earlier process is still running. */
export async function forgetAllMembers(options: ClusterOptions): Promise<void> {
  const life = new Life(options.log);
  const forget = async (): Promise<void> => {
    const registry = new Registry(await openLeaseLane("cli", options, life, true));
    for (const id of membersOf((await registry.read()).roster)) await registry.remove(id);
  };
  try {
    await life.guard(forget());
  } finally {
    life.end();
  }
}

async function join(
  id: MemberId,
  role: Role,
  options: ClusterOptions,
  life: Life,
  isFirst: boolean,
): Promise<ClusterNode> {
  const leaseLane = await openLeaseLane(`${role} ${id}`, options, life, isFirst);
  const membership = new Membership(id, leaseLane, options.leaseMs);
  const purpose = { name: `dunlin ${role} ${id}`, pingIntervalMs: 2000, logsOutages: false };
  const nats = await connectToNats(options, purpose, life);
  stayInReach(nats, leaseLane.nats, subjects.echo(id), life);
  const hasLease = (): boolean => membership.hasLease();
  const control = await JetStream.open(nats, life, REQUEST_TIMEOUT_MS, hasLease);
  const bulk = await JetStream.open(nats, life, REQUEST_TIMEOUT_MS, hasLease);
  await membership.join(role).catch((error: unknown) => {
    if (!(error instanceof StoreRefusal)) throw error;
    throw new StartupError(
      "NATS has no room even for a lease: free some storage, or raise the limits of the account or its servers.",
    );
  });
  const mesh = new Mesh(nats, membership, life);
  const commonAttributes = { "messaging.system": "mqtt", [`messaging.mqtt.${role}`]: id };
  const spans = new Spans(mesh, life, options.spanExport, commonAttributes);
  return { id, life, log: life.log, membership, mesh, spans, control, bulk };
}

/** Leases have a connection of their own, so that no storm of messages can delay a renewal. */
async function openLeaseLane(
  name: string,
  options: ClusterOptions,
  life: Life,
  isFirst: boolean,
): Promise<JetStream> {
  const patienceMs = Math.max(options.leaseMs / 8, 500);
  const purpose = { name: `dunlin ${name} lease`, pingIntervalMs: patienceMs, logsOutages: true };
  const nats = await connectToNats(options, purpose, life);
  const setUp = await JetStream.open(nats, life, REQUEST_TIMEOUT_MS);
  const lane = await JetStream.open(nats, life, patienceMs);
  setUp.onFailure = lane.onFailure = seekingQuorum(nats, 1.5 * patienceMs);
  if (isFirst) await findJetStream(setUp);
  await provision(setUp, options.storeReplicas);
  return lane;
}
