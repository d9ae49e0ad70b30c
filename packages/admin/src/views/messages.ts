import { z } from "zod";
import { count, qos, timeMs } from "./fields.ts";

export const messageProperties = z.strictObject({
  payloadFormatIndicator: z.boolean().optional(),
  messageExpiryInterval: z.uint32().optional().describe("In seconds."),
  contentType: z.string().optional(),
  responseTopic: z.string().optional(),
  correlationData: z.base64().optional(),
  userProperties: z.array(z.tuple([z.string(), z.string()])).optional(),
});
export type MessageProperties = z.infer<typeof messageProperties>;

export const message = z.object({
  topic: z.string(),
  payload: z.string(),
  encoding: z
    .enum(["utf8", "base64"])
    .describe("Base64 if it is not UTF-8, or is long and mostly control characters."),
  payloadBytes: count,
  isTruncated: z.boolean().describe("Whether `payload` is only the start of the payload."),
  isHidden: z
    .literal(true)
    .optional()
    .describe("The operator may not see payloads, so `payload` and `properties` are empty."),
  qos,
  retain: z.boolean(),
  properties: messageProperties,
  expiresAtMs: timeMs.optional(),
});
export type Message = z.infer<typeof message>;

export const newMessage = z
  .strictObject({
    topic: z.string(),
    payload: z.string(),
    encoding: z.enum(["utf8", "base64"]).default("utf8"),
    qos: qos.default(0),
    retain: z.boolean().default(false),
    properties: messageProperties.default({}),
  })
  .refine(({ payload, encoding }) => encoding === "utf8" || z.base64().safeParse(payload).success, {
    path: ["payload"],
    error: "it is not base64",
  });
export type NewMessage = z.infer<typeof newMessage>;

export const topicNode = z.object({
  level: z.string(),
  topic: z.string(),
  isRetained: z.boolean(),
  hasChildren: z.boolean(),
});
export type TopicNode = z.infer<typeof topicNode>;
