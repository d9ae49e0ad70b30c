import { createInbox, type Msg, nanos } from "@nats-io/transport-node";
import type { Connection } from "./connection.ts";

const COUNT_MAX = 500;
const BYTES_MAX = 8 * 2 ** 20;
const EXPIRES_MS = 5000;
const LATE_MS = 2000;
/** A pull's time is up, or its next message would pass its bytes. */
const ORDINARY_END = /timeout|maxbytes|batch completed/i;

export interface Delivery {
  readonly message: Msg;
  readonly streamSeq: number;
  /** The consumer numbers its deliveries, redeliveries included. */
  readonly number: number;
  readonly storedMs: number;
}

/**
 * One request for a consumer's messages, which are handed over as they come, until `take` gives false.
 * Resolves with whether it took them all. The library's fetch cannot bound both count and bytes.
 */
export function pull(
  { client, scope }: Connection,
  subject: string,
  take: (delivery: Delivery) => boolean,
): Promise<boolean> {
  return new Promise((resolve, reject) => {
    let owedCount = COUNT_MAX;
    const inbox = createInbox();
    const end = (outcome: boolean | Error): void => {
      deadline.cancel();
      subscription.unsubscribe();
      if (outcome instanceof Error) reject(outcome);
      else resolve(outcome);
    };
    const subscription = client.subscribe(inbox, {
      callback: (error, message) => {
        if (error) return end(error);
        if (message.reply) {
          if (!take(deliveryOf(message))) return end(false);
          owedCount--;
        } else {
          const status = message.headers?.status ?? "";
          if (!ORDINARY_END.test(status)) return end(new Error(`the consumer answered ${status}`));
          // A replicated consumer's last messages wait for its quorum, and this notice overtakes them.
          owedCount -= Number(message.headers?.get("Nats-Pending-Messages") || owedCount);
        }
        if (owedCount <= 0) end(true);
      },
    });
    // A pull that is filled to the byte, or whose server has gone, ends in silence.
    const deadline = scope.after(EXPIRES_MS + LATE_MS, () => end(false));
    const bytesMax = Math.max(BYTES_MAX, 2 * (client.info?.max_payload ?? 0));
    const request = { batch: COUNT_MAX, max_bytes: bytesMax, expires: nanos(EXPIRES_MS) };
    client.publish(subject, JSON.stringify(request), { reply: inbox });
  });
}

/** `$JS.ACK.STREAM.CONSUMER.COUNT.SEQ.NUMBER.TIME.PENDING`, where a longer form has two more before STREAM. */
function deliveryOf(message: Msg): Delivery {
  const tokens = message.reply!.split(".");
  const [streamSeq, number, storedNs] = tokens.slice(tokens.length === 9 ? 5 : 7).map(Number);
  return { message, streamSeq: streamSeq!, number: number!, storedMs: storedNs! / 1e6 };
}
