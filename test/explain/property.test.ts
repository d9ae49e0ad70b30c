// For random clients, rules, limits and messages, what explain says is what then happens.
import fc from "fast-check";
import type { QoS } from "mqtt-packet";
import { describe, expect } from "vitest";
import type { views } from "@dunlin/admin";
import { as } from "../access/helpers.ts";
import { call } from "../operations/admin.ts";
import { Client, type Message } from "../support/client.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { END, subscriptionIds } from "../support/messages.ts";
import { usersWith, type Denial } from "./policies.ts";

const SEED = Number(process.env.TEST_EXPLAIN_SEED ?? 1883);
const RUNS = Number(process.env.TEST_EXPLAIN_RUNS ?? 25);
const INBOX_BYTES = 8192;

const TOPICS = ["a", "a/a", "a/b", "b/a", "b/b"];
const FILTERS = [...TOPICS, "#", "#", "a/#", "+/a", "+/+", "b/+"];
/** A message's subscription identifiers tell its ways apart: a group's is its place here, from 100. */
const GROUPS = ["x #", "x a/+", "y +/a", "y #"].map((each) => each.split(" ") as [string, string]);
const FIRST_GROUP_ID = 100;

const qos = fc.constantFrom<QoS>(0, 1, 1, 2);
const denial: fc.Arbitrary<Denial> = fc.oneof(
  fc.record({
    action: fc.constantFrom("Receive", "Receive", "Receive", "Publish"),
    resource: fc.constantFrom("t*/a/a", "t*/b/*", "t*/b", "t*/a"),
  }),
  fc.record({
    action: fc.constant("Subscribe"),
    resource: fc.constantFrom("t*/#", "t*/+/*", "t*/b/*", "$share/x/*"),
  }),
);
const denials = fc.sample(fc.array(denial, { maxLength: 3 }), { seed: SEED, numRuns: 8 });
const users = {
  free: [],
  // Under any seed, some publisher is refused and some filter too.
  fenced: [
    { action: "Publish", resource: "t*/b/*" },
    { action: "Subscribe", resource: "t*/#" },
  ] satisfies Denial[],
  ...Object.fromEntries(denials.map((own, at) => [`user${at}`, own])),
};
const { flags } = await usersWith(users);

const subscription = fc.oneof(
  {
    weight: 2,
    arbitrary: fc.record({ filter: fc.constantFrom(...FILTERS), qos, noLocal: fc.boolean() }),
  },
  { weight: 1, arbitrary: fc.record({ group: fc.nat(GROUPS.length - 1), qos }) },
);
const plan = fc.record({
  user: fc.constantFrom("free", "free", "fenced", ...Object.keys(users)),
  edge: fc.nat(1),
  state: fc.constantFrom(
    "clean",
    "clean",
    "persistent",
    "persistent",
    "offline",
    "offline",
    "full",
  ),
  packetBytesMax: fc.option(fc.integer({ min: 64, max: 110 }), { nil: undefined, freq: 2 }),
  subscriptions: fc.array(subscription, { minLength: 1, maxLength: 3 }),
});
const scenario = fc.record({
  // Names decide who shares a partition, and so a refusal. They follow the seed like all the rest.
  salt: fc.noBias(fc.nat(0xffff)),
  publisher: plan.map((each) => ({
    ...each,
    state: each.state === "clean" ? "clean" : "persistent",
  })),
  others: fc.array(plan, { minLength: 1, maxLength: 6, size: "max" }),
  messages: fc.array(
    fc.record({
      topic: fc.constantFrom(...TOPICS),
      qos,
      payloadBytes: fc.integer({ min: 1, max: 100 }),
      askedEdge: fc.nat(1),
    }),
    { minLength: 3, maxLength: 8, size: "max" },
  ),
});

type Of<Arbitrary> = Arbitrary extends fc.Arbitrary<infer Value> ? Value : never;
type Plan = Of<typeof scenario>["publisher"];

const isAway = ({ state }: Plan) => state === "offline" || state === "full";
const numberOf = ({ text }: Message) => Number(text.trim());
const groupOf = (message: Message) => (subscriptionIds(message)[0] ?? 0) - FIRST_GROUP_ID;

/** One scenario's clients, under a first topic level of their own. */
class Scene {
  readonly clients: Client[] = [];
  /** A QoS 0 message that the rules refuse is counted among its publisher's drops. */
  unansweredRefusalCount = 0;
  readonly #opened: Client[] = [];

  constructor(
    readonly edges: Dunlin[],
    readonly ns: string,
    readonly plans: Plan[],
  ) {}

  idOf = (at: number) => `${this.ns}-${at}`;
  endOf = (at: number) => `end/${this.idOf(at)}`;

