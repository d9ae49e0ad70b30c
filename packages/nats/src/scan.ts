import type { ConsumerInfo } from "@nats-io/jetstream";
import type { ScanOptions, Stream } from "@dunlin/store";
import type { StreamName } from "@dunlin/wire";
import type { NatsMessage } from "./client.ts";
import type { JetStream } from "./jetstream.ts";
import { isMarker } from "./markers.ts";
import { NO_RESPONDERS } from "./requests.ts";

const PULL_ENTRIES_MAX = 2000;
const PULL_EXPIRY_MS = 1000;
/** Whatever else the process is sent waits behind a pull, and a matcher loads many journals at once. */
const PULL_BYTES = 768 * 1024;
/** A pull that is silent for this long went to a consumer that a restart or an election took. */
const SILENCE_MS_MAX = 2 * PULL_EXPIRY_MS;

export interface Scanned extends Pick<Stream, "next"> {
  readonly jetStream: JetStream;
  readonly names: StreamName;
}

/**
 * Reads a stream in order, through a consumer that it replaces after any gap or silence. The
 * library's ordered consumer stalls for two heartbeats when a large value meets its byte limit.
 */
export class Scan {
  /** The last revision read. */
  cursor = 0;
  isAtHead = false;
  private consumer: { name: string; delivered: number; batchMax: number } | undefined;
  /** The next value may be too large for a pull. */
  private isBlocked = false;
  private abandonPull: (() => void) | undefined;

  constructor(
    private readonly stream: Scanned,
    private readonly options: ScanOptions,
  ) {}

  /** Reads what the stream holds now, and no more. */
  static async once(stream: Scanned, options: ScanOptions): Promise<void> {
    const scan = new Scan(stream, options);
    scan.cursor = Math.max((options.from ?? 0) - 1, 0);
    try {
      for (let before = scan.cursor; !scan.isAtHead; await scan.pull({ no_wait: true })) {
        if (scan.cursor === before && !(await scan.hasMore())) break;
        before = scan.cursor;
      }
    } finally {
      scan.dropConsumer();
    }
  }

  /** Asks the leader, since a consumer may sit on a replica that lags. */
  async hasMore(): Promise<boolean> {
    return (await this.stream.next(">", this.cursor + 1)) !== undefined;
  }

  rewind(): void {
    this.dropConsumer();
    this.cursor = 0;
    this.isAtHead = false;
  }

  async pull(wait: object = { expires: PULL_EXPIRY_MS * 1e6 }): Promise<void> {
    const { jetStream, names } = this.stream;
    const { client, requests } = jetStream.nats;
    jetStream.scope.signal.throwIfAborted();
    if (this.consumer === undefined) return this.createConsumer();
    const consumer = this.consumer;
    await new Promise<void>((resolve) => {
      const limits = this.isBlocked
        ? { batch: 1 }
        : { batch: consumer.batchMax, max_bytes: PULL_BYTES };
      let wanted = limits.batch;
      const onMessage = (message: NatsMessage): void => {
        const status = message.status?.code;
        // If a pull's last entries were lost, no gap shows it: only the count in its closing status.
        const unsent = Number(message.headers?.["Nats-Pending-Messages"]);
        const hasLostEntries = status !== undefined && unsent < wanted;
        if (status === NO_RESPONDERS || hasLostEntries) return this.dropConsumer();
        this.isBlocked = status === 409 && wanted === limits.batch;
        if (status !== undefined) return finish();
        if (!this.accept(message, ++consumer.delivered)) return this.dropConsumer();
        if (--wanted === 0) finish();
      };
      const { inbox, close } = requests.listen(SILENCE_MS_MAX, onMessage, () =>
        this.dropConsumer(),
      );
      const finish = (): void => {
        close();
        this.abandonPull = undefined;
        resolve();
      };
      this.abandonPull = finish;
      const subject = `${jetStream.api}.CONSUMER.MSG.NEXT.${names.name}.${consumer.name}`;
      client.publish(subject, Buffer.from(JSON.stringify({ ...limits, ...wait })), inbox);
    });
  }

  private accept(message: NatsMessage, expectedDelivery: number): boolean {
    // The reply subject ends: stream sequence, consumer sequence, time, entries pending.
    const tokens = message.reply!.split(".");
    const [revision, delivery, , pending] = tokens.slice(tokens.length > 9 ? 7 : 5).map(Number);
    if (delivery !== expectedDelivery) return false;
    this.cursor = revision!;
    this.isAtHead = pending === 0;
    const key = message.subject.slice(this.stream.names.prefix.length);
    const entry = { key, revision: this.cursor, value: message.data };
    const bytes = Number(message.headers?.["Nats-Msg-Size"] ?? message.data.length);
    try {
      if (bytes === 0 && isMarker(headerText(message))) this.options.onRemoval?.(key);
      else this.options.onEntry(entry);
    } catch (error) {
      this.stream.jetStream.scope.report(error);
    }
    return true;
  }

  private async createConsumer(): Promise<void> {
    const { jetStream, names } = this.stream;
    const from = this.cursor;
    const wanted = {
      deliver_policy: "by_start_sequence",
      opt_start_seq: from + 1,
      ack_policy: "none",
      headers_only: this.options.keysOnly,
      inactive_threshold: 30e9,
      num_replicas: 1,
      mem_storage: true,
    };
    const request = { stream_name: names.name, config: wanted, action: "create" };
    const { name, config } = await jetStream.request(names.name, () =>
      jetStream.call<ConsumerInfo>(`CONSUMER.CREATE.${names.name}`, request),
    );
    // A server can have a limit of its own.
    const batchMax = Math.min(config.max_batch || Infinity, PULL_ENTRIES_MAX);
    this.consumer = { name, delivered: 0, batchMax };
    if (this.cursor !== from) this.dropConsumer(); // rewound meanwhile
  }

  private dropConsumer(): void {
    this.abandonPull?.();
    if (this.consumer === undefined) return;
    const { jetStream, names } = this.stream;
    // If this fails, the server removes the consumer once it has been idle.
    jetStream.call(`CONSUMER.DELETE.${names.name}.${this.consumer.name}`).catch(() => {});
    this.consumer = undefined;
  }
}

function headerText({ headers = {} }: NatsMessage): string {
  return Object.entries(headers)
    .map(([name, value]) => `${name}: ${value}`)
    .join("\n");
}
