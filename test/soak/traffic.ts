// A fleet left to itself: devices that report, sleep, come and go, and some that are forgotten.
import { setTimeout as sleep } from "node:timers/promises";
import { many } from "../overload/many.ts";
import { Client, type ClientOptions } from "../support/client.ts";
import type { Endpoint } from "../support/transport.ts";

const PAIRS = 20;
const NAPPERS = 20;
const FORGOTTEN = 300;
const VISITORS_AT_ONCE = 5;
const RETAINED_TOPICS = 2000;
const REPORT_GAP_MS = 100;
const NAP_MS = 20_000;
const PAYLOAD_BYTES = 1000;
const REMEMBERED_CLIENTS = 42_000;

/** One publisher's numbered messages, and how far its subscriber has had them with no gap. */
interface Series {
  acknowledgedCount: number;
  receivedCount: number;
}

export class Traffic {
  readonly problems: string[] = [];
  visitCount = 0;
  readonly #series: Series[] = [];
  readonly #edges: () => Endpoint[];
  readonly #loops: Promise<void>[] = [];
  readonly #open = new Set<Client>();
  #isPublishing = true;
  #isRunning = true;

  constructor(edges: () => Endpoint[]) {
    this.#edges = edges;
  }

  get acknowledgedCount(): number {
    return this.#series.reduce((sum, each) => sum + each.acknowledgedCount, 0);
  }

  get owedCount(): number {
    const owed = this.#series.map((each) =>
      Math.max(each.acknowledgedCount - each.receivedCount, 0),
    );
    return owed.reduce((a, b) => a + b);
  }

  async start(): Promise<void> {
    const subscribeAndLeave = (clientId: string, filter: string) =>
      this.#visit(keptFor(clientId, 0xffff_ffff), (client) => client.subscribe(filter));
    await many(FORGOTTEN, (n) => subscribeAndLeave(`forgotten${n}`, n < 10 ? "#" : `state/${n}`));
    for (let number = 0; number < PAIRS + NAPPERS; number++) {
      const filter = number % 4 === 0 ? `$share/workers/data/${number}` : `data/${number}`;
      await subscribeAndLeave(`reader${number}`, filter);
      this.#addPair(number, number >= PAIRS);
    }
    for (let count = 0; count < VISITORS_AT_ONCE; count++) this.#repeat(() => this.#visitOnce());
  }

  stopPublishing(): void {
    this.#isPublishing = false;
  }

  async stop(): Promise<void> {
    this.#isRunning = false;
    for (const client of this.#open) client.drop();
    await Promise.all(this.#loops);
  }

  #addPair(number: number, isNapper: boolean): void {
    const series = { acknowledgedCount: 0, receivedCount: 0 };
    this.#series.push(series);
    this.#repeat(() =>
      this.#visit(keptFor(`writer${number}`, 3600), async (client) => {
        for (; this.#isRunning; await sleep(REPORT_GAP_MS * (isNapper ? 10 : 1))) {
          if (!this.#isPublishing) continue;
          const payload = `${series.acknowledgedCount}`.padEnd(PAYLOAD_BYTES);
          const code = await client.publish(`data/${number}`, payload);
          if (code === 0) series.acknowledgedCount++;
          else this.problems.push(`writer${number} got 0x${code.toString(16)}`);
        }
      }),
    );
    this.#repeat(async () => {
      await this.#visit(
        keptFor(`reader${number}`, 3600),
        async (client) => {
          for (
            let awakeMs = 0;
            this.#isRunning && !client.closed && !(isNapper && awakeMs > 1000);
            awakeMs += 100
          ) {
            await sleep(100);
            note(client);
          }
        },
        (client) => note(client),
      );
      if (isNapper) await sleep(NAP_MS * Math.random());
    });
    const note = (client: Client) => {
      for (const { text } of client.messages.splice(0)) {
        if (Number(text) > series.receivedCount)
          this.problems.push(`reader${number} got ${Number(text)} before ${series.receivedCount}`);
        series.receivedCount = Math.max(series.receivedCount, Number(text) + 1);
      }
    };
  }

  /** A client id that is never seen again, whose session ends by itself with a message in it. */
  async #visitOnce(): Promise<void> {
    const number = this.visitCount++;
    const will = { topic: `gone/${number}`, payload: "gone", qos: 1 } as const;
    await this.#visit({ ...keptFor(`visitor${number}`, 10), will }, async (client) => {
      await client.subscribe([`to/${number}`, `to/${number}/#`]);
      await client.publish(`state/${number % RETAINED_TOPICS}`, "x".repeat(200), { retain: true });
      await client.publish(`to/${Math.max(number - 50, 0)}`, "command", { qos: 2 });
      if (number % 3 === 0) client.drop();
    });
    await sleep(400);
  }

  async #visit(
    options: ClientOptions,
    work: (client: Client) => Promise<unknown>,
    last?: (client: Client) => void,
  ) {
    const edges = this.#edges();
    const client = await Client.open(edges[Math.floor(Math.random() * edges.length)]!, options);
    this.#open.add(client);
    try {
      await work(await client.connect());
      if (!client.closed) await client.disconnect();
    } finally {
      this.#open.delete(client);
      client.drop();
      last?.(client);
    }
  }

  /** A kill makes any step fail. What counts is that nothing acknowledged is lost. */
  #repeat(step: () => Promise<unknown>): void {
    const loop = async () => {
      while (this.#isRunning) await step().catch(() => sleep(250));
    };
    this.#loops.push(loop());
  }
}

function keptFor(clientId: string, sessionExpiryInterval: number): ClientOptions {
  return { clientId, persistent: true, properties: { sessionExpiryInterval } };
}

/** An edge remembers so many clients and filters that the run would end first, and look like a leak. */
export async function fillCaches(edge: Endpoint): Promise<void> {
  await many(REMEMBERED_CLIENTS, async (number) => {
    const client = await (await Client.open(edge)).connect();
    await client.subscribe(`early/${number}/a/b/c`);
    await client.disconnect();
  });
}
