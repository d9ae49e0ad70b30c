import type { Message } from "@dunlin/protocol";
import { keys } from "@dunlin/wire";
import { decodeStoredBatch, encodeBatch } from "./inbox-batch.ts";
import { StoreRefusal, type Log } from "./ports.ts";

/**
 * Copies of the retained messages that are on their way to a persistent session, beside its inbox.
 * A resend must be the same message [MQTT5-4.4.0-1], and the topic may have changed by then.
 */
export class ReplayCopies {
  private readonly key: string;

  constructor(
    private readonly stream: Log,
    inbox: string,
  ) {
    this.key = keys.replayCopies(inbox);
  }

  /** Resolves with the batch's revision, or undefined if the store is full. */
  async add(messages: readonly Message[]): Promise<number | undefined> {
    const rest = { retain: true, subscriptionIds: [], publisher: 0, origin: undefined };
    const batch = encodeBatch(messages.map((message) => ({ message, qos: message.qos, ...rest })));
    try {
      return await this.stream.append(this.key, batch.length, () => batch);
    } catch (error) {
      if (error instanceof StoreRefusal) return undefined;
      throw error;
    }
  }

  async get(revision: number): Promise<Message[]> {
    const batch = await this.stream.next(this.key, revision);
    const entries = batch?.revision === revision ? decodeStoredBatch(batch, this.key) : [];
    return entries.map(({ message }) => message);
  }

  erase(revision: number): Promise<void> {
    return this.stream.erase(revision);
  }

  async purge(): Promise<void> {
    for (let batch; (batch = await this.stream.next(this.key, 1));)
      await this.erase(batch.revision);
  }
}
