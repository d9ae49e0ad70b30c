// JetStream's JSON API, as far as Dunlin uses it. Any other call throws, so that none passes untried.
import type { NatsMessage } from "@dunlin/nats";
import { LEASES, streams } from "@dunlin/wire";
import { Consumer, type ConsumerConfig, type PullRequest } from "./consumer.ts";
import { Pipe } from "./pipe.ts";
import { Stream, STREAM_FULL, type StreamConfig } from "./stream.ts";
import type { Subscriptions } from "./subscriptions.ts";
import { headerBlock, latencyMs, matches, refusal, type World } from "./world.ts";

const API = "$JS.API.";
const CALL = /^((?:STREAM|CONSUMER)\.(?:MSG\.)?[A-Z]+|INFO)\.?([^.]*)\.?([^.]*)$/;
const NO_CONSUMER = refusal(404, 10014, "consumer not found");
const STREAM_DEFAULTS = {
  num_replicas: 1,
  max_bytes: -1,
  max_msgs_per_subject: -1,
  duplicate_window: 120e9,
};

interface StreamRequest {
  readonly seq?: number;
  readonly filter?: string;
  readonly last_by_subj?: string;
  readonly next_by_subj?: string;
  readonly subjects_filter?: string;
  readonly offset?: number;
  readonly config?: ConsumerConfig;
}

interface Hosted {
  readonly stream: Stream;
  /** Changes on their way to the disk. Reads overtake them. */
  readonly disk: Pipe;
  readonly consumers: Map<string, Consumer>;
}

export class JetStream {
  diskDelayMs = 0;
  isFull = false;
  readonly hosted = new Map<string, Hosted>();
  private leaderlessUntilMs = -Infinity;
  private consumersMade = 0;

  constructor(
    private readonly world: World,
    private readonly subscriptions: Subscriptions,
  ) {}

  get consumerCount(): number {
    const all = [...this.hosted.values()].flatMap(({ consumers }) => [...consumers.values()]);
    return all.filter((consumer) => !consumer.isExpired).length;
  }

  /** False if nothing here listens to the subject. */
  receive(message: NatsMessage): boolean {
    const isCall = message.subject.startsWith(API);
    const hosted = isCall ? undefined : this.hostedAt(message.subject);
    if (!isCall && hosted === undefined) return false;
    if (this.isLeaderless()) {
      const draw = this.world.random.fraction();
      if (draw < 0.4) return false;
      if (draw < 0.6 && isCall && !message.subject.includes(".MSG.NEXT.")) {
        this.answer(message, refusal(503, 10008, "JetStream system temporarily unavailable"));
      }
      // The rest are carried out, as the next leader does with what the last one had proposed.
      if (draw < 0.85) return true;
      message = { ...message, reply: undefined };
    }
    if (hosted === undefined) return this.call(message);
    this.write(hosted, message);
    return true;
  }

  /** Some of the changes under way are kept, unanswered, and a share of the consumers is lost. */
  loseLeaders(ms: number): void {
    const { clock, random, servers } = this.world;
    this.leaderlessUntilMs = Math.max(this.leaderlessUntilMs, clock.monotonicMs() + ms);
    for (const hosted of this.hosted.values()) {
      hosted.disk.truncate(random.fraction());
      hosted.stream.unstored.clear();
      this.loseConsumers(hosted, () => random.fraction() * Math.max(servers, 3) < 1);
    }
  }

  kill(): void {
    for (const [name, hosted] of this.hosted) {
      hosted.disk.truncate();
      hosted.stream.unstored.clear();
      hosted.stream.recover();
      this.loseConsumers(hosted, () => true);
      const { config } = hosted.stream;
      if (config.storage !== "memory") continue;
      // A single server forgets the stream. A cluster still knows it, and begins it again.
      this.hosted.delete(name);
      if (this.world.servers > 1) this.create(config);
    }
  }

