// Every kind of fault, and the schedules that are made of them.
import type { Nats } from "../support/nats.ts";
import { until } from "../support/until.ts";
import type { Deployment, Member, Tier } from "./deployment.ts";
import { Random } from "./random.ts";

/** A fault whose victims have been chosen. */
export interface Plan {
  readonly targets?: readonly Member[];
  /** How long the damage lasts at least. It also lasts until traffic has found a way round it. */
  readonly holdMs: number;
  /** There is no way round, so the repair comes on time. */
  readonly blocksTraffic?: boolean;
  /** `strike` first waits for its moment, so recovery is timed from when it returns. */
  readonly liesInWait?: boolean;
  prepare?(): unknown;
  strike(): unknown;
  repair(): unknown;
}

export interface Scene {
  readonly deployment: Deployment;
  readonly random: Random;
  /** The leader of one of the streams. */
  readonly leader: Nats;
  /** How many faults of this kind the run has had. */
  readonly turn: number;
}

type Planner = (scene: Scene) => Plan;
type Harm = (member: Member) => void;

const freeze: Harm = ({ process }) => process.freeze();
const cut: Harm = ({ links }) => links.forEach((link) => link.cut());
const stall: Harm = ({ links }) => links.forEach((link) => link.stall());
const heal: Harm = ({ process, links }) => {
  process.thaw();
  links.forEach((link) => link.heal());
};

const pastLease = ({ deployment, random }: Scene) => deployment.leaseMs * random.between(1.1, 1.6);
/** For damage that is there for good: long enough for any hold-up to have begun. */
const ONSET_MS = 3000;

function killing(tier: Tier): Planner {
  return ({ deployment, random }) => {
    const victim = random.pick(deployment.serving(tier));
    return {
      targets: [victim],
      holdMs: ONSET_MS,
      strike: () => deployment.end(victim, "killed"),
      repair: () => deployment.fill(tier),
    };
  };
}

const MOMENT_MS_MAX = 120_000;

/** Kills a matcher as it sends this text to NATS. What it was sending may arrive or not. */
async function killOn(text: string, victim: Member, { deployment, random }: Scene): Promise<void> {
  const isLost = random.pick([true, false]);
  let killed: Promise<void> | undefined;
  const kill = () => {
    killed ??= deployment.end(victim, "killed");
    if (isLost) cut(victim);
  };
  for (const link of victim.links) link.onceSent(text, kill);
  await until(`${victim.name} to send ${text}`, () => killed !== undefined, MOMENT_MS_MAX);
  await killed;
}

function killingOwner(text: string): Planner {
  return (scene) => {
    const plan = killing("matcher")(scene);
    return { ...plan, liesInWait: true, strike: () => killOn(text, plan.targets![0]!, scene) };
  };
}

/** One matcher stops, and another dies as it claims the first's partitions. A third is left. */
const killHeir: Planner = (scene) => {
  const { deployment, random } = scene;
  const [leaver, heir] = random.shuffled(deployment.serving("matcher")) as [Member, Member];
  return {
    targets: [leaver, heir],
    holdMs: ONSET_MS,
    prepare: () => deployment.add("matcher"),
    strike: () =>
      Promise.all([
        killOn("PUB $KV.dunlin_members.roster", heir, scene),
        deployment.end(leaver, "stopped"),
      ]),
    repair: () => deployment.fill("matcher"),
  };
};

function harming(tier: Tier, harm: Harm): Planner {
  return (scene) => {
    const victim = scene.random.pick(scene.deployment.serving(tier));
    const holdMs = pastLease(scene);
    return { targets: [victim], holdMs, strike: () => harm(victim), repair: () => heal(victim) };
  };
}

/** Too short for a lease to run out. */
function blipping(tier: Tier): Planner {
  return (scene) => ({
    ...harming(tier, scene.random.pick([freeze, cut, stall]))(scene),
    holdMs: scene.deployment.leaseMs * scene.random.between(0.05, 0.4),
    blocksTraffic: true,
  });
}

/** In to one process, and out again. */
function scaling(tier: Tier): Planner {
  return ({ deployment, random }) => {
    const targets = random.shuffled(deployment.serving(tier)).slice(1);
    return {
      targets,
      holdMs: 1000,
      strike: () => Promise.all(targets.map((member) => deployment.end(member, "stopped"))),
      repair: () => deployment.fill(tier),
    };
  };
}

