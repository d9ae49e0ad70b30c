import type { Timer } from "@dunlin/runtime";
import { AUDITORS, CAST, FIXED_TOPIC_COUNT, WILL_WATCHER, type Role } from "./cast.ts";
import { Client, type World } from "./client.ts";
import { Random } from "./random.ts";

const TICK_MS = 20;
const LAG_MS_MAX = 1000;
const RECENT_MS = 250;
const REST_MS_MAX = 1500;
const FIXED_TOPICS = Array.from({ length: FIXED_TOPIC_COUNT }, (_, n) => `state/fixed/${n}`);

export interface Traffic {
  readonly cast: readonly Role[];
  /** Publishers send in bursts, so that batches are put to the test. */
  readonly burstMessages: number;
  readonly burstIntervalMs: number;
}

/** Nine publishers send 180 messages a second. */
const FULL_TRAFFIC: Traffic = { cast: CAST, burstMessages: 5, burstIntervalMs: 250 };

interface Actor {
  readonly role: Role;
  readonly client: Client;
  readonly random: Random;
  burstsAtMs: number;
  movesAtMs: number;
  sentCount: number;
}

/** The clients of a run: it paces their messages, moves them about, and tells whether they flow. */
export class Fleet {
  readonly #world: World;
  readonly #seed: string;
  readonly #actors: Actor[] = [];
  readonly #traffic: Traffic;
  #timer: Timer | undefined;
  #isPublishing = false;
  #isMoving = false;

  constructor(world: World, seed: string, traffic = FULL_TRAFFIC) {
    this.#world = world;
    this.#seed = seed;
    this.#traffic = traffic;
    this.#tick();
  }