  private write({ stream, disk, consumers }: Hosted, message: NatsMessage): void {
    const early = stream.precheck(message);
    if (early !== undefined) return this.answer(message, early);
    this.change(disk, message, () => {
      const isFull =
        this.isFull && ![streams.members.name, LEASES.name].includes(stream.config.name);
      const isOver = this.storedBytes() + message.data.length > this.world.storageBytesMax;
      const noRoom =
        isOver && stream.config.storage !== "memory"
          ? refusal(503, 10023, "insufficient resources")
          : undefined;
      const answer = stream.write(message, isFull ? STREAM_FULL : noRoom);
      this.loseConsumers({ consumers }, (consumer) => consumer.isExpired);
      for (const consumer of consumers.values()) consumer.onWrite();
      return answer;
    });
  }

  private change(disk: Pipe, message: NatsMessage, apply: () => object): void {
    const store = () => {
      const answer = apply();
      if (!this.isLeaderless()) this.answer(message, answer);
    };
    disk.push(latencyMs(this.world), store, this.diskDelayMs);
  }

  private call(message: NatsMessage): boolean {
    const [, operation, name = "", consumerName = ""] =
      CALL.exec(message.subject.slice(API.length)) ?? [];
    const request: unknown = JSON.parse(message.data.toString() || "{}");
    const hosted = this.hosted.get(name);
    if (operation === "CONSUMER.MSG.NEXT") {
      const consumer = hosted?.consumers.get(consumerName);
      if (consumer === undefined || consumer.isExpired) return false;
      if (message.reply) consumer.pull(message.reply, request as PullRequest);
      return true;
    }
    let answer: object | undefined;
    if (operation === "INFO") answer = this.accountInfo();
    else if (operation === "STREAM.CREATE") answer = this.create(request as StreamConfig);
    else if (hosted) answer = this.callOn(hosted, operation, request!, consumerName, message);
    else if (name !== "") answer = refusal(404, 10059, "stream not found");
    else throw new Error(`the model does not know ${message.subject}`);
    if (answer !== undefined) this.answer(message, answer);
    return true;
  }

  /** Undefined if the answer comes later. */
  private callOn(
    hosted: Hosted,
    operation: string | undefined,
    request: StreamRequest,
    consumerName: string,
    message: NatsMessage,
  ): object | undefined {
    const { stream, disk, consumers } = hosted;
    const { seq = 0, config = {} } = request;
    switch (operation) {
      case "STREAM.INFO":
        return this.infoOf(stream, request);
      case "STREAM.MSG.GET":
        return read(stream, request);
      case "STREAM.MSG.DELETE":
        return void this.change(disk, message, () => erase(stream, seq));
      case "STREAM.PURGE":
        return void this.change(disk, message, () => ({
          success: true,
          purged: stream.purge(request.filter, seq > 1 ? seq : Infinity),
        }));
      case "STREAM.DELETE":
        this.loseConsumers(hosted, () => true);
        return { success: this.hosted.delete(stream.config.name) };
      case "CONSUMER.CREATE": {
        const name = `c${++this.consumersMade}`;
        consumers.set(name, new Consumer(name, config, stream, this.subscriptions, this.world));
        return { name, config };
      }
      case "CONSUMER.INFO":
        return consumers.get(consumerName)?.info() ?? NO_CONSUMER;
      case "CONSUMER.DELETE":
        consumers.get(consumerName)?.vanish();
        return consumers.delete(consumerName) ? { success: true } : NO_CONSUMER;
      default:
        throw new Error(`the model does not know ${message.subject}`);
    }
  }

