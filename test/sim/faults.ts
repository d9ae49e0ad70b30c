// Every kind of fault in the simulation. They overlap freely, also on one process.
import type { Random } from "../faults/random.ts";
import type { SimCluster } from "./cluster.ts";
import type { NatsModel } from "./nats/model.ts";
import type { SimProcess } from "./process.ts";

export interface Scene {
  /** Drawn from the living processes. A fault of NATS strikes at one of its awaits too. */
  readonly victim: SimProcess;
  readonly cluster: SimCluster;
  readonly nats: NatsModel;
  readonly random: Random;
  /** How long it lasts: half are well within a lease, and many are past it. */
  readonly ms: number;
}

interface Kind {
  /** Whether it may cost the victim its place in the cluster. Any other death breaks P10. */
  readonly isHarmful: boolean;
  /** Returns the repair, if it does not pass by itself. */
  readonly strike: (scene: Scene) => (() => void) | void;
}

const harmful = (strike: Kind["strike"]): Kind => ({ isHarmful: true, strike });
const harmless = (strike: Kind["strike"]): Kind => ({ isHarmful: false, strike });

const PROCESSES_MAX = 8;

export const FAULTS = {
  crash: harmful(({ victim, cluster, random }) => {
    victim.kill(random.pick([true, false]));
    return () => cluster.fill();
  }),
  drain: harmful(({ victim, cluster }) => {
    victim.stop();
    return () => cluster.fill();
  }),
  "scale-up": harmless(({ victim, cluster }) => {
    if (cluster.living().length < PROCESSES_MAX) cluster.add(victim.tier);
  }),
  /** A tier stays smaller until a crash or a drain has it filled again. */
  "scale-down": harmful(({ victim, cluster }) => {
    victim.stop();
    if (cluster.running(victim.tier).length === 0) cluster.add(victim.tier);
  }),
  freeze: harmful(({ victim: { clock } }) => {
    clock.freeze();
    return () => clock.thaw();
  }),
  partition: harmful(({ victim: { host } }) => {
    host.cut();
    return () => host.heal();
  }),
  reconnect: harmful(({ victim }) => victim.host.dropConnections()),
  "slow-link": harmful(({ victim: { host }, random }) => {
    host.setDelay(random.pick([5, 50, 300]));
    return () => host.setDelay(0);
  }),
  "late-requests": harmful(({ victim, ms }) => victim.host.holdRequests(ms)),
  "lost-answers": harmful(({ victim, ms }) => victim.host.loseAnswers(ms)),
  "clock-step": harmless(({ victim: { clock }, random }) => {
    const stepMs = random.pick([-3_600_000, -5000, -200, 200, 5000, 3_600_000]);
    clock.offsetMs += stepMs;
    return () => void (clock.offsetMs -= stepMs);
  }),
  "slow-disk": harmless(({ nats, random }) => {
    nats.setDiskDelay(random.pick([2, 10, 50]));
    return () => nats.setDiskDelay(0);
  }),
  "stalled-disk": harmless(({ nats, ms }) => nats.stallDisk(ms)),
  election: harmless(({ nats, ms }) => nats.electLeader(ms)),
  "nats-restart": harmless(({ nats, ms }) => nats.restart(ms)),
} satisfies Record<string, Kind>;

export type FaultKind = keyof typeof FAULTS;
export const FAULT_KINDS = Object.keys(FAULTS) as FaultKind[];