/** As a rolling update does: the new process is ready before the oldest is stopped. */
function replacing(tier: Tier): Planner {
  return ({ deployment }) => {
    const oldest = deployment.serving(tier)[0]!;
    return {
      targets: [oldest],
      holdMs: 0,
      prepare: () => deployment.add(tier),
      strike: () => deployment.end(oldest, "stopped"),
      repair: () => {},
    };
  };
}

const killLeader: Planner = ({ leader }) => ({
  holdMs: ONSET_MS,
  strike: () => leader.process!.kill(),
  repair: () => leader.start(),
});

const stopServer = (server: Nats): Plan => ({
  holdMs: ONSET_MS,
  strike: () => server.stop(),
  repair: () => server.start(),
});

const DEALT = {
  "kill-edge": killing("edge"),
  "freeze-edge": harming("edge", freeze),
  "cut-edge": harming("edge", cut),
  "stall-edge": harming("edge", stall),
  "blip-edge": blipping("edge"),
  "scale-edges": scaling("edge"),
  "kill-matcher": killing("matcher"),
  "kill-in-record": killingOwner(".record _INBOX"),
  "kill-in-snapshot": killingOwner(".snapshot _INBOX"),
  "kill-in-cleaning": killingOwner("STREAM.PURGE"),
  "kill-in-handover": killHeir,
  "freeze-matcher": harming("matcher", freeze),
  "cut-matcher": harming("matcher", cut),
  "stall-matcher": harming("matcher", stall),
  "blip-matcher": blipping("matcher"),
  "scale-matchers": scaling("matcher"),
  "kill-leader": killLeader,
  "freeze-leader": (scene) => ({
    holdMs: pastLease(scene),
    strike: () => scene.leader.pause(),
    repair: () => scene.leader.resume(),
  }),
  "isolate-leader": (scene) => {
    const routes = scene.deployment.nats.routesOf(scene.leader);
    const isSilent = scene.random.pick([true, false]);
    return {
      holdMs: pastLease(scene),
      strike: () => routes.forEach((route) => (isSilent ? route.stall() : route.cut())),
      repair: () => routes.forEach((route) => route.heal()),
    };
  },
  "scale-nats": ({ leader }) => stopServer(leader),
  "kill-all-nats": (scene) => {
    const servers = [...scene.deployment.nats.servers.values()];
    return {
      holdMs: pastLease(scene),
      blocksTraffic: true,
      strike: () => Promise.all(servers.map((server) => server.process!.kill())),
      repair: () => Promise.all(servers.map((server) => server.start())),
    };
  },
  "lose-all-links": (scene) => {
    const members = scene.deployment.serving();
    const harm = scene.random.pick([cut, stall]);
    return {
      holdMs: pastLease(scene),
      blocksTraffic: true,
      strike: () => members.forEach(harm),
      repair: () => members.forEach(heal),
    };
  },
  "kill-edge-and-leader": (scene) => {
    const [edge, nats] = [killing("edge")(scene), killLeader(scene)];
    return {
      ...edge,
      strike: () => Promise.all([edge.strike(), nats.strike()]),
      repair: () => Promise.all([edge.repair(), nats.repair()]),
    };
  },
} satisfies Record<string, Planner>;

export const FAULTS = {
  ...DEALT,
  "replace-edge": replacing("edge"),
  "replace-matcher": replacing("matcher"),
  "replace-nats": ({ deployment, turn }) => {
    const servers = [...deployment.nats.servers.values()];
    return { ...stopServer(servers[turn % servers.length]!), holdMs: 0, blocksTraffic: true };
  },
} satisfies Record<string, Planner>;

export type FaultKind = keyof typeof FAULTS;

/** Replaces every process of every tier, and scales the edges from 3 to 1 to 3. */
export const ROLLOUT: readonly FaultKind[] = [
  ...Array<FaultKind>(3).fill("replace-edge"),
  ...Array<FaultKind>(2).fill("replace-matcher"),
  ...Array<FaultKind>(3).fill("replace-nats"),
  "scale-edges",
];

/** A hand from an endless row of shuffled decks, so that consecutive seeds cover every kind. */
export function scheduleOf(seed: number, length: number): FaultKind[] {
  const kinds = Object.keys(DEALT) as FaultKind[];
  return Array.from({ length }, (_, index) => {
    const position = (seed - 1) * length + index;
    const deck = new Random(`deck ${Math.floor(position / kinds.length)}`).shuffled(kinds);
    return deck[position % kinds.length]!;
  });
}