  private create(wanted: StreamConfig): object {
    const { servers, storageBytesMax, clock } = this.world;
    const defaults = { ...STREAM_DEFAULTS, subjects: [wanted.name] };
    const config = { ...defaults, ...wanted };
    const existing = this.hosted.get(config.name)?.stream;
    if (existing !== undefined) {
      if (JSON.stringify(existing.config) === JSON.stringify(config)) return this.infoOf(existing);
      return refusal(400, 10058, "stream name already in use with a different configuration");
    }
    if (config.num_replicas > servers) {
      if (servers > 1) return refusal(400, 10005, "no suitable peers for placement");
      return refusal(500, 10074, "replicas > 1 not supported in non-clustered mode");
    }
    // A single server weighs a reservation against its whole limit; a cluster, against what is free.
    if (config.max_bytes > storageBytesMax) {
      return refusal(500, 10047, "insufficient storage resources available");
    }
    if (servers > 1 && config.max_bytes > Math.max(storageBytesMax - this.storedBytes(), 0)) {
      return refusal(400, 10005, "no suitable peers for placement, insufficient storage");
    }
    const stream = new Stream(config, this.world);
    const disk = new Pipe(clock);
    this.hosted.set(config.name, { stream, disk, consumers: new Map() });
    return this.infoOf(stream);
  }

  private infoOf(stream: Stream, { subjects_filter, offset = 0 }: StreamRequest = {}): object {
    const counts = new Map<string, number>();
    for (const { subject } of subjects_filter ? stream.from(0, subjects_filter) : []) {
      counts.set(subject, (counts.get(subject) ?? 0) + 1);
    }
    const page = [...counts].sort(([a], [b]) => (a < b ? -1 : 1)).slice(offset);
    const subjects = page.length > 0 ? Object.fromEntries(page) : undefined;
    const { config, entries, bytes, lastSeq } = stream;
    return {
      config,
      state: { messages: entries.length, bytes, last_seq: lastSeq, subjects },
      cluster: this.world.servers > 1 ? { leader: "server" } : undefined,
      total: counts.size,
    };
  }

  private accountInfo(): object {
    let storage = 0;
    for (const stream of this.onDisk()) storage += stream.bytes * stream.config.num_replicas;
    return { storage, limits: { max_storage: -1, storage_max_stream_bytes: -1 } };
  }

  private storedBytes(): number {
    let bytes = 0;
    for (const stream of this.onDisk()) bytes += stream.bytes;
    return bytes;
  }

  private onDisk(): Stream[] {
    const all = [...this.hosted.values()].map(({ stream }) => stream);
    return all.filter(({ config }) => config.storage !== "memory");
  }

  private hostedAt(subject: string): Hosted | undefined {
    const takes = (filter: string) =>
      /^[^*]*>$/.test(filter) ? subject.startsWith(filter.slice(0, -1)) : matches(filter, subject);
    for (const each of this.hosted.values())
      if (each.stream.config.subjects.some(takes)) return each;
    return undefined;
  }

  private loseConsumers(
    { consumers }: Pick<Hosted, "consumers">,
    isLost: (consumer: Consumer) => boolean,
  ): void {
    for (const [name, consumer] of consumers) {
      if (isLost(consumer) && consumers.delete(name)) consumer.vanish();
    }
  }

  private isLeaderless(): boolean {
    return this.world.clock.monotonicMs() < this.leaderlessUntilMs;
  }

  private answer({ reply }: NatsMessage, body: object): void {
    if (reply) this.subscriptions.send({ subject: reply, data: Buffer.from(JSON.stringify(body)) });
  }
}

function read(stream: Stream, { seq = 0, last_by_subj, next_by_subj }: StreamRequest): object {
  let entry = stream.at(seq);
  if (last_by_subj !== undefined) entry = stream.from(0, last_by_subj).at(-1);
  if (next_by_subj !== undefined) entry = stream.from(seq, next_by_subj)[0];
  if (entry === undefined) return refusal(404, 10037, "no message found");
  const data = entry.data.toString("base64") || undefined;
  const hdrs = btoa(headerBlock(entry.headers)) || undefined;
  return { message: { subject: entry.subject, seq: entry.seq, data, hdrs } };
}

function erase(stream: Stream, seq: number): object {
  const entry = stream.at(seq);
  if (entry === undefined) return refusal(400, 10043, `sequence ${seq} not found`);
  stream.remove(entry);
  return { success: true };
}