  async start(): Promise<void> {
    await this.#join([WILL_WATCHER]);
    const [fixer] = await this.#join([{ id: "fixer", session: "persistent" }]);
    for (const topic of FIXED_TOPICS) {
      if (!fixer!.client.canPublish)
        await this.#world.until("room to publish", () => fixer!.client.canPublish);
      fixer!.client.publish(() => topic, 1, true);
    }
    await this.#world.until(
      "the fixed topics to be retained",
      () => fixer!.client.unacknowledgedCount === 0,
    );
    await this.#join(this.#traffic.cast);
    for (const { role, client } of this.#actors) {
      if (role.habit !== "sleeper") continue;
      client.restsUntilMs = Infinity;
      client.leave("disconnect");
    }
    this.#isPublishing = true;
  }

  startMoving(): void {
    this.#isMoving = true;
    for (const actor of this.#actors) this.#planMove(actor);
  }

  /** Stops the traffic, and has every client that is owed something come and take it. */
  async quieten(): Promise<void> {
    this.#isPublishing = this.#isMoving = false;
    for (const { client } of this.#actors) {
      client.restsUntilMs = 0;
      if (client.isSlow && client.isConnected) client.leave("disconnect");
      client.isSlow = false;
    }
    await this.#world.until(
      "every client to be connected, with all its messages acknowledged",
      () => this.#actors.every(({ client }) => client.isReady && client.unacknowledgedCount === 0),
    );
    await this.#join(AUDITORS);
  }

  /**
   * What has yet to happen for traffic to have flowed since then: each publisher has a newer message
   * acknowledged, and each subscriber and group has a newer one from each of its publishers.
   * Clients that are on a struck edge, or away by choice, are not waited for.
   */
  blockage(sinceMs: number, struck: readonly string[]): string | undefined {
    const nowMs = this.#world.now();
    const present = this.#actors.filter(
      ({ client }) => client.restsUntilMs < nowMs && !struck.includes(client.edge ?? ""),
    );
    const publishers = present.filter(({ role }) => role.publishes);
    for (const { role, client } of publishers) {
      if (client.acknowledgedThroughMs < sinceMs) return `${role.id} gets no acknowledgement`;
    }
    for (const actor of present) {
      const { role, client } = actor;
      if (!client.isReady) return `${role.id} is not connected and subscribed`;
      if (!role.subscribes || client.isSlow) continue;
      if (!hasReplay(actor)) return `${role.id} lacks retained messages`;
      const { group } = role.subscribes;
      const takers = group ? present.filter((a) => a.role.subscribes?.group === group) : [actor];
      for (const { role: from } of publishers.filter((each) => hears(role, each.role))) {
        if (takers.every((each) => (each.client.heardAtMs.get(from.id) ?? -1) < sinceMs))
          return `${group ?? role.id} gets nothing from ${from.id}`;
      }
    }
    return undefined;
  }

  close(): void {
    this.#timer?.cancel();
    for (const { client } of this.#actors) client.close();
  }

  /** It connects whatever state the cluster is in. Every publisher sends as its SUBACK comes (P1). */
  addLatecomer(role: Role): void {
    this.#add(role).client.onSubscribed = () => {
      if (this.#isPublishing) this.#actors.forEach((each) => this.#burst(each, this.#world.now()));
    };
  }

  #add(role: Role): Actor {
    const random = new Random(`${this.#seed} ${role.id}`);
    const client = new Client(this.#world, role, random);
    client.isSlow = role.habit === "slow";
    if (client.isSlow) this.#world.history.slowClients.push(role.id);
    if (role.habit === "device")
      client.onAccepted = () =>
        client.canPublish && client.publish(() => `status/${role.id}`, 1, true);
    const actor = { role, client, random, burstsAtMs: 0, movesAtMs: Infinity, sentCount: 0 };
    this.#actors.push(actor);
    return actor;
  }

  async #join(roles: readonly Role[]): Promise<Actor[]> {
    const actors = roles.map((role) => this.#add(role));
    await this.#world.until("the clients to subscribe", () =>
      actors.every(({ client }) => client.isReady),
    );
    return actors;
  }

  #tick(): void {
    this.#timer = this.#world.timers.after(TICK_MS, () => this.#tick());
    const nowMs = this.#world.now();
    // Publishers wait for a subscriber that is catching up, so a slow machine gets less traffic.
    const mayPublish = this.#isPublishing && !this.#actors.some((a) => isCatchingUp(a, nowMs));
    for (const actor of this.#actors) {
      actor.client.tick(nowMs);
      if (mayPublish && nowMs >= actor.burstsAtMs) this.#burst(actor, nowMs);
      // After the burst, so that a publisher often leaves with messages in flight.
      if (this.#isMoving && nowMs >= actor.movesAtMs) this.#move(actor, nowMs);
    }
  }

  #burst(actor: Actor, nowMs: number): void {
    const { role, client, random } = actor;
    if (!role.publishes) return;
    const { root, qos, leafOf } = role.publishes;
    const topicOf = (number: number) => `${root}/${role.id}/${leafOf(number)}`;
    for (let i = 0; i < this.#traffic.burstMessages && client.canPublish; i++) {
      client.publish(topicOf, qos[actor.sentCount++ % qos.length]!, root === "state");
    }
    actor.burstsAtMs = nowMs + this.#traffic.burstIntervalMs * random.between(0.5, 1.5);
  }

  #move(actor: Actor, nowMs: number): void {
    const { role, client, random } = actor;
    // A subscription that never works must stay, to be found out.
    const isServed = !role.subscribes || (client.topicsHeard.size > 0 && hasReplay(actor));
    if (!client.isReady || !isServed) return;
    if (role.publishes) this.#burst(actor, nowMs);
    const exit = random.pick(["disconnect", "drop", "takeover"] as const);
    if (exit !== "takeover") client.restsUntilMs = nowMs + random.between(0, REST_MS_MAX);
    this.#planMove(actor);
    // In the next turn, when what it has written has left.
    this.#world.timers.nextTurn(() => client.isConnected && client.leave(exit));
  }

  #planMove(actor: Actor): void {
    const stayMs = (actor.role.stayMs ?? Infinity) * actor.random.between(0.2, 1.8);
    actor.movesAtMs = Math.max(this.#world.now(), actor.client.restsUntilMs) + stayMs;
  }
}

function hears({ subscribes }: Role, { id, publishes }: Role): boolean {
  const [root, publisher] = subscribes!.filter.split("/");
  return root === publishes!.root && [id, "+", "#"].includes(publisher!);
}

function isCatchingUp({ client: { isSlow, latest } }: Actor, nowMs: number): boolean {
  return !isSlow && latest.ageMs > LAG_MS_MAX && nowMs - latest.atMs < RECENT_MS;
}

function hasReplay({ role, client }: Actor): boolean {
  if (!role.subscribes!.filter.startsWith("state/")) return true;
  return FIXED_TOPICS.every((topic) => client.topicsHeard.has(topic));
}
