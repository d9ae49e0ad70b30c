import { AckPolicy, DeliverPolicy } from "@nats-io/jetstream";
import { createInbox, nanos, type Msg } from "@nats-io/transport-node";
import type { ScanOptions, Stream } from "@dunlin/store";
import type { StreamName } from "@dunlin/wire";
import type { JetStream } from "./jetstream.ts";
import { isMarker } from "./markers.ts";

const PULL_ENTRIES_MAX = 2000;
const PULL_EXPIRY_MS = 1000;
const PULL_BYTES = 4 * 1024 * 1024;
/** A pull that is silent for this long went to a consumer that a restart or an election took. */
const SILENCE_MS_MAX = 2 * PULL_EXPIRY_MS;

export interface Scanned extends Pick<Stream, "next" | "usage"> {
  readonly jetStream: JetStream;
  readonly names: StreamName;
}

interface Options extends ScanOptions {
  /** Called whenever an entry was the stream's last as it left the server. */
  readonly onHead?: () => void;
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
  /** The next value may be too large for a pull, as when it was stored under a larger max_payload. */
  private isBlocked = false;
  private abandonPull: (() => void) | undefined;

  constructor(
    private readonly stream: Scanned,
    private readonly options: Options,
  ) {}

  /**
   * Reads what the stream holds now, and no more. False if it stopped short because `hasEnough`
   * said so, which is asked between pulls, with the last revision read.
   */
  static async once(stream: Scanned, options: ScanOptions): Promise<boolean> {
    const scan = new Scan(stream, options);
    scan.cursor = Math.max((options.from ?? 0) - 1, 0);
    try {
      while (!scan.isAtHead && (await scan.hasMore())) {
        if (options.hasEnough?.(scan.cursor)) return false;
        await scan.pull({ no_wait: true });
      }
      return true;
    } finally {
      scan.dropConsumer();
    }
  }

  /** Asks the leader, since a consumer may sit on a replica that lags. */
  async hasMore(): Promise<boolean> {
    return (await this.stream.next(this.options.key ?? ">", this.cursor + 1)) !== undefined;
  }

  rewind(): void {
    this.dropConsumer();
    this.cursor = 0;
    this.isAtHead = false;
  }

  async pull(wait: object = { expires: nanos(PULL_EXPIRY_MS) }): Promise<void> {
    const { connection, payloadBytesMax } = this.stream.jetStream.nats;
    this.stream.jetStream.scope.signal.throwIfAborted();
    if (this.consumer === undefined) return this.createConsumer();
    const consumer = this.consumer;
    await new Promise<void>((resolve) => {
      const limits = this.isBlocked
        ? { batch: 1 }
        : { batch: consumer.batchMax, max_bytes: payloadBytesMax + PULL_BYTES };
      let wanted = limits.batch;
      const silence = setTimeout(() => this.dropConsumer(), SILENCE_MS_MAX).unref();
      const finish = (): void => {
        clearTimeout(silence);
        subscription.unsubscribe();
        this.abandonPull = undefined;
        resolve();
      };
      const callback = (error: Error | null, message: Msg): void => {
        const status = message?.headers?.code ?? 0;
        if (error !== null || status === 503) return this.dropConsumer();
        this.isBlocked = status === 409 && wanted === limits.batch;
        if (status !== 0) return finish();
        silence.refresh();
        if (!this.accept(message, ++consumer.delivered)) return this.dropConsumer();
        if (--wanted === 0) finish();
      };
      const subscription = connection.subscribe(createInbox(), { callback });
      this.abandonPull = finish;
      connection.publish(
        `${this.stream.jetStream.api}.CONSUMER.MSG.NEXT.${this.stream.names.name}.${consumer.name}`,
        JSON.stringify({ ...limits, ...wait }),
        { reply: subscription.getSubject() },
      );
    });
  }

  private accept(message: Msg, expectedDelivery: number): boolean {
    // The reply subject ends: stream sequence, consumer sequence, time, entries pending.
    const tokens = message.reply!.split(".");
    const [revision, delivery, , pending] = tokens.slice(tokens.length > 9 ? 7 : 5).map(Number);
    if (delivery !== expectedDelivery) return false;
    this.cursor = revision!;
    this.isAtHead = pending === 0;
    const { buffer, byteOffset, length } = message.data;
    const key = message.subject.slice(this.stream.names.prefix.length);
    const entry = { key, revision: this.cursor, value: Buffer.from(buffer, byteOffset, length) };
    const { headers } = message;
    const bytes = Number(headers?.get("Nats-Msg-Size") || length);
    try {
      if (bytes === 0 && isMarker(headerText(message))) this.options.onRemoval?.(key);
      else this.options.onEntry(entry, bytes);
    } catch (error) {
      this.stream.jetStream.scope.report(error);
    }
    if (this.isAtHead) this.options.onHead?.();
    return true;
  }

  private async createConsumer(): Promise<void> {
    const { jetStream, names } = this.stream;
    const from = this.cursor;
    const { name, config } = await jetStream.request(names.name, () =>
      jetStream.manager.consumers.add(names.name, {
        ...(this.options.key && { filter_subject: names.prefix + this.options.key }),
        deliver_policy: DeliverPolicy.StartSequence,
        opt_start_seq: from + 1,
        ack_policy: AckPolicy.None,
        headers_only: this.options.sizesOnly,
        inactive_threshold: nanos(30_000),
        num_replicas: 1,
        mem_storage: true,
      }),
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
    jetStream.manager.consumers.delete(names.name, this.consumer.name).catch(() => {});
    this.consumer = undefined;
  }
}

function headerText({ headers }: Msg): string {
  return [...(headers ?? [])].map(([name, [value]]) => `${name}: ${value}`).join("\n");
}