  async setUp(): Promise<void> {
    const all = [...this.plans.keys()];
    const filler = await this.#open(0, as("free"));
    await Promise.all(
      all.filter((at) => isAway(this.plans[at]!)).map((at) => this.#leave(at, filler)),
    );
    // An edge announces in order, so after these SUBACKs no route leads to those who have left.
    for (const edge of [0, 1])
      await (await this.#open(edge, as("free"))).subscribe(`end/${this.ns}`);
    await Promise.all(all.filter((at) => !isAway(this.plans[at]!)).map((at) => this.#join(at)));
  }

  /** What a client has been sent by its own subscriptions. One that is away comes back for it. */
  async ownMessages(at: number): Promise<Message[]> {
    const client = isAway(this.plans[at]!) ? await this.connect(at) : this.clients[at]!;
    const ends = () => client.messages.filter(({ text }) => text === END);
    // The one follows all that came live, and the other all that came through its inbox.
    await this.clients[0]!.publish(this.endOf(at), END, { qos: 0 });
    await expect.poll(ends).toHaveLength(1);
    // An inbox that was full takes this only once it has been read.
    while (ends().length < 2) {
      if ((await this.clients[0]!.publish(this.endOf(at), END)) === 0)
        await expect.poll(ends).toHaveLength(2);
    }
    return client.messages.filter((each) => each.topic.startsWith(this.ns) && groupOf(each) < 0);
  }

  connect(at: number): Promise<Client> {
    const plan = this.plans[at]!;
    return this.#open(plan.edge, {
      ...as(plan.user),
      clientId: this.idOf(at),
      persistent: plan.state !== "clean",
      properties:
        isAway(plan) || !plan.packetBytesMax ? {} : { maximumPacketSize: plan.packetBytesMax },
    });
  }

  close(): void {
    for (const client of this.#opened) client.drop();
  }

  async #open(edge: number, options: Parameters<typeof Client.open>[1]): Promise<Client> {
    const client = await Client.open(this.edges[edge]!, options);
    this.#opened.push(client);
    return client.connect();
  }

  async #join(at: number): Promise<Client> {
    const client = (this.clients[at] = await this.connect(at));
    for (const each of this.plans[at]!.subscriptions) {
      if ("filter" in each) await client.subscribe(`${this.ns}/${each.filter}`, { ...each, id: 1 });
      else {
        const [name, filter] = GROUPS[each.group]!;
        const options = { qos: each.qos, id: FIRST_GROUP_ID + each.group };
        await client.subscribe(`$share/${name}/${this.ns}/${filter}`, options);
      }
    }
    await client.subscribe(this.endOf(at));
    return client;
  }

  async #leave(at: number, filler: Client): Promise<void> {
    await (await this.#join(at)).disconnect();
    const show = () => call(this.edges[0]!, "showClient", { clientId: this.idOf(at) });
    await expect.poll(async () => (await show()).state).toBe("offline");
    if (this.plans[at]!.state === "full")
      await filler.publish(this.endOf(at), "x".repeat(INBOX_BYTES));
  }
}

async function check(
  edges: Dunlin[],
  run: number,
  given: Of<typeof scenario>,
  seen: Set<string>,
): Promise<void> {
  const ns = `t${[run, given.salt].map((each) => each.toString(16).padStart(4, "0")).join("")}`;
  const scene = new Scene(edges, ns, [given.publisher, ...given.others]);
  try {
    await scene.setUp();
    const said: views.Explanation[] = [];
    for (const [
      number,
      { topic: leaf, qos, payloadBytes, askedEdge },
    ] of given.messages.entries()) {
      const topic = `${scene.ns}/${leaf}`;
      const clientId = scene.idOf(number % scene.plans.length);
      const question = { topic, qos, payloadBytes, from: scene.idOf(0), clientId };
      const explanation = await call(edges[askedEdge]!, "explain", question);
      said.push(explanation);
      const code = await scene.clients[0]!.publish(topic, String(number).padEnd(payloadBytes), {
        qos,
      });
      if (qos === 0 && explanation.refusal) scene.unansweredRefusalCount++;
      checkAnswer(explanation, qos === 0 ? undefined : code);
      for (const { outcome, reason } of [...explanation.recipients, explanation.client!])
        seen.add(reason ?? outcome);
      for (const { outcome, reason } of explanation.groups) seen.add(`group ${reason ?? outcome}`);
    }
    await checkGroups(scene, said);
    await checkClients(scene, said);
  } finally {
    scene.close();
  }
}

function checkAnswer(explanation: views.Explanation, code: number | undefined): void {
  const { refusal, recipients, recipientCount, groups, client } = explanation;
  expect(recipients).toHaveLength(recipientCount);
  for (const { outcome, reason } of [...recipients, ...groups])
    expect(reason !== undefined, `${outcome}: ${reason}`).toBe(outcome === "dropped");
  const listed = recipients.find(({ clientId }) => clientId === client!.clientId);
  if (listed !== undefined) expect(client).toMatchObject(listed);
  if (code === undefined) return;
  const isTaken = [...recipients, ...groups].some(({ outcome }) =>
    /delivered|queued/.test(outcome),
  );
  if (refusal) expect(code).toBe(refusal.reason === "not_authorized" ? 0x87 : 0x97);
  else if (isTaken) expect(code).toBe(0);
  else if (recipientCount + groups.length === 0) expect(code).toBe(0x10);
  else expect(code).not.toBe(0x87);
}

const numbersOf = (said: views.Explanation[], isSo: (each: views.Explanation) => boolean) =>
  said.flatMap((each, number) => (isSo(each) ? [number] : []));

async function checkGroups(scene: Scene, said: views.Explanation[]): Promise<void> {
  for (const [group, [shareName, filter]] of GROUPS.entries()) {
    const isIt = (each: { shareName: string; filter: string }) =>
      each.shareName === shareName && each.filter === `${scene.ns}/${filter}`;
    const withOutcome = (outcome: string) =>
      numbersOf(said, ({ groups }) => groups.find(isIt)?.outcome === outcome);
    const received = () =>
      scene.clients.flatMap((client) =>
        client.messages
          .filter((each) => groupOf(each) === group)
          .map((each) => ({ client, number: numberOf(each) })),
      );
    const waitingCount = async () => {
      const after = `${shareName}/${scene.ns}`;
      const { items } = await call(scene.edges[0]!, "listGroups", { after, limit: GROUPS.length });
      return items.find(isIt)?.backlog.messages ?? 0;
    };
    await expect
      .poll(
        async () => [
          received()
            .map(({ number }) => number)
            .sort(),
          await waitingCount(),
        ],
        { message: `${shareName} ${filter}` },
      )
      .toEqual([withOutcome("delivered"), withOutcome("queued").length]);
    for (const { client, number } of received()) {
      const { outcome } = said[number]!.recipients.find(
        (each) => each.clientId === client.clientId,
      )!;
      expect(["group_member", "delivered"]).toContain(outcome);
    }
  }
}

async function checkClients(scene: Scene, said: views.Explanation[]): Promise<void> {
  for (const at of scene.plans.keys()) {
    const clientId = scene.idOf(at);
    const own = said.map(({ recipients }) =>
      recipients.find((each) => each.clientId === clientId && each.shareName === undefined),
    );
    const promised = own.flatMap((each, number) =>
      each?.outcome === "delivered" || each?.outcome === "queued" ? [[number, each.qos]] : [],
    );
    const received = (await scene.ownMessages(at)).map((each) => [numberOf(each), each.qos]);
    expect(received.sort(), clientId).toEqual(promised);

    // A member of a group is listed by whichever way serves it best, which may hide a drop.
    if (scene.plans[at]!.subscriptions.some((each) => "group" in each)) continue;
    const countedAs = async (reason: string) => {
      const { drops } = await call(scene.edges[0]!, "showClient", { clientId });
      return drops.find((each) => each.reason === reason)?.count ?? 0;
    };
    await expect
      .poll(() => Promise.all(["too_large", "not_authorized"].map(countedAs)), {
        message: clientId,
      })
      .toEqual([
        own.filter((each) => each?.reason === "too_large").length,
        own.filter(
          (each, number) =>
            each?.outcome === "denied" && said[number]!.refusal?.reason !== "not_authorized",
        ).length + (at === 0 ? scene.unansweredRefusalCount : 0),
      ]);
  }
}

describe.for(["drop-newest", "refuse"])("with inbox-overflow %s", (overflow) => {
  const limits = { "max-inbox-bytes": INBOX_BYTES, "inbox-overflow": overflow };
  const test = sharingCluster({ flags: { ...flags, ...limits } });

  test("what explain says is what then happens", { timeout: 5000 * RUNS }, async ({ e1, e2 }) => {
    const seen = new Set<string>();
    let run = 0;
    const property = fc.asyncProperty(scenario, (given) => check([e1, e2], run++, given, seen));
    await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
    // So that a change to the generators cannot leave a kind of answer untried.
    expect([...seen]).toEqual(
      expect.arrayContaining([
        ...["delivered", "queued", "group_member", "offline", "denied", "no_local", "refused"],
        ...["too_large", "not_subscribed", "subscribe_refused"],
        ...["group delivered", "group queued", "group offline", "group no_member_can_take_it"],
        ...(overflow === "refuse" ? [] : ["inbox_full"]),
      ]),
    );
  });
});
