import { apiPrefix } from "@dunlin/wire";
import {
  AckPolicy,
  type ConsumerInfo,
  DeliverPolicy,
  JetStreamApiCodes,
  JetStreamApiError,
  jetstreamManager,
  type JetStreamManager,
  type StoredMsg,
} from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import type { NatsConfig } from "../../config/connector.ts";
import { describe } from "../health.ts";
import type { Intake } from "../intake.ts";
import type { Connection } from "./connection.ts";
import { type Delivery, pull } from "./pull.ts";

const UNACKNOWLEDGED_MAX = 1000;
/** A redelivery does no harm here, and after a crash it is what frees the consumer's window. */
const ACK_WAIT_MS = 5000;
const RETRY_MS = 500;

/**
 * Reads one stream through a durable consumer, in the stream's order. JetStream alone would not keep
 * that: after a crash or a lost delivery it goes on with new messages, and redelivers the old ones
 * later. So a reader starts by getting those from the stream, and only acknowledges their redelivery.
 */
export class StreamReader {
  isStopped = false;
  readonly #durable: string;

  constructor(
    private readonly connection: Connection,
    private readonly intake: Intake,
    private readonly config: NatsConfig,
    private readonly stream: string,
    private readonly patterns: readonly string[],
  ) {
    this.#durable = `${config.origin}-${config.name}`;
  }

  async run(): Promise<void> {
    const { connection, stream } = this;
    const domain = this.config.jetstreamDomain;
    const manager = await jetstreamManager(connection.client, { domain, checkAPI: false });
    while (!this.isStopped) {
      try {
        await this.intake.drained();
        await connection.client.flush();
        const info = await this.#attach(manager);
        connection.report(`stream ${stream}`, undefined);
        if (info.num_ack_pending > 0) await this.#catchUp(manager, info);
        await this.#follow(info);
      } catch (error) {
        connection.report(
          `stream ${stream}`,
          `cannot read the stream ${stream}: ${describe(error)}`,
        );
        await connection.scope.sleep(RETRY_MS);
      }
    }
    connection.report(`stream ${stream}`, undefined);
  }

  async #attach({ consumers, streams }: JetStreamManager): Promise<ConsumerInfo> {
    const { stream, patterns } = this;
    const info = await consumers.info(stream, this.#durable).catch((error: unknown) => {
      const code = error instanceof JetStreamApiError && error.code;
      if (code !== JetStreamApiCodes.ConsumerNotFound) throw error;
    });
    // A permission to make a consumer can name its filter only if there is just one.
    const filters =
      patterns.length === 1
        ? { filter_subject: patterns[0], filter_subjects: undefined }
        : { filter_subject: undefined, filter_subjects: [...patterns] };
    if (info) {
      const had = info.config.filter_subjects ?? [info.config.filter_subject];
      if (had.toSorted().join(" ") === patterns.join(" ")) return info;
      return consumers.update(stream, this.#durable, filters);
    }
    // A sequence, and not the policy "new", so that `#catchUp` knows where the consumer began.
    const skipped = this.config.deliver === "new" ? (await streams.info(stream)).state.last_seq : 0;
    return consumers.add(stream, {
      durable_name: this.#durable,
      ack_policy: AckPolicy.Explicit,
      ack_wait: nanos(ACK_WAIT_MS),
      max_ack_pending: UNACKNOWLEDGED_MAX,
      ...filters,
      ...(skipped > 0 && {
        deliver_policy: DeliverPolicy.StartSequence,
        opt_start_seq: skipped + 1,
      }),
    });
  }

  /** Publishes what was delivered and may not have been acknowledged. */
  async #catchUp({ streams }: JetStreamManager, info: ConsumerInfo): Promise<void> {
    const first = Math.max(info.ack_floor.stream_seq + 1, info.config.opt_start_seq ?? 0);
    const nextOf = async (pattern: string, seq: number): Promise<StoredMsg | undefined> => {
      const request = { seq, next_by_subj: pattern };
      const message = await streams.getMessage(this.stream, request);
      return message && message.seq <= info.delivered.stream_seq ? message : undefined;
    };
    const heads = await Promise.all(this.patterns.map((pattern) => nextOf(pattern, first)));
    for (;;) {
      const seq = Math.min(...heads.map((head) => head?.seq ?? Infinity));
      const at = heads.findIndex((head) => head?.seq === seq);
      const stored = heads[at];
      if (stored === undefined) return;
      const message = {
        subject: stored.subject,
        data: stored.data,
        get headers() {
          return stored.header;
        },
      };
      const arrival = this.connection.translator.arrivalOf(message, stored.time.getTime());
      this.intake.add(arrival, stored.data.length, () => {});
      if (this.intake.isFull) await this.intake.drained();
      heads[at] = await nextOf(this.patterns[at]!, seq + 1);
    }
  }

  /** Returns if a delivery may have been lost. */
  async #follow(info: ConsumerInfo): Promise<void> {
    const { client, translator } = this.connection;
    const api = apiPrefix(this.config.jetstreamDomain);
    const subject = `${api}.CONSUMER.MSG.NEXT.${this.stream}.${this.#durable}`;
    let { consumer_seq: lastNumber, stream_seq: lastSeq } = info.delivered;
    const take = ({ message, number, streamSeq, storedMs }: Delivery): boolean => {
      if (this.isStopped || number !== ++lastNumber) return false;
      const arrival = streamSeq > lastSeq ? translator.arrivalOf(message, storedMs) : undefined;
      lastSeq = Math.max(lastSeq, streamSeq);
      this.intake.add(arrival, message.data.length, () => client.isClosed() || message.respond());
      return true;
    };
    while (!this.isStopped && (await pull(this.connection, subject, take))) {
      await this.intake.drained();
    }
  }
}
