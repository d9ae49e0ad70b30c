import { z } from "zod";
import { firstProblem, MESSAGES_AT_ONCE_MAX, views } from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";
import type { Line } from "./lines.ts";
import { printable } from "./terminal.ts";

const BATCH_CHARACTERS = 512 * 1024;

const lineSchema = views.newMessage.safeExtend({
  payload: z
    .string()
    .min(1, "an empty payload would clear the topic")
    .refine(
      (text) => !/\p{Surrogate}/u.test(text),
      "it holds half a character: use base64 for bytes",
    ),
  payloadBytes: z.number().optional(),
  isTruncated: z.literal(false, 'the payload was cut short: use "retained export"').optional(),
  expiresAtMs: z.number().optional(),
});

/** The messages of an export, in batches that each fit one request. */
export async function* retainedBatches(
  lines: AsyncIterable<Line>,
  onExpired?: () => void,
): AsyncGenerator<views.NewMessage[]> {
  let batch: views.NewMessage[] = [];
  let characters = 0;
  for await (const { text, place } of lines) {
    if (text.trim() === "") continue;
    const { topic, payload, encoding, qos, properties, expiresAtMs } = parseLine(text, place);
    const secondsLeft =
      expiresAtMs === undefined ? undefined : Math.ceil((expiresAtMs - Date.now()) / 1000);
    if (secondsLeft !== undefined && secondsLeft <= 0) {
      onExpired?.();
      continue;
    }
    const isFull =
      characters + text.length > BATCH_CHARACTERS || batch.length === MESSAGES_AT_ONCE_MAX;
    if (isFull && batch.length > 0) {
      yield batch;
      [batch, characters] = [[], 0];
    }
    characters += text.length;
    const messageExpiryInterval = secondsLeft ?? properties.messageExpiryInterval;
    batch.push({
      topic,
      payload,
      encoding,
      qos,
      retain: true,
      properties: { ...properties, messageExpiryInterval },
    });
  }
  if (batch.length > 0) yield batch;
}

function parseLine(line: string, place: string): z.infer<typeof lineSchema> {
  try {
    return lineSchema.parse(JSON.parse(line));
  } catch (error) {
    const problem =
      error instanceof z.ZodError ? firstProblem(error) : "each line must be one JSON object";
    throw new StartupError(printable(`${place}: ${problem}.`));
  }
}
