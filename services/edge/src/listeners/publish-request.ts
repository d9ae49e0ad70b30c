import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import type { Credentials } from "@dunlin/access";
import type { MessageFields } from "@dunlin/protocol";
import { topicProblem } from "@dunlin/topic";
import { HttpError } from "../http-error.ts";

export const PUBLISH_PATH = "/topics/";

const USER_PROPERTIES = "x-amz-mqtt5-user-properties";
const CORRELATION_DATA = "x-amz-mqtt5-correlation-data";
const PAYLOAD_FORMAT = "x-amz-mqtt5-payload-format-indicator";

// Strict, since a misspelt "qos" would otherwise be an unnoticed QoS 0.
const querySchema = z.strictObject({
  qos: z.enum(["0", "1"], "must be 0 or 1").default("0"),
  retain: z.stringbool("must be true or false").default(false),
  contentType: z.string().optional(),
  responseTopic: z.string().optional(),
  messageExpiry: z.string().regex(/^\d+$/, "must be whole seconds").transform(Number).optional(),
});

const base64 = z.base64("must be base64").transform((text) => Buffer.from(text, "base64"));
const PAIRS = 'must be base64 of JSON such as [{"name":"value"}]';
const headersSchema = z.object({
  [USER_PROPERTIES]: base64
    .transform(parseJson)
    .pipe(z.array(z.record(z.string(), z.string(PAIRS), PAIRS), PAIRS))
    .optional(),
  [CORRELATION_DATA]: base64.optional(),
  [PAYLOAD_FORMAT]: z
    .enum(["UNSPECIFIED_BYTES", "UTF8_DATA"], "must be UNSPECIFIED_BYTES or UTF8_DATA")
    .optional(),
});

/** Everything but the payload, from a request in the shape of AWS IoT Core's Publish. */
export function parsePublishRequest(
  url: string,
  headers: IncomingHttpHeaders,
  levelsMax: number,
): Omit<MessageFields, "payload"> {
  // Not by URL, which would take the levels "." and ".." for steps in a path.
  const [path = "", ...rest] = url.split("?");
  const topic = decodeTopic(path.slice(PUBLISH_PATH.length));
  const problem = topicProblem(topic, levelsMax);
  if (problem !== undefined) throw new HttpError("bad-request", problem);

  const query = check(querySchema, Object.fromEntries(new URLSearchParams(rest.join("?"))));
  const given = check(headersSchema, headers);
  return {
    topic,
    qos: query.qos === "1" ? 1 : 0,
    retain: query.retain,
    properties: {
      contentType: query.contentType,
      responseTopic: query.responseTopic,
      messageExpiryInterval: query.messageExpiry,
      userProperties: given[USER_PROPERTIES]?.flatMap((pairs) => Object.entries(pairs)),
      correlationData: given[CORRELATION_DATA],
      payloadFormatIndicator: given[PAYLOAD_FORMAT] && given[PAYLOAD_FORMAT] === "UTF8_DATA",
    },
  };
}

/** Any scheme but Basic and Bearer counts as no credentials. */
export function parseAuthorization(
  header = "",
): Pick<Credentials, "username" | "password" | "bearerToken"> {
  const [, scheme, value = ""] = /^(basic|bearer) +(.+)$/i.exec(header) ?? [];
  if (scheme === undefined) return {};
  if (scheme.toLowerCase() === "bearer") return { bearerToken: value };
  const pair = Buffer.from(value, "base64");
  const colon = pair.indexOf(":");
  if (colon < 0) throw new HttpError("unauthenticated", "Basic needs base64 of name:password");
  return { username: pair.toString("utf8", 0, colon), password: pair.subarray(colon + 1) };
}

function decodeTopic(encoded: string): string {
  try {
    if (/^[\x20-\x7e]*$/.test(encoded)) return decodeURIComponent(encoded);
  } catch {
    // Refused below.
  }
  throw new HttpError("bad-request", "the topic is not percent-encoded UTF-8");
}

function parseJson(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}

function check<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const issue = result.error.issues[0]!;
  const known = Object.keys(querySchema.shape).join(", ");
  throw new HttpError(
    "bad-request",
    issue.code === "unrecognized_keys"
      ? `the query may hold only ${known}`
      : `${String(issue.path[0])} ${issue.message}`,
  );
}
