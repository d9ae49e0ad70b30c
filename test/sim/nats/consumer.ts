import type { NatsMessage } from "@dunlin/nats";
import type { Timer } from "@dunlin/runtime";
import type { StoredEntry, Stream } from "./stream.ts";
import type { Subscriptions } from "./subscriptions.ts";
import { headerBlock, NO_BYTES, statusMessage, type World } from "./world.ts";

export interface ConsumerConfig {
  readonly filter_subject?: string;
  readonly opt_start_seq?: number;
  readonly headers_only?: boolean;
  readonly inactive_threshold?: number;
}

export interface PullRequest {
  readonly batch: number;
  readonly max_bytes?: number;
  readonly expires?: number;
  readonly no_wait?: boolean;
}

interface Pull {
  readonly inbox: string;
  count: number;
  bytes: number;
  expiry?: Timer;
}

/** An ephemeral pull consumer in memory, which wants no acknowledgements. */
export class Consumer {
  private nextSeq: number;
  private deliveredCount = 0;
  private usedAtMs: number;
  private pulls: Pull[] = [];
  private readonly lagMs: number;

  constructor(
    private readonly name: string,
    private readonly config: ConsumerConfig,
    private readonly stream: Stream,
    private readonly subscriptions: Subscriptions,
    private readonly world: World,
  ) {
    this.nextSeq = config.opt_start_seq ?? 1;
    this.usedAtMs = world.clock.monotonicMs();
    const isOnFollower = world.random.fraction() * stream.config.num_replicas >= 1;
    this.lagMs = isOnFollower ? world.random.fraction() * world.replicaLagMsMax : 0;
  }

  get isExpired(): boolean {
    const idleMs = this.world.clock.monotonicMs() - this.usedAtMs;
    return this.pulls.length === 0 && idleMs > (this.config.inactive_threshold ?? 5e9) / 1e6;
  }

  info(): object | undefined {
    if (this.isExpired) return undefined;
    return { num_pending: this.stream.from(this.nextSeq, this.config.filter_subject).length };
  }

  pull(inbox: string, { batch, max_bytes, expires, no_wait }: PullRequest): void {
    const pull: Pull = { inbox, count: batch, bytes: max_bytes || Infinity };
    this.pulls.push(pull);
    this.serve();
    if (!this.pulls.includes(pull)) return;
    const timeOut = () => this.end(pull, 408, "Request Timeout");
    if (no_wait && pull.count === batch) this.end(pull, 404, "No Messages");
    else if (no_wait) timeOut();
    else if (expires) pull.expiry = this.world.clock.after(expires / 1e6, timeOut);
  }

  onWrite(): void {
    if (this.lagMs === 0) this.serve();
    else this.world.clock.after(this.lagMs + 0.001, () => this.serve());
  }

  /** Its waiting pulls hear nothing more. */
  vanish(): void {
    for (const pull of this.pulls) this.end(pull);
  }

  private serve(): void {
    if (this.pulls.length === 0) return;
    const knownUntilMs = this.world.clock.monotonicMs() - this.lagMs;
    const entries = this.stream
      .from(this.nextSeq, this.config.filter_subject)
      .filter(({ storedAtMs }) => storedAtMs <= knownUntilMs);
    for (let index = 0, pull; index < entries.length && (pull = this.pulls[0]);) {
      const message = this.messageOf(entries[index]!, entries.length - index - 1);
      const { subject, reply, headers, data } = message;
      pull.bytes -= subject.length + reply!.length + headerBlock(headers).length + data.length;
      if (pull.bytes < 0) this.end(pull, 409, "Message Size Exceeds MaxBytes");
      else if (!this.subscriptions.send(message, pull.inbox)) this.end(pull);
      else {
        this.nextSeq = entries[index++]!.seq + 1;
        this.deliveredCount++;
        if (--pull.count > 0) continue;
        if (pull.bytes === Infinity) this.end(pull);
        else this.end(pull, 409, "Batch Completed");
      }
    }
  }

  private messageOf({ subject, seq, data, headers }: StoredEntry, pending: number): NatsMessage {
    const place = `${seq}.${this.deliveredCount + 1}.0.${pending}`;
    const reply = `$JS.ACK.${this.stream.config.name}.${this.name}.1.${place}`;
    if (!this.config.headers_only) return { subject, reply, data, headers };
    const sized = { ...headers, "Nats-Msg-Size": String(data.length) };
    return { subject, reply, data: NO_BYTES, headers: sized };
  }

  private end(pull: Pull, code?: number, description?: string): void {
    pull.expiry?.cancel();
    this.pulls = this.pulls.filter((each) => each !== pull);
    this.usedAtMs = this.world.clock.monotonicMs();
    if (code === undefined) return;
    const headers = code === 404 ? undefined : { "Nats-Pending-Messages": `${pull.count}` };
    this.subscriptions.send({ ...statusMessage(pull.inbox, code, description), headers });
  }
}
