import { randomUUID } from "node:crypto";
import type { Client, Message } from "./client.ts";
import { until } from "./until.ts";

/** The protocol levels of MQTT 3.1.1 and MQTT 5. */
export const VERSIONS = [4, 5] as const;

/** The payload of a last message, sent to show that nothing else is on its way. */
export const END = "end";

/** "0", "1", "2" and so on. */
export const numbered = (count: number, from = 0) =>
  Array.from({ length: count }, (_, index) => String(from + index));

export const texts = (messages: readonly Message[]) => messages.map(({ text }) => text);

export const topics = (messages: readonly Message[]) => messages.map(({ topic }) => topic);

/** Numbered payloads in order, for comparing when several clients shared them. */
export const sortedTexts = (messages: readonly Message[]) =>
  texts(messages).sort((a, b) => Number(a) - Number(b));

export const subscriptionIds = ({ properties }: Message) =>
  [properties?.subscriptionIdentifier ?? []].flat().sort((a, b) => a - b);

/** A payload of a given size that `Number` still reads as its place in the sequence. */
export const padded = (payloads: readonly string[], bytes: number) =>
  payloads.map((payload) => payload.padEnd(bytes));

/** Waits until several clients have `count` messages between them, and takes each one's share. */
export async function receiveBetween(clients: readonly Client[], count: number) {
  const total = () => clients.reduce((sum, client) => sum + client.messages.length, 0);
  await until(`${count} messages`, () => total() >= count).catch((cause) => {
    throw new Error(`Only ${total()} of ${count} messages arrived`, { cause });
  });
  return clients.map((client) => client.messages.splice(0));
}

/** For a client with `manualAcks`: takes messages one by one, and gives their texts, trimmed. */
export async function acknowledgeInTurn(client: Client, count: number): Promise<string[]> {
  const taken = [];
  while (taken.length < count) {
    const message = await client.receive();
    taken.push(message.text.trim());
    client.acknowledge(message);
  }
  return taken;
}

/** Publishes until the answer is "no matching subscribers". */
export const untilUnrouted = (publisher: Client, topic: string) =>
  until(`the route of ${topic} to go`, async () => (await publisher.publish(topic, "x")) === 0x10);

/**
 * Starts to measure time as the broker does, by the countdown of a retained message. The function
 * that it gives waits until the broker takes everything published so far to be that old.
 */
export async function startCountdown(client: Client): Promise<(seconds: number) => Promise<void>> {
  const [topic, messageExpiryInterval] = [`countdown/${randomUUID()}`, 1000];
  await client.publish(topic, "x", { retain: true, properties: { messageExpiryInterval } });
  return async (seconds) => {
    await until(`${topic} to be ${seconds} s old`, async () => {
      await client.subscribe(topic);
      const { properties } = await client.receive();
      return properties!.messageExpiryInterval! <= messageExpiryInterval - seconds;
    });
  };
}

/**
 * Whatever else `subscriber` gets from the retained replays that it has begun. A live marker
 * could overtake those, so this one is itself replayed.
 */
export async function restOfReplay(subscriber: Client, publisher: Client): Promise<Message[]> {
  const topic = `marker/${randomUUID()}`;
  await publisher.publish(topic, END, { retain: true });
  await subscriber.subscribe(topic);
  return subscriber.receiveUntil(END);
}
